//! The gRPC contracts between Skillgate's services.

//! Clients, servers, errors and conversions for Skillgate's gRPC contracts.

//! Traces, metrics and logs of Skillgate's services.

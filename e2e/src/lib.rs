//! Tests that start the real binary and real Redis.

//! The Redis connection, key layout and in-memory stand-in that Skillgate's stores share.

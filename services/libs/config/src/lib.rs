//! Reads Skillgate's configuration and agents' settings files.

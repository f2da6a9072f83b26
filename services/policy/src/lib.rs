//! Skillgate's policy service: sessions, grants, checks and the decision log.

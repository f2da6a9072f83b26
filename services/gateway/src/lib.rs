//! Skillgate's gateway: authentication and the doors that clients use.

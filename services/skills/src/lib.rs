//! Skillgate's skill service: manifests, trust and the invoke operation.

//! The gRPC contracts between Skillgate's services, generated from `skillgate/<area>/v1/*.proto`.

#![allow(
    clippy::all,
    clippy::allow_attributes_without_reason,
    reason = "generated code"
)]

/// The encoded descriptors of every contract, for gRPC reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// Callers and errors.
pub mod common {
    pub mod v1 {
        tonic::include_proto!("skillgate.common.v1");
    }
}

/// What gateways ask of each other.
pub mod gateway {
    pub mod v1 {
        tonic::include_proto!("skillgate.gateway.v1");
    }
}

/// Sessions, grants, tenants and decisions.
pub mod policy {
    pub mod v1 {
        tonic::include_proto!("skillgate.policy.v1");
    }
}

/// What a gateway asks of a session's pod.
pub mod runner {
    pub mod v1 {
        tonic::include_proto!("skillgate.runner.v1");
    }
}

/// Skills and their invocation.
pub mod skills {
    pub mod v1 {
        tonic::include_proto!("skillgate.skills.v1");
    }
}

pub mod stored;

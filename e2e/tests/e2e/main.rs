//! One test binary, since each costs a link.

mod access;
mod agent_processes;
mod grpc;
mod main_job;
mod mcp_door;
mod mcp_forks;
mod policy_store;
mod relay;
mod replicas;
mod rest;
mod rule_cases;
mod skill_rights;
mod skill_sources;
mod skill_store;
mod toolsets;

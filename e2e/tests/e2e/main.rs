//! One test binary, since each costs a link.

mod access;
mod acp;
mod agent_processes;
mod approvals;
mod clients;
mod events;
mod gateway_store;
mod grpc;
mod hooks;
mod main_job;
mod mcp_door;
mod mcp_forks;
mod policy_store;
mod real_agents;
mod relay;
mod relay_door;
mod relay_editor;
mod replicas;
mod rest;
mod rule_cases;
mod shell;
mod skill_rights;
mod skill_sources;
mod skill_store;
mod stored_formats;
mod toolsets;

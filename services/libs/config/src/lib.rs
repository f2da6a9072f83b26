//! Reads Skillgate's configuration file, and agents' settings files.
//!
//! Both are first parsed into one tree that remembers lines, so every complaint names its file and
//! line.

mod config;
mod current;
mod docker;
mod document;
mod equipment;
mod error;
mod git_url;
mod local;
mod paths;
mod policy;
mod programs;
mod reader;
mod registry;
mod revision;
mod rules;
mod secret;
mod sections;
mod settings;

mod tool_list;

use document::{Member, Node, Value, map::Fields};
use error::{Parsed, Problem};
use reader::Reader;
use skillgate_engine::DEFAULT_TENANT;

pub use config::{
    Acp, BroadGrants, Config, DecisionLog, FILE_NAME, Hooks, LogFormat, STORE_NAME, Skills,
    Uncovered,
};
pub use current::{Commit, LiveConfig};
pub use docker::built_in::{BuiltIn, BuiltInTool};
pub use equipment::Equipment;
pub use error::ConfigError;
pub use git_url::GitUrl;
pub use policy::{Applicant, MAX_POLICIES, Policy, When};
pub use programs::ProgramFiles;
pub use registry::{Registered, Registry, Standing};
pub use rules::{DROPPED, RuleOrigin, holds_several_rules, rule_warnings};
pub use secret::Secret;
pub use sections::{
    agents::{Agent, AgentSkills, ProfileChoice},
    hosting::{Cloning, Hosting},
    inline_skills::InlineSkill,
    limits::Limits,
    live::{Events, Shell},
    oidc::{Claims, Login, Oidc, TENANT_ID},
    sandbox::Sandbox,
    tenant_env::EnvValue,
    tenants::{Role, Tenant, Token},
    tls::{ServiceTls, Tls},
    toolsets::{Toolset, Transport},
    webhook::Webhook,
};
pub use settings::{Obeyed, Settings};

pub use tool_list::{ambiguity, split_tool_list};

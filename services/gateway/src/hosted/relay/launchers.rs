//! The agents that can be run, which a reload replaces.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use skillgate_agents::profile::{Profile, PromptCapabilities};
use skillgate_config::{Config, ProfileChoice};

use crate::error::StartError;

/// By name, for the agents that have a command.
pub type Launchers = BTreeMap<String, Arc<Launcher>>;

/// How to run one configured agent.
pub struct Launcher {
    pub program: String,
    pub args: Vec<String>,
    pub env: Vec<String>,
    pub profile: Profile,
    /// What the agent last declared, and until then what its profile expects.
    pub takes: Mutex<PromptCapabilities>,
}

pub fn of(config: &Config) -> Result<Launchers, StartError> {
    let mut launchers = Launchers::new();
    for (name, agent) in &config.agents {
        let Some((program, args)) = agent.command.split_first() else {
            continue;
        };
        let profile = match &agent.profile {
            Some(ProfileChoice::File(path)) => Profile::read(path),
            Some(ProfileChoice::Named(name)) => Profile::named(name),
            None => Profile::for_command(&agent.command),
        };
        let profile = profile.map_err(StartError::Profile)?;
        let launcher = Launcher {
            program: program.clone(),
            args: args.to_vec(),
            env: profile.env.iter().chain(&agent.env).cloned().collect(),
            takes: Mutex::new(profile.prompt_capabilities),
            profile,
        };
        launchers.insert(name.clone(), Arc::new(launcher));
    }
    Ok(launchers)
}

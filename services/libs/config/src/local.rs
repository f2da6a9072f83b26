//! The configuration of a hook that decides by itself.

use std::time::Duration;

use skillgate_engine::{Decision, Entry, Mode};

use crate::{Config, ConfigError, Hooks, ProgramFiles, Skills, Uncovered};

/// As long as Claude Code keeps a conversation that can be resumed.
const SESSION_TTL: Duration = Duration::from_secs(30 * 24 * 60 * 60);

impl Config {
    /// Takes from the person's own file and the project's what bears on a decision, rules apart.
    /// Their other keys are a server's. A project's file may always narrow, and widens only if it
    /// `is_trusted`.
    pub fn for_local_hooks(
        own: Option<&Self>,
        of_project: &[&Self],
        is_trusted: impl Fn(&Self) -> bool,
    ) -> Result<Self, ConfigError> {
        let all = || own.iter().chain(of_project);
        let widens = |file: &Self| {
            !(file.inert_variables.is_empty()
                && file.programs.folders.is_empty()
                && file.policies.is_empty())
        };
        let trusted = of_project
            .iter()
            .filter(|file| widens(file) && is_trusted(file));
        let widening: Vec<_> = own.iter().chain(trusted).collect();
        let folders = widening
            .iter()
            .flat_map(|file| file.programs.folders.clone());
        let mut policies = Vec::new();
        for file in all() {
            let may_widen = widening.iter().any(|it| std::ptr::eq(**it, *file));
            for mut policy in file.policies.iter().cloned() {
                let counts = |entry: &Entry| may_widen || entry.decision != Decision::Allow;
                policy.rules.retain(counts);
                policies.push(policy);
            }
        }
        Ok(Self {
            policies,
            hooks: Hooks {
                uncovered: Uncovered::Defer,
                are_local: true,
            },
            // The mode is the agent's, and allows nothing here.
            max_approval_mode: Mode::Yolo,
            session_ttl: SESSION_TTL,
            allow_reads: all().all(|file| file.allow_reads),
            inert_variables: widening
                .iter()
                .flat_map(|file| file.inert_variables.clone())
                .collect(),
            programs: ProgramFiles::load(folders.collect(), &mut Vec::new())?,
            // A skill grants what it would with the agent alone.
            skills: Skills {
                trust_external: true,
                fork_grants: true,
                broad_grants: all()
                    .map(|file| file.skills.broad_grants)
                    .max()
                    .unwrap_or_default(),
                grant_ttl: all().filter_map(|file| file.skills.grant_ttl).min(),
                ..Skills::default()
            },
            // All projects share the log, so none may shorten it.
            decision_log: crate::DecisionLog {
                stdout: false,
                archive: None,
                ..own
                    .map(|file| file.decision_log.clone())
                    .unwrap_or_default()
            },
            sandbox: crate::Sandbox {
                enabled: Some(false),
                ..Default::default()
            },
            ..Self::default()
        })
    }
}

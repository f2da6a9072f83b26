//! A settings file as a hook takes it. The file is the agent's, so a mistake that the agent passes
//! over must not stop every call, and an allow rule that it ignores must not count.

use std::path::Path;

use jsonc_parser::{ParseOptions, parse_to_serde_value};
use serde_json::Value;
use skillgate_agents::{
    Agent,
    hooks::SettingsFile,
    own_rules::OwnRules,
    settings::{Keys, Scope},
};
use skillgate_engine::{Decision, Mode, Rule};

use super::{RULE_LISTS, dialect::Dialect, of_any_agent};
use crate::{ConfigError, Problem, holds_several_rules, paths};

#[derive(Debug, Default)]
pub struct Obeyed {
    pub rules: SettingsFile,
    /// What does not count, and why.
    pub warnings: Vec<String>,
    /// All of the file.
    pub json: Value,
}

impl Obeyed {
    /// Fails only if `text` is not JSON, since there is then no telling what it denies.
    pub fn read(
        agent: &'static Agent,
        file: &Path,
        scope: Scope,
        text: &str,
    ) -> Result<Self, ConfigError> {
        let json: Option<Value> =
            parse_to_serde_value(text, &ParseOptions::default()).map_err(|error| {
                Problem::new(error.line_display(), error.kind().to_string()).in_file(file)
            })?;
        let json = json.unwrap_or_default();
        let mut this = Self::default();
        this.rules.path = file.to_string_lossy().into_owned();
        let is_loaded = agent.parse_settings(text).is_ok() && is_well_formed(&json);
        if !is_loaded {
            this.warn(format!(
                "{} cannot load this file, so only its ask and deny rules count",
                agent.name
            ));
        }
        let Keys {
            rule_lists,
            directories,
            ..
        } = agent.settings.keys;
        for list in RULE_LISTS
            .into_iter()
            .chain(of_any_agent(|keys| keys.rule_lists))
        {
            let is_its_own = RULE_LISTS.contains(&list) || rule_lists.contains(&list);
            let (key, decision) = list;
            for item in items(&json, key) {
                let is_obeyed =
                    |rule| is_loaded && is_its_own && (agent.settings.obeys_allow)(rule, scope);
                match item.as_str() {
                    None => this.warn(format!("`{key}` holds {item}, which is not a rule")),
                    Some(rule) if decision == Decision::Allow && !is_obeyed(rule) => {
                        this.warn(format!("the allow rule `{rule}` is left to {}, which ignores it or reads it otherwise", agent.name));
                    }
                    Some(rule) => this.add(decision, Dialect(Some(agent)).respell(rule.trim())),
                }
            }
        }
        let keys = ["permissions.additionalDirectories"]
            .iter()
            .chain(directories);
        let written = keys
            .flat_map(|key| items(&json, key))
            .filter_map(Value::as_str);
        this.rules.additional_directories = written
            .filter(|_| is_loaded)
            .filter_map(|written| directory(written, file, scope))
            .collect();
        Ok(Self { json, ..this })
    }

    /// A file in the agent's own language. Only its denials of particular calls are taken, which then
    /// hold however a call is spelled. The agent applies all of the file itself, so nothing is lost.
    pub fn translate(agent: &Agent, language: &OwnRules, file: &Path, text: &str) -> Self {
        let mut this = Self::default();
        this.rules.path = file.to_string_lossy().into_owned();
        let left = format!("is left to {}", agent.name);
        let rules = language.translate(text).unwrap_or_else(|cause| {
            this.warn(format!("the file {left}: {cause}"));
            Vec::new()
        });
        for rule in rules {
            match (rule.decision, &rule.ours) {
                (Decision::Deny, Ok(ours)) if rule.is_scoped() => {
                    this.add(rule.decision, ours.clone())
                }
                (Decision::Deny, Err(why)) => {
                    this.warn(format!("`{}` {left}: {why}", rule.written))
                }
                _ => {}
            }
        }
        this
    }

    fn add(&mut self, decision: Decision, rule: String) {
        let flaw = match Rule::parse(&rule) {
            Err(error) => error.to_string(),
            Ok(_) if holds_several_rules(&rule) => "it holds several rules".to_owned(),
            Ok(_) => return self.rules.list(decision).push(rule),
        };
        self.warn(format!("the {decision} rule `{rule}` is skipped: {flaw}"));
    }

    fn warn(&mut self, message: String) {
        self.warnings
            .push(format!("{}: {message}", self.rules.path));
    }
}

/// A value that is not a list counts as a list of one.
fn items<'j>(json: &'j Value, key: &str) -> &'j [Value] {
    match key.split('.').try_fold(json, |value, name| value.get(name)) {
        None | Some(Value::Null) => &[],
        Some(Value::Array(items)) => items,
        Some(one) => std::slice::from_ref(one),
    }
}

/// Claude Code drops a whole file if a member of `permissions` has the wrong type.
fn is_well_formed(json: &Value) -> bool {
    let member = |name| json.get("permissions")?.get(name);
    let is_texts = |list: &Value| {
        list.as_array()
            .is_some_and(|all| all.iter().all(Value::is_string))
    };
    let is_mode = |mode: &Value| {
        mode.as_str()
            .is_some_and(|it| it == "manual" || it.parse::<Mode>().is_ok())
    };
    ["allow", "ask", "deny"]
        .into_iter()
        .all(|list| member(list).is_none_or(Value::is_array))
        && member("additionalDirectories").is_none_or(is_texts)
        && member("defaultMode").is_none_or(is_mode)
}

/// `None` for a path whose meaning is not certain. The agent still applies it.
fn directory(written: &str, file: &Path, scope: Scope) -> Option<String> {
    let path = match written.strip_prefix("~/") {
        _ if written.is_empty() || written.contains(['$', '\\']) => return None,
        Some(rest) => std::env::home_dir()?.join(rest),
        None if written.starts_with('/') => written.into(),
        None if scope == Scope::Project && !written.starts_with('~') => {
            file.parent()?.parent()?.join(written)
        }
        None => return None,
    };
    Some(paths::without_dots(&path).to_str()?.to_owned())
}

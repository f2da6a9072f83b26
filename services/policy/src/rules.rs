//! Reads rules as callers write them.

use std::{fmt::Display, sync::LazyLock};

use quick_cache::sync::Cache;
use skillgate_config::{holds_several_rules, rule_warnings};
use skillgate_engine::{Decision, Entry, Rule, RuleError, Source};
use skillgate_proto::policy::v1::Rules;
use skillgate_wire::{ErrorCode, Fault, Result, off_thread_if};

use crate::limits;

/// Compiled rules by text. Sessions get most of theirs from the same few skills and settings files.
static SHARED: LazyLock<Cache<String, Rule>> =
    LazyLock::new(|| skillgate_wire::cache(SHARED_RULES));
const SHARED_RULES: usize = 4_096;
/// The largest compiled rule that is cached. Braces can make a short rule large.
const SHARED_RULE_BYTES: usize = 4_096;

/// The words by which a warning says that a rule was left out.
pub const DROPPED: &str = "dropped the";

#[derive(Default)]
pub struct Read {
    pub entries: Vec<Entry>,
    pub warnings: Vec<String>,
}

pub fn compile(text: &str) -> Result<Rule, RuleError> {
    if let Some(shared) = SHARED.get(text) {
        return Ok(shared);
    }
    let rule = Rule::parse(text)?;
    if text.len() + rule.heap_bytes() <= SHARED_RULE_BYTES {
        SHARED.insert(text.to_owned(), rule.clone());
    }
    Ok(rule)
}

pub fn parse(text: &str, list: Decision) -> Result<Rule> {
    let invalid = |cause: &dyn Display| {
        Fault::new(
            ErrorCode::InvalidRule,
            format!("{list} rule `{text}`: {cause}"),
        )
    };
    if holds_several_rules(text) {
        return Err(invalid(
            &"it holds several rules; make each an item of the list",
        ));
    }
    compile(text).map_err(|error| invalid(&error))
}

/// A malformed allow rule is dropped with a warning. Dropping any other would widen rights, so it
/// is an error.
pub fn read(rules: &Rules, source: &Source) -> Result<Read> {
    read_with(rules, source, |_, _| Vec::new())
}

fn read_with(
    rules: &Rules,
    source: &Source,
    advise: fn(&Entry, &[Entry]) -> Vec<String>,
) -> Result<Read> {
    let mut read = Read::default();
    for (decision, texts) in [
        (Decision::Allow, &rules.allow),
        (Decision::Ask, &rules.ask),
        (Decision::Deny, &rules.deny),
    ] {
        for text in texts {
            match parse(text, decision) {
                Ok(rule) => {
                    let entry = Entry {
                        decision,
                        rule,
                        source: source.clone(),
                    };
                    read.warnings.extend(
                        advise(&entry, &read.entries)
                            .iter()
                            .map(|warning| format!("{decision} rule `{text}`: {warning}")),
                    );
                    read.entries.push(entry);
                }
                Err(fault) if decision == Decision::Allow => {
                    read.warnings.push(format!("{DROPPED} {fault}"))
                }
                Err(fault) => return Err(fault),
            }
        }
    }
    Ok(read)
}

/// Checks rules before they are stored, and returns the warnings.
pub async fn validate(rules: &Rules) -> Result<Vec<String>> {
    let count = limits::rule_count(rules);
    Fault::check_limit("rules", count, limits::RULES)?;
    let rules = rules.clone();
    off_thread_if(count > 0, move || {
        Ok(read_with(&rules, &Source::Session, rule_warnings)?.warnings)
    })
    .await
}

//! A vote, optionally with rules to grant in place of the suggested ones.

use skillgate_api::{Outcome, PROCEED_ALWAYS, Vote};
use skillgate_config::holds_several_rules;
use skillgate_engine::Rule;
use skillgate_wire::{ErrorCode, Fault};

const MAX_RULES: usize = 100;

/// The rules are validated up front, since a vote that has won can no longer be refused.
pub struct Ballot {
    pub outcome: Outcome,
    pub rules: Option<Vec<String>>,
    /// The voter waits for the call's final answer.
    pub waits: bool,
}

impl Ballot {
    pub fn new(
        Vote {
            outcome,
            rules,
            wait,
        }: Vote,
    ) -> Result<Self, Fault> {
        if let Some(rules) = &rules {
            if rules.is_empty() || !outcome.selects(PROCEED_ALWAYS) {
                return Err(Fault::invalid(format!(
                    "`rules` needs at least one rule, and the option `{PROCEED_ALWAYS}`"
                )));
            }
            Fault::check_limit("rules in a vote", rules.len(), MAX_RULES)?;
            for rule in rules {
                let invalid = |cause: &str| {
                    Fault::new(
                        ErrorCode::InvalidRule,
                        format!("allow rule `{rule}`: {cause}"),
                    )
                };
                if holds_several_rules(rule) {
                    return Err(invalid("it holds several rules; give each by itself"));
                }
                Rule::parse(rule).map_err(|error| invalid(&error.to_string()))?;
            }
        }
        Ok(Self {
            outcome,
            rules,
            waits: wait == Some(true),
        })
    }
}

impl From<Outcome> for Ballot {
    fn from(outcome: Outcome) -> Self {
        Self {
            outcome,
            rules: None,
            waits: false,
        }
    }
}

//! Where a program takes secrets. Only masking reads this, so it never changes a decision.

use serde::Deserialize;

/// One entry of a file's `secrets`. Lists of words and of options have spaces between their items.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SecretPlace {
    /// The subcommand. `a|b` is either word, a final `*` is any ending, and `...` is any words.
    pub after: String,
    /// One of these options must be given.
    pub with: String,
    /// Their values are secret.
    pub options: String,
    /// The operands after the subcommand are secret from this one on. The first is 1.
    pub operand: Option<usize>,
    /// Standard input is secret.
    pub input: bool,
    /// Only what follows it is secret, as in `user:password`.
    pub separator: Option<char>,
    /// The options take no value from the next word.
    pub attached: bool,
    /// The options take their value only from the next word.
    pub separate: bool,
    /// Letters that take no value, and so can come before a secret option in a cluster.
    pub switches: String,
    /// Options whose value is the next word, and no secret.
    pub other_options: String,
    /// Options end at the first operand, where another program's words start.
    pub ordered: bool,
}

impl SecretPlace {
    pub fn mistake(&self) -> Option<&'static str> {
        let mut options = [&self.with, &self.options, &self.other_options]
            .into_iter()
            .flat_map(|list| list.split_whitespace());
        if self.options.is_empty() && self.operand.is_none() && !self.input {
            Some("an entry of `secrets` needs `options`, `operand` or `input`")
        } else if self.operand == Some(0) {
            Some("`operand` counts from 1")
        } else if options.any(|option| !option.starts_with('-') || option.len() < 2) {
            Some("an option in `secrets` must start with `-`")
        } else if self.separator.is_some_and(|it| !it.is_ascii_punctuation()) {
            Some("`separator` must be an ASCII punctuation mark")
        } else {
            None
        }
    }
}

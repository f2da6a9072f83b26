//! An allow rule that is kept without its secrets. A call that it covers holds those secrets
//! itself, so the rule is put together again from the call.
//!
//! Each secret is written `[secret:LENGTH:DIGEST]`. Unlike `***` that is no wildcard, so the text
//! covers nothing more if it is read as an ordinary rule.

use std::sync::OnceLock;

use sha2::{Digest, Sha256};

use super::{Line, command_line, split_rule};
use crate::{Call, Decision, Entry, Programs, Rule, Source, ToolKind};

const OPENING: &str = "[secret:";
const SHOWN: &str = "[secret]";
/// The places in one call's line at which secrets are looked for.
const CANDIDATES: usize = 64;

/// The text to keep of a rule. `None` unless it is a rule on commands that holds a secret.
pub fn seal(rule: &Rule, salt: &str, programs: &Programs) -> Option<String> {
    if rule.kind() != Some(ToolKind::Shell) {
        return None;
    }
    let whole = rule.text();
    let (start, specifier) =
        split_rule(whole).map_or((0, whole), |(tool, it)| (tool.len() + 1, it));
    let mut text = String::new();
    let mut copied = 0;
    for range in Line::new(specifier, programs).hidden() {
        let hidden = specifier.get(range.clone())?;
        // A wildcard belongs to the rule, and a call does not repeat it.
        let is_wildcard = |at: &usize| {
            let before = specifier.get(..range.start + at);
            !before.is_some_and(|it| it.ends_with('\\'))
        };
        let wildcard = hidden
            .match_indices('*')
            .map(|(at, _)| at)
            .find(is_wildcard);
        let secret = match wildcard.and_then(|at| hidden.split_at_checked(at)) {
            Some((start, "*")) if range.end == specifier.len() => {
                start.strip_suffix(':').unwrap_or(start)
            }
            Some((start, _)) => start,
            None => hidden.trim_end_matches('*'),
        };
        if !secret.is_empty() {
            let before = whole.get(copied..start + range.start)?;
            let digest = digest(salt, secret);
            text += &format!("{before}{OPENING}{}:{digest:032x}]", secret.len());
            copied = start + range.start + secret.len();
        }
    }
    (copied > 0).then(|| text + whole.get(copied..).unwrap_or_default())
}

/// A rule as people see it: without its digests, which would help to guess the secrets.
pub fn without_digests(text: &str) -> String {
    filled(text, |_, _| Some(SHOWN)).unwrap_or_default()
}

pub fn is_sealed(text: &str) -> bool {
    filled(text, |_, _| None).is_none()
}

/// At least as many as it has.
pub fn secrets_in(text: &str) -> usize {
    text.matches(OPENING).count()
}

/// Replaces each secret by what `fill` gives for its length and digest.
fn filled<'s>(text: &str, fill: impl Fn(usize, u128) -> Option<&'s str>) -> Option<String> {
    fn fields(piece: &str) -> Option<(usize, u128, &str)> {
        let (length, rest) = piece.split_once(':')?;
        let (digest, rest) = rest.split_once(']')?;
        let digest = u128::from_str_radix(digest, 16).ok()?;
        Some((length.parse().ok()?, digest, rest))
    }
    let mut pieces = text.split(OPENING);
    let mut whole = pieces.next()?.to_owned();
    for piece in pieces {
        whole.extend(match fields(piece) {
            Some((length, digest, rest)) => [fill(length, digest)?, rest],
            None => [OPENING, piece],
        });
    }
    Some(whole)
}

/// The first half of a SHA-256.
fn digest(salt: &str, secret: &str) -> u128 {
    let hasher = Sha256::new().chain_update(salt).chain_update([0]);
    let bytes = hasher.chain_update(secret).finalize().into_iter().take(16);
    bytes.fold(0, |number, byte| number << 8 | u128::from(byte))
}

/// A sealed rule in a rule set.
#[derive(Debug, Clone)]
pub struct SealedEntry {
    text: String,
    salt: String,
    source: Source,
    compiled: OnceLock<Option<Entry>>,
}

impl SealedEntry {
    pub fn new(text: &str, salt: &str, source: Source) -> Self {
        Self {
            text: text.to_owned(),
            salt: salt.to_owned(),
            source,
            compiled: OnceLock::new(),
        }
    }

    pub(crate) fn secrets(&self) -> usize {
        secrets_in(&self.text)
    }

    /// The rule as it was written, if each of its secrets starts one of the candidates.
    fn open(&self, candidates: &[&str]) -> Option<&Entry> {
        let text = filled(&self.text, |length, wanted| {
            let mut starts = candidates.iter().filter_map(|it| it.get(..length));
            starts.find(|start| digest(&self.salt, start) == wanted)
        })?;
        let compile = || {
            Some(Entry {
                decision: Decision::Allow,
                rule: Rule::parse(&text).ok()?,
                source: self.source.clone(),
            })
        };
        self.compiled.get_or_init(compile).as_ref()
    }

    /// Those whose secrets are all in the call's command line.
    pub(crate) fn opened_by<'s>(
        call: &Call,
        sealed: impl Iterator<Item = &'s Self>,
        programs: &Programs,
    ) -> Vec<&'s Entry> {
        let mut sealed = sealed.peekable();
        if sealed.peek().is_none() {
            return Vec::new();
        }
        let line = command_line(call.input);
        let mut candidates = Vec::new();
        for range in Line::new(&line, programs).hidden() {
            let hidden = line.get(range.clone()).unwrap_or_default();
            // A rule escapes a secret's `*`, which splits the secret there.
            let stars = hidden.match_indices('*').flat_map(|(at, _)| [at, at + 1]);
            let starts = [0].into_iter().chain(stars);
            candidates.extend(starts.filter_map(|at| hidden.get(at..)));
        }
        candidates.truncate(CANDIDATES);
        sealed.filter_map(|it| it.open(&candidates)).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{Context, Policy, RuleSet, decide};

    fn decision(rules: &RuleSet, command: &str) -> Decision {
        let policy = Policy {
            context: &Context::new("/work"),
            rules: &[rules],
            ceilings: &[],
        };
        decide(&policy, &Call::new("Bash", &json!({ "command": command }))).decision
    }

    #[test]
    fn a_sealed_rule_covers_what_it_did_with_the_same_secret_only() {
        for (specifier, command) in [
            ("vault login hunter2", "vault login 'hunter2'"),
            ("curl -u ana:hunter2 *", "curl -u ana:hunter2 -s a.test"),
            ("curl -u ana:hunter2:*", "curl -u ana:hunter2 a.test"),
            ("deploy --token hunter2*", "deploy --token hunter2-b"),
            (
                "deploy --token hunter2-*-ro",
                "deploy --token hunter2-eu-ro",
            ),
            (r"deploy --token hunter2\*b", "deploy --token 'hunter2*b'"),
            ("TOKEN=hunter2 make *", "TOKEN=hunter2 make all"),
            (
                "deploy --token 'é hunter2' --password b",
                "deploy --token 'é hunter2' --password b",
            ),
            ("echo hunter2 | docker login", "echo hunter2 | docker login"),
            (
                "psql db <<E\nPASSWORD 'hunter2'\nE",
                "psql db <<E\nPASSWORD 'hunter2'\nE",
            ),
        ] {
            let rule = Rule::parse(&format!("Bash({specifier})")).unwrap();
            let text = seal(&rule, "salt", &Programs::default()).unwrap();
            assert!(is_sealed(&text) && !text.contains("hunter2"), "{text}");
            let with_salt = |salt| {
                RuleSet::default().with_sealed(vec![SealedEntry::new(&text, salt, Source::Session)])
            };
            let rules = with_salt("salt");
            assert_eq!(decision(&rules, command), Decision::Allow, "{specifier}");
            for other in [
                command.replace("hunter2", "hunter3"),
                format!("{command}\nreboot"),
            ] {
                assert_eq!(decision(&rules, &other), Decision::Ask, "{other}");
            }
            assert_eq!(decision(&with_salt("other"), command), Decision::Ask);
        }
    }

    #[test]
    fn a_rule_with_no_secret_stays_as_it_is() {
        for text in [
            "Bash(deploy --token *)",
            "Bash(echo [secret:a:b])",
            "Read(token=a)",
        ] {
            let rule = Rule::parse(text).unwrap();
            assert_eq!(seal(&rule, "salt", &Programs::default()), None);
            assert!(!is_sealed(text) && without_digests(text) == text);
        }
    }
}

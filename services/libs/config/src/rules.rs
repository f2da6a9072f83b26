//! Lists of rules. A bad allow rule only costs a prompt, so it is dropped; a bad deny or ask rule
//! fails the load.

use skillgate_engine::{Decision, Entry, Rule, Source};

use crate::{
    Node, Parsed, Problem, Reader, Value,
    document::map::did_you_mean,
    tool_list::{has_condition, is_known, open_parentheses, split_run_on_rules},
};

/// The words by which a warning says that a rule was left out.
pub const DROPPED: &str = "is dropped";

const LISTS: [(&str, Decision); 3] = [
    ("allow", Decision::Allow),
    ("ask", Decision::Ask),
    ("deny", Decision::Deny),
];

/// Where a loaded rule was written. Its file is the one that its source names, or else the
/// configuration.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RuleOrigin {
    pub line: usize,
    /// Those of the file's warnings that are about this rule alone.
    pub warnings: Vec<String>,
}

pub struct ListItem {
    pub line: usize,
    pub text: String,
    /// YAML cut it at a comma or a `#`, and no closing parenthesis followed.
    unclosed: bool,
}

/// The items of a list, with those that YAML cut at a comma inside parentheses put back as they
/// were typed.
pub fn written_items(list: &Node) -> Parsed<Vec<ListItem>> {
    let mut items: Vec<ListItem> = Vec::new();
    let mut depth = 0;
    for node in list.items() {
        let Value::Text(scalar) = &node.value else {
            let advice =
                "each rule must be text; YAML reads `: ` as a map, so put such a rule in quotes";
            node.report(advice)?;
            continue;
        };
        match (items.last_mut(), &scalar.separator) {
            (Some(item), Some(separator)) if item.unclosed => {
                depth = open_parentheses(depth, &scalar.text);
                item.text.extend([separator.as_str(), &scalar.text]);
                item.unclosed = depth > 0;
            }
            _ => {
                depth = if scalar.quoted {
                    0
                } else {
                    open_parentheses(0, &scalar.text)
                };
                items.push(ListItem {
                    line: node.line,
                    text: scalar.text.trim().to_owned(),
                    unclosed: depth > 0,
                });
            }
        }
    }
    Ok(items)
}

impl Reader<'_> {
    pub fn permissions(&mut self, node: &Node, source: &Source) -> Parsed<Vec<Entry>> {
        let fields = node.fields(&LISTS.map(|(key, _)| key))?;
        let mut entries = Vec::new();
        for (key, decision) in LISTS {
            for written in fields.or_default(key, written_items)? {
                let entry = self.rule(&written, &written.text, decision, source, &entries);
                entries.extend(node.recover(entry)?.flatten());
            }
        }
        Ok(entries)
    }

    /// Compiles `text`, which is `written` in Skillgate's spelling.
    pub fn rule(
        &mut self,
        written: &ListItem,
        text: &str,
        decision: Decision,
        source: &Source,
        before: &[Entry],
    ) -> Parsed<Option<Entry>> {
        let about = |message: String| {
            Problem::new(
                written.line,
                format!("{decision} rule `{}` {message}", written.text),
            )
        };
        let parsed = if written.unclosed {
            Err(
                "a parenthesis is not closed; put the rule in quotes if it holds `,` or ` #`"
                    .to_owned(),
            )
        } else if holds_several_rules(text) {
            Err("it holds several rules; make each one an item of the list".to_owned())
        } else {
            Rule::parse(text).map_err(|error| error.to_string())
        };
        match parsed {
            Ok(rule) => {
                let earlier = self.warnings.len();
                let entry = Entry {
                    decision,
                    rule,
                    source: source.clone(),
                };
                for warning in rule_warnings(&entry, before) {
                    self.warn(about(format!("may not work as meant: {warning}")));
                }
                let warnings = self.warnings.iter().skip(earlier).cloned().collect();
                self.rule_origins.push(RuleOrigin {
                    line: written.line,
                    warnings,
                });
                Ok(Some(entry))
            }
            Err(cause) if decision == Decision::Allow => {
                self.warn(about(format!("{DROPPED}: {cause}")));
                Ok(None)
            }
            Err(cause) => Err(about(format!("is malformed: {cause}"))),
        }
    }
}

/// The warnings about `entry`, given the rules `before` it. Unknown tools are reported for deny and
/// ask rules, where a misspelt name would guard nothing.
pub fn rule_warnings(entry: &Entry, before: &[Entry]) -> Vec<String> {
    let rule = &entry.rule;
    let decision = entry.decision;
    if decision != Decision::Allow
        && let Some(advice) = forgotten_tool(rule)
    {
        return vec![advice];
    }
    let mut warnings = rule.warnings();
    warnings.extend(skillgate_engine::why_idle(entry, before).map(str::to_owned));
    if warnings.is_empty() && decision != Decision::Allow && !rule.names_known_tool() {
        warnings.push(
            "no built-in tool has this name, so it matches only a tool called exactly that"
                .to_owned(),
        );
    }
    if let Some(why) = rule
        .why_dead()
        .filter(|_| warnings.is_empty() && decision == Decision::Allow)
    {
        warnings.push(format!("it covers nothing: {why}"));
    }
    warnings
}

/// Advice for a rule that is a bare command or path, or whose tool is misspelt.
fn forgotten_tool(rule: &Rule) -> Option<String> {
    let text = rule.text();
    let tool = text.split(['(', ':']).next()?;
    if tool.contains(' ') {
        return Some(format!(
            "it names no tool; for a command, write `Bash({text})`"
        ));
    }
    if tool.starts_with(['.', '/', '~']) || tool.starts_with("*.") {
        return Some(format!(
            "it names no tool; for a file, write `Read({text})`"
        ));
    }
    if rule.names_known_tool() || tool == text {
        return None;
    }
    let meant = did_you_mean(tool, ["Bash", "Read", "Edit", "Write", "WebFetch"])?;
    Some(format!(
        "no built-in tool has this name; did you mean `{meant}`?"
    ))
}

/// A specifier runs to the final `)`, so `Bash(rm *), Bash(sudo *)` would load as one rule that
/// matches nothing.
pub fn holds_several_rules(text: &str) -> bool {
    let parts = split_run_on_rules(text);
    // In `shell:cmd=cut -d, *` the wildcard is the rest of the pattern, and not every tool.
    let continues_pattern =
        |part: &String| has_condition(text) && !part.starts_with(char::is_alphabetic);
    parts.len() > 1
        && parts.iter().all(|part| is_known(part))
        && !parts.iter().skip(1).any(continues_pattern)
}

//! Codex's `*.rules` files. As in Skillgate, the strictest rule that matches wins.

use std::path::{Path, PathBuf};

use skillgate_engine::Decision;

use super::{
    AGENT,
    starlark::{Literal, Statement, statements},
};
use crate::{
    own_rules::{MAX_RULES, OwnRule, command_prefix},
    settings::{entries, home_of, up_to_repository},
};

/// How many commands the alternatives of one pattern may stand for.
const MAX_COMMANDS: usize = 256;

pub fn files(root: &Path) -> Vec<PathBuf> {
    let of_project = up_to_repository(root).map(|folder| folder.join(AGENT.folder));
    let folders = home_of(&AGENT).into_iter().chain(of_project);
    let all = folders.flat_map(|folder| entries(&folder.join("rules")));
    all.filter(|file| file.extension().is_some_and(|it| it == "rules"))
        .collect()
}

pub fn parse(text: &str) -> Result<Vec<OwnRule>, String> {
    let rules_of = |statement: Statement| {
        prefix_rule(&statement).unwrap_or_else(|why| {
            vec![OwnRule::unread(
                statement.line,
                statement.name().to_owned(),
                why,
            )]
        })
    };
    Ok(statements(text)?
        .into_iter()
        .flat_map(rules_of)
        .take(MAX_RULES + 1)
        .collect())
}

fn prefix_rule(statement: &Statement) -> Result<Vec<OwnRule>, &'static str> {
    if statement.name() != "prefix_rule" {
        return Err("only `prefix_rule` is read");
    }
    let arguments = statement
        .arguments()
        .ok_or("it depends on code, which is not run")?;
    let argument = |name, position| {
        let named = arguments.iter().find(|(given, _)| *given == name);
        let placed = || {
            arguments
                .iter()
                .filter(|(given, _)| given.is_empty())
                .nth(position)
        };
        named.or_else(placed).map(|(_, value)| value)
    };
    let decision = match argument("decision", 1).map(text) {
        None | Some(Some("allow")) => Decision::Allow,
        Some(Some("prompt")) => Decision::Ask,
        Some(Some("forbidden")) => Decision::Deny,
        Some(_) => return Err("its decision is none of allow, prompt and forbidden"),
    };
    let Some(Literal::List(pattern)) = argument("pattern", 0) else {
        return Err("its pattern is not a list");
    };
    let mut commands = vec![Vec::new()];
    for place in pattern {
        let words: Option<Vec<_>> = match place {
            Literal::List(choices) => choices.iter().map(text).collect(),
            Literal::Text(word) => Some(vec![word.as_str()]),
        };
        let words = words.ok_or("its pattern has a list among alternatives")?;
        if commands.len() * words.len() > MAX_COMMANDS {
            return Err("its alternatives stand for over 256 commands");
        }
        let longer = commands.iter().flat_map(|start: &Vec<String>| {
            words
                .iter()
                .map(|word| [start.as_slice(), &[(*word).to_owned()]].concat())
        });
        commands = longer.collect();
    }
    let rule = |words: Vec<String>| OwnRule {
        line: statement.line,
        written: words.join(" "),
        decision,
        ours: command_prefix(&words),
        tool: "Bash".to_owned(),
        pattern: format!("{} *", words.join(" ")),
        rank: 0,
    };
    Ok(commands.into_iter().map(rule).collect())
}

fn text(literal: &Literal) -> Option<&str> {
    match literal {
        Literal::Text(text) => Some(text),
        Literal::List(_) => None,
    }
}

//! An endless, seeded supply of scripts: from the grammar, and from the project's cases by
//! mutation.

use std::collections::BTreeSet;
use std::fs;

use fastrand::Rng;
use serde_json::Value;

use crate::grammar::GRAMMAR;

/// Expansions after which every symbol takes its first, simplest form.
const MOST_EXPANSIONS: usize = 70;

#[rustfmt::skip]
const INSERTIONS: &[&str] = &[
    "\\\n", "\\\n", "\\\n", "\n", " ", " ", "\t", "\r", ";", "&", "|", "&&", "\\", "\\\\", "'", "\"", "`", "''", "\"\"",
    "#", " #", "$", "$(", "(", ")", "${", "{", "}", "{ ", "[", "]", "<", ">", ">>", "<<", "-", "=", "!", "! ", "~", "*",
    ",", ":", "2", "E", "\nE\n", "é", "\u{1}", "\u{7f}", "\u{a0}", "$x", "$'", "time ", "x=1 ", "$(extra)", "`extra`",
    "<(extra)", "; extra ", "\nextra\n", " > extra ", "cd d; ", "cd d && ", "exit; ", "break; ",
];

pub struct Scripts {
    random: Rng,
    cases: Vec<String>,
    /// Makes names unique, so that one command's action cannot stand in for another's.
    serial: usize,
    expansions_left: usize,
}

fn case_commands() -> Vec<String> {
    let mut commands = BTreeSet::new();
    for file in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases")).unwrap() {
        for line in fs::read_to_string(file.unwrap().path()).unwrap().lines() {
            let case: Value = serde_json::from_str(line).unwrap();
            let command = case.pointer("/input/command").and_then(Value::as_str);
            commands.extend(command.map(|command| command.replace("/ws/app", ".")));
        }
    }
    commands.into_iter().collect()
}

fn escape(text: &str, special: &str) -> String {
    text.chars()
        .flat_map(|c| special.contains(c).then_some('\\').into_iter().chain([c]))
        .collect()
}

impl Scripts {
    pub fn new(seed: u64) -> Self {
        Self {
            random: Rng::with_seed(seed),
            cases: case_commands(),
            serial: 0,
            expansions_left: 0,
        }
    }

    /// Replaces each `‹symbol›` in `form`.
    fn expand(&mut self, form: &str) -> String {
        let mut text = String::new();
        let mut rest = form;
        while let Some((before, after)) = rest.split_once('‹') {
            let (symbol, after) = after.split_once('›').unwrap();
            text.extend([before, &self.symbol(symbol)]);
            rest = after;
        }
        text + rest
    }

    fn symbol(&mut self, symbol: &str) -> String {
        match symbol.split_once(':') {
            Some(("single", inner)) => format!("'{}'", self.symbol(inner).replace('\'', r"'\''")),
            Some(("double", inner)) => format!("\"{}\"", escape(&self.symbol(inner), "\\\"$`")),
            Some(("backticks", inner)) => format!("`{}`", escape(&self.symbol(inner), "\\`$")),
            _ if symbol == "case" => self.random.choice(&self.cases).unwrap().clone(),
            _ if symbol == "n" => {
                self.serial += 1;
                self.serial.to_string()
            }
            _ => {
                let (_, forms) = GRAMMAR
                    .iter()
                    .find(|(name, _)| *name == symbol)
                    .ok_or(symbol)
                    .unwrap();
                self.expansions_left = self.expansions_left.saturating_sub(1);
                let total = if self.expansions_left == 0 {
                    1
                } else {
                    forms.iter().map(|(weight, _)| weight).sum()
                };
                let mut weighted = forms
                    .iter()
                    .flat_map(|&(weight, form)| std::iter::repeat_n(form, weight));
                let form = weighted.nth(self.random.usize(..total)).unwrap();
                self.expand(form)
            }
        }
    }

    fn mutate(&mut self, script: &str) -> String {
        let mut text: Vec<char> = script.chars().collect();
        for _ in 0..self.random.choice([1, 1, 1, 2, 3]).unwrap() {
            let start = self.random.usize(..=text.len());
            let end = text.len().min(start + self.random.usize(1..4));
            let (end, new) = match self.random.u8(..10) {
                0 | 1 => (end, String::new()),
                2 => (start, text.iter().take(end).skip(start).collect()),
                3 => (end, self.random.choice(INSERTIONS).unwrap().to_string()),
                4 => (start, self.symbol("part")),
                _ => (start, self.random.choice(INSERTIONS).unwrap().to_string()),
            };
            text.splice(start..end, new.chars());
        }
        text.into_iter().collect()
    }
}

impl Iterator for Scripts {
    type Item = String;

    fn next(&mut self) -> Option<String> {
        self.serial = 0;
        self.expansions_left = self.random.usize(8..MOST_EXPANSIONS);
        let (start, mutated) = match self.random.u8(..10) {
            0..5 => ("script", false),
            5..7 => ("script", true),
            _ => ("placed case", true),
        };
        let script = self.symbol(start);
        Some(if mutated {
            self.mutate(&script)
        } else {
            script
        })
    }
}

//! The state of reading one file.

use std::{
    collections::{BTreeSet, HashSet},
    path::{Path, PathBuf},
};

use crate::{Node, Parsed, Problem, RuleOrigin, paths};

pub struct Reader<'a> {
    file: &'a Path,
    pub warnings: Vec<String>,
    /// One for each rule loaded since they were last taken.
    pub rule_origins: Vec<RuleOrigin>,
    /// Whether the file was written for Docker Agent.
    pub is_docker_file: bool,
    pub ignored_keys: BTreeSet<&'static str>,
    warned: HashSet<(usize, String)>,
}

impl<'a> Reader<'a> {
    /// `file` is absolute.
    pub fn new(file: &'a Path) -> Self {
        Self {
            file,
            warnings: Vec::new(),
            rule_origins: Vec::new(),
            is_docker_file: false,
            ignored_keys: BTreeSet::new(),
            warned: HashSet::new(),
        }
    }

    pub fn warn(&mut self, problem: Problem) {
        self.warnings.push(problem.in_file(self.file).to_string());
    }

    /// For a part of the file that is read again wherever it is used.
    pub fn warn_once(&mut self, problem: Problem) {
        if self.warned.insert((problem.line, problem.message.clone())) {
            self.warn(problem);
        }
    }

    /// One line about all the ignored keys.
    pub fn note(&self) -> Option<String> {
        let keys: Vec<_> = self
            .ignored_keys
            .iter()
            .map(|key| format!("`{key}`"))
            .collect();
        let file = self.file.display();
        let keys = keys.join(", ");
        let why = "they concern only the model, or how the agent runs";
        (!keys.is_empty()).then(|| format!("{file}: these keys are ignored, since {why}: {keys}"))
    }

    pub fn folder(&self) -> &'a Path {
        self.file.parent().unwrap_or(self.file)
    }

    pub fn path(&self, node: &Node) -> Parsed<PathBuf> {
        paths::resolve(node, node.text()?, self.folder())
    }
}

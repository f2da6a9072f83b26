//! The state of reading one file.

use std::path::{Path, PathBuf};

use crate::document::Node;
use crate::error::{Parsed, Problem};
use crate::{RuleOrigin, paths};

pub(crate) struct Reader<'a> {
    file: &'a Path,
    pub warnings: Vec<String>,
    /// One for each rule loaded since they were last taken.
    pub rule_origins: Vec<RuleOrigin>,
}

impl<'a> Reader<'a> {
    /// `file` is absolute.
    pub fn new(file: &'a Path) -> Self {
        Self { file, warnings: Vec::new(), rule_origins: Vec::new() }
    }

    pub fn warn(&mut self, problem: Problem) {
        self.warnings.push(problem.in_file(self.file).to_string());
    }

    pub fn folder(&self) -> &'a Path {
        self.file.parent().unwrap_or(self.file)
    }

    pub fn path(&self, node: &Node) -> Parsed<PathBuf> {
        paths::resolve(node, node.text()?, self.folder())
    }
}

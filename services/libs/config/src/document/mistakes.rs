//! The mistakes found so far in one file, so that reading can go on and report them together.

use std::{cell::RefCell, collections::BTreeSet, path::Path, rc::Rc};

use crate::{ConfigError, Parsed, Problem};

const MAX_MISTAKES: usize = 100;

/// Shared by all the nodes of a file. A value that an alias repeats counts once.
#[derive(Clone, Default)]
pub struct Mistakes(Rc<RefCell<BTreeSet<Problem>>>);

impl Mistakes {
    /// Fails, and so ends the reading, only when there are too many.
    pub fn add(&self, problem: Problem) -> Parsed<()> {
        let mut found = self.0.borrow_mut();
        if found.len() >= MAX_MISTAKES {
            return Err(Problem::new(
                problem.line,
                format!("reading stopped here, after {MAX_MISTAKES} mistakes"),
            ));
        }
        found.insert(problem);
        Ok(())
    }

    /// The file's errors by line, and what could be read in spite of them.
    pub fn finish<T>(&self, outcome: Parsed<T>, file: &Path) -> (Option<T>, Vec<ConfigError>) {
        let mut problems = Vec::from_iter(self.0.take());
        let value = outcome.map_err(|last| problems.push(last)).ok();
        let errors = problems.into_iter().map(|problem| problem.in_file(file));
        (value, errors.collect())
    }
}

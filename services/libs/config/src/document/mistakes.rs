//! The mistakes found so far in one file, so that reading can go on and report them together.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::Path;
use std::rc::Rc;

use crate::ConfigError;
use crate::error::{Parsed, Problem};

const MOST: usize = 100;

/// Shared by all the nodes of a file. A value that an alias repeats counts once.
#[derive(Clone, Default)]
pub(crate) struct Mistakes(Rc<RefCell<BTreeSet<Problem>>>);

impl Mistakes {
    /// Fails, and so ends the reading, only when there are too many.
    pub fn add(&self, problem: Problem) -> Parsed<()> {
        let mut found = self.0.borrow_mut();
        if found.len() >= MOST {
            return Err(Problem::new(
                problem.line,
                format!("reading stopped here, after {MOST} mistakes"),
            ));
        }
        found.insert(problem);
        Ok(())
    }

    /// The value, or `None` once its mistake is noted.
    pub fn recover<T>(&self, outcome: Parsed<T>) -> Parsed<Option<T>> {
        outcome
            .map(Some)
            .or_else(|problem| self.add(problem).map(|()| None))
    }

    /// The file's errors by line, and what could be read in spite of them.
    pub fn finish<T>(&self, outcome: Parsed<T>, file: &Path) -> (Option<T>, Vec<ConfigError>) {
        let (value, last) =
            outcome.map_or_else(|problem| (None, Some(problem)), |value| (Some(value), None));
        (
            value,
            self.0
                .take()
                .into_iter()
                .chain(last)
                .map(|problem| problem.in_file(file))
                .collect(),
        )
    }
}

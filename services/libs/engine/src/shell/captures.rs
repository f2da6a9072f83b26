//! Variables that surely hold what a command of the line printed. Printing one shows nothing of the
//! environment.

use std::rc::Rc;

use super::expand::Binding;
use super::syntax::{Connector, Form, List, Node, Pipeline};
use super::walk::{Scope, Walker};
use crate::limits;
use crate::text::{OUTPUT, VARIABLE, assigned_name, is_name, is_unknown};

impl Walker<'_, '_> {
    pub(super) fn bind_output(&mut self, name: Vec<u8>, scope: &mut Scope) {
        if scope.bindings.len() < limits::ASSIGNMENTS && self.variables.bind(&name) {
            scope.bindings.push(Rc::new(Binding {
                name,
                values: vec![vec![OUTPUT]],
            }));
        }
    }
}

/// The name in `name=$(…)`, if that is all of a pipeline which always runs, in this shell.
pub(super) fn captured_variable(pipeline: &Pipeline) -> Option<Vec<u8>> {
    let [
        Node {
            form: Form::Simple { assignments, words },
            redirects,
        },
    ] = pipeline.stages.as_slice()
    else {
        return None;
    };
    let ([word], [], []) = (
        assignments.as_slice(),
        words.as_slice(),
        redirects.as_slice(),
    ) else {
        return None;
    };
    let name = assigned_name(&word.text)?;
    let value = word.source.as_deref()?.get(name.len()..)?;
    let marks = word
        .text
        .iter()
        .filter(|&&byte| is_unknown(byte) || byte == VARIABLE)
        .count();
    let is_output = marks == 1
        && !word.fallible
        && word.nested.len() == 1
        && (value.starts_with("=$(") || value.starts_with("=\"$("));
    (is_output && pipeline.joint == Connector::Always && !pipeline.background)
        .then(|| name.to_vec())
}

/// The names in `while read a b`.
pub(super) fn read_variables(condition: &List) -> Vec<Vec<u8>> {
    let [
        Pipeline {
            stages,
            background: false,
            negated: false,
            ..
        },
    ] = condition.as_slice()
    else {
        return Vec::new();
    };
    let [
        Node {
            form: Form::Simple { words, .. },
            redirects,
        },
    ] = stages.as_slice()
    else {
        return Vec::new();
    };
    let mut words = words
        .iter()
        .map(|word| &word.text)
        .filter(|word| *word != b"-r");
    let is_read = redirects.is_empty() && words.next().is_some_and(|program| program == b"read");
    if is_read && words.clone().all(|name| is_name(name)) {
        words.cloned().collect()
    } else {
        Vec::new()
    }
}

//! Variables that surely hold what a command of the line printed. Printing one shows nothing of the
//! environment.

use std::rc::Rc;

use super::{
    expand::Binding,
    syntax::{Connector, Form, List, Pipeline, RawWord},
    walk::{Scope, Walker},
};
use crate::{
    limits,
    text::{OUTPUT, VARIABLE, assigned_name, is_name, is_unknown},
};

impl Walker<'_, '_> {
    pub fn bind_output(&mut self, name: Vec<u8>, scope: &mut Scope) {
        if scope.bindings.len() < limits::ASSIGNMENTS && self.variables.bind(&name) {
            scope.bindings.push(Rc::new(Binding {
                name,
                values: vec![vec![OUTPUT]],
            }));
        }
    }
}

/// The assignments and words of a lone simple command in the foreground, with no redirects.
fn only_command(pipeline: &Pipeline) -> Option<(&[RawWord], &[RawWord])> {
    let [node] = pipeline.stages.as_slice() else {
        return None;
    };
    let Form::Simple { assignments, words } = &node.form else {
        return None;
    };
    (node.redirects.is_empty() && !pipeline.background).then_some((assignments, words))
}

/// The name in `name=$(…)`, if that is all of a pipeline which always runs, in this shell.
pub fn captured_variable(pipeline: &Pipeline) -> Option<Vec<u8>> {
    let ([word], []) = only_command(pipeline)? else {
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
    (is_output && pipeline.joint == Connector::Always).then(|| name.to_vec())
}

/// The names in `while read a b`.
pub fn read_variables(condition: &List) -> Vec<Vec<u8>> {
    let [pipeline] = condition.as_slice() else {
        return Vec::new();
    };
    let (_, words) = only_command(pipeline)
        .filter(|_| !pipeline.negated)
        .unwrap_or_default();
    let mut words = words
        .iter()
        .map(|word| &word.text)
        .filter(|word| *word != b"-r");
    let is_read = words.next().is_some_and(|program| program == b"read");
    if is_read && words.clone().all(|name| is_name(name)) {
        words.cloned().collect()
    } else {
        Vec::new()
    }
}

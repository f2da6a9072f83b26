//! Follows a script's control flow, carrying the directories that each command can be reached in.

use std::{borrow::Cow, mem, ops::Range, rc::Rc};

use super::{
    captures,
    dirs::{Dirs, Outcome},
    expand::{Binding, choices},
    find::Found,
    parser::{Dialect, parse},
    syntax::{Connector, Form, List, Node, Pipeline, RawWord},
    variables::Variables,
};
use crate::{
    facts::{Assignment, Facts, Kinds, Layer},
    text::{TEXT, has_arbitrary, has_glob, quotation},
};

/// What surrounds a command.
#[derive(Clone, Default)]
pub struct Scope {
    pub dialect: Dialect,
    /// Whether the command can run again in the same shell, in a loop or a function.
    pub repeats: bool,
    pub in_subshell: bool,
    /// Whether a wrapper other than a shell starts it.
    pub wrapped: bool,
    /// Whether `HOME` or `CDPATH` may differ from the session's.
    pub environment_changed: bool,
    /// Whether unknown heredoc or here-string text, or loop values from outside the workspace,
    /// reach it.
    pub fed_unknown: bool,
    /// Whether its only unknown words are those that `xargs` appends.
    pub words_from_input: bool,
    /// Whether its only input is a quoted heredoc, and it writes no file.
    pub prints_heredoc: bool,
    pub bindings: Vec<Rc<Binding>>,
    /// Variables that its wrappers set.
    pub assignments: Vec<Rc<Assignment>>,
    pub layers: Vec<Layer>,
    /// What `{}` stands for, in a command that `find` starts.
    pub found: Option<Rc<Found>>,
}

pub struct Walker<'f, 'a> {
    pub facts: &'f mut Facts<'a>,
    pub variables: Variables,
    pub heredocs: Vec<RawWord>,
    /// Set once an `exec` gives the whole shell unknown text as input.
    pub shell_fed_unknown: bool,
    /// The facts of the stages that pipe into the current one.
    pub piped_from: Range<usize>,
    /// The facts of the pipeline before the current one.
    pub follows: Range<usize>,
    depth: usize,
    /// The depth of the current script's own list.
    top: usize,
    /// Where a failed expansion can have left the shell, for the script's next line.
    abandoned: Option<Dirs>,
}

impl<'f, 'a> Walker<'f, 'a> {
    pub fn new(facts: &'f mut Facts<'a>) -> Self {
        Self {
            facts,
            variables: Variables::default(),
            heredocs: Vec::new(),
            shell_fed_unknown: false,
            piped_from: 0..0,
            follows: 0..0,
            depth: 0,
            top: 0,
            abandoned: None,
        }
    }

    pub fn script(&mut self, text: &[u8], dirs: &Dirs, scope: &Scope) {
        // Most of the budget is kept for the facts, so that deny rules see what was parsed.
        let room = self.facts.budget / 8 * 3;
        let script = parse(text, scope.dialect, self.depth, room);
        self.facts.has_cut_script |= script.bytes > room;
        self.facts.spend(script.bytes);
        for doubt in script.doubts {
            self.facts.anything(doubt.text, doubt.why);
        }
        let heredocs = mem::replace(&mut self.heredocs, script.heredocs);
        let top = mem::replace(&mut self.top, self.depth + 1);
        let abandoned = self.abandoned.take();
        self.list(script.list, dirs, scope);
        self.heredocs = heredocs;
        self.top = top;
        self.abandoned = abandoned;
    }

    /// Walks the substitutions in a word, each in a subshell.
    pub fn substitutions(&mut self, word: &mut RawWord, dirs: &Dirs, scope: &Scope) {
        if word.fallible && !scope.in_subshell {
            self.abandoned = Some(
                self.abandoned
                    .as_ref()
                    .map_or_else(|| dirs.clone(), |before| before.or(dirs)),
            );
        }
        for list in mem::take(&mut word.nested) {
            self.list(list, dirs, &scope.subshell());
        }
    }

    fn list(&mut self, mut list: List, dirs: &Dirs, scope: &Scope) -> Outcome {
        self.depth += 1;
        let outer = self.follows.clone();
        let mut outcome = Outcome::stays(dirs);
        let mut chain_start = dirs.clone();
        // Whether a chain runs in the background shows only at its end.
        let mut background = false;
        for pipeline in list.iter_mut().rev() {
            pipeline.background |= background;
            background = pipeline.background && pipeline.joint != Connector::Always;
        }
        let mut after_background = false;
        let mut scope = Cow::Borrowed(scope);
        for pipeline in list {
            let captured =
                captures::captured_variable(&pipeline).filter(|_| self.abandoned.is_none());
            let joint = pipeline.joint;
            let background = pipeline.background;
            let first = self.facts.len();
            if joint == Connector::Always {
                if !after_background {
                    chain_start = outcome.either();
                }
                if let Some(abandoned) = self
                    .abandoned
                    .take_if(|_| self.depth == self.top && pipeline.starts_line)
                {
                    chain_start = chain_start.or(&abandoned);
                }
            }
            let from = match joint {
                Connector::Always => &chain_start,
                Connector::And => &outcome.success,
                Connector::Or => &outcome.failure,
            };
            let subshell = background.then(|| scope.subshell());
            let next = self.pipeline(pipeline, from, subshell.as_ref().unwrap_or(&scope));
            if let Some(name) = captured {
                self.bind_output(name, scope.to_mut());
            }
            outcome = match joint {
                Connector::Always => next,
                Connector::And => Outcome {
                    failure: outcome.failure.or(&next.failure),
                    success: next.success,
                },
                Connector::Or => Outcome {
                    success: outcome.success.or(&next.success),
                    failure: next.failure,
                },
            };
            if !self.facts.spend(outcome.merging_cost()) {
                break;
            }
            after_background = background;
            self.follows = first..self.facts.len();
        }
        self.follows = outer;
        self.depth -= 1;
        if after_background {
            Outcome::stays(&chain_start)
        } else {
            outcome
        }
    }

    fn pipeline(&mut self, pipeline: Pipeline, dirs: &Dirs, scope: &Scope) -> Outcome {
        let Pipeline {
            negated,
            mut stages,
            ..
        } = pipeline;
        let Some(last) = stages.pop() else {
            return Outcome::stays(dirs);
        };
        // When a compound command's redirect fails, bash does not negate the failure.
        let skips_negation =
            !last.redirects.is_empty() && !matches!(last.form, Form::Simple { .. });
        let outcome = if stages.is_empty() {
            self.node(last, dirs, scope)
        } else {
            let outer = self.piped_from.clone();
            let first = if outer.is_empty() {
                self.facts.len()
            } else {
                outer.start
            };
            for stage in stages {
                self.node(stage, dirs, &scope.subshell());
                self.piped_from = first..self.facts.len();
            }
            // Bash runs the last stage in a subshell, and zsh in the shell itself.
            let after = self.node(last, dirs, scope).either();
            self.piped_from = outer;
            Outcome::stays(&dirs.or(&after))
        };
        if !negated {
            return outcome;
        }
        let failure = if skips_negation {
            outcome.success.or(dirs)
        } else {
            outcome.success
        };
        Outcome {
            success: outcome.failure,
            failure,
        }
    }

    fn node(&mut self, node: Node, dirs: &Dirs, scope: &Scope) -> Outcome {
        if self.facts.is_exhausted() {
            return Outcome::stays(dirs);
        }
        if node.redirects.is_empty() {
            self.form(node.form, dirs, scope)
        } else {
            self.redirected(node, dirs, scope)
        }
    }

    pub fn form(&mut self, form: Form, dirs: &Dirs, scope: &Scope) -> Outcome {
        match form {
            Form::Simple { assignments, words } => {
                return self.simple(assignments, words, dirs, scope);
            }
            Form::Group(list) => return self.list(list, dirs, scope),
            Form::If {
                branches,
                otherwise,
            } => return self.conditional(branches, otherwise, dirs, scope),
            Form::Case {
                words,
                arms,
                falls_through,
            } => return self.case(words, arms, falls_through, dirs, scope),
            Form::For { name, words, body } => {
                return self.for_loop(name, words, body, dirs, scope);
            }
            Form::While {
                until,
                condition,
                body,
            } => {
                let mut scope = scope.repeating();
                let names = if until {
                    Vec::new()
                } else {
                    captures::read_variables(&condition)
                };
                let tested = dirs.or(&self.list(condition, dirs, &scope).either());
                names
                    .into_iter()
                    .for_each(|name| self.bind_output(name, &mut scope));
                return Outcome::stays(&tested.or(&self.list(body, &tested, &scope).either()));
            }
            Form::Subshell(list) => drop(self.list(list, dirs, &scope.subshell())),
            Form::Expression(words) => words
                .into_iter()
                .for_each(|mut word| self.substitutions(&mut word, dirs, scope)),
            Form::Function { name, body } => {
                let text = format!("{}()", quotation(&name));
                self.facts
                    .undetermined(text, "a function changes what a name runs", Kinds::NONE);
                // The body can be called after the loops around it have ended.
                self.depth += 1;
                self.node(
                    *body,
                    dirs,
                    &Scope {
                        bindings: Vec::new(),
                        ..scope.repeating()
                    },
                );
                self.depth -= 1;
            }
        }
        Outcome::stays(dirs)
    }

    fn conditional(
        &mut self,
        branches: Vec<(List, List)>,
        otherwise: List,
        dirs: &Dirs,
        scope: &Scope,
    ) -> Outcome {
        let mut untaken = dirs.clone();
        let mut outcomes = Vec::new();
        for (condition, body) in branches {
            let tested = self.list(condition, &untaken, scope);
            outcomes.push(self.list(body, &tested.success, scope));
            untaken = tested.failure;
        }
        let last = self.list(otherwise, &untaken, scope);
        outcomes.iter().fold(last, |all, outcome| all.or(outcome))
    }

    fn case(
        &mut self,
        words: Vec<RawWord>,
        arms: Vec<List>,
        falls_through: bool,
        dirs: &Dirs,
        scope: &Scope,
    ) -> Outcome {
        let mut reached = dirs.clone();
        for arm in arms {
            let from = if falls_through { &reached } else { dirs };
            reached = reached.or(&self.list(arm, from, scope).either());
        }
        for mut word in words {
            self.substitutions(
                &mut word,
                if falls_through { &reached } else { dirs },
                scope,
            );
        }
        Outcome::stays(&reached)
    }

    fn for_loop(
        &mut self,
        name: Vec<u8>,
        mut words: Vec<RawWord>,
        body: List,
        dirs: &Dirs,
        scope: &Scope,
    ) -> Outcome {
        words
            .iter_mut()
            .for_each(|word| self.substitutions(word, dirs, scope));
        let mut inner = scope.repeating();
        let mut values = Vec::new();
        for choice in choices(&scope.bindings, words.iter()) {
            if self.facts.is_exhausted() {
                break;
            }
            let expanded = self
                .expand_arguments(&words, &choice, scope)
                .into_iter()
                .map(|word| word.text);
            values.extend(expanded.map(|text| {
                if has_arbitrary(&text) {
                    vec![TEXT]
                } else {
                    text
                }
            }));
        }
        for glob in values.iter().filter(|value| has_glob(value)) {
            let inside = |dir: &Vec<u8>| {
                !self.facts.is_exhausted() && {
                    let place = self.facts.locate(dir, glob);
                    self.facts.is_inside(&place)
                }
            };
            inner.fed_unknown |= !dirs.paths().iter().all(inside);
        }
        if !name.is_empty()
            && self.assign_variable(&name)
            && !values.is_empty()
            && self.variables.bind(&name)
        {
            inner.bindings.push(Rc::new(Binding { name, values }));
        }
        Outcome::stays(&dirs.or(&self.list(body, dirs, &inner).either()))
    }
}

impl Scope {
    fn repeating(&self) -> Self {
        Self {
            repeats: true,
            ..self.clone()
        }
    }

    /// A `cd` in a subshell ends with it, so it cannot carry into a loop's next round.
    fn subshell(&self) -> Self {
        Self {
            repeats: false,
            in_subshell: true,
            ..self.clone()
        }
    }
}

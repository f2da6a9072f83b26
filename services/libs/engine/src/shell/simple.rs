use std::rc::Rc;

use super::{
    dirs::{Dirs, Outcome},
    expand::{Position, choices},
    syntax::RawWord,
    variables::is_inert,
    walk::{Scope, Walker},
};
use crate::{
    facts::{Assignment, Command, Need, Subject, Word},
    limits,
    text::has_unknown,
};

impl Walker<'_, '_> {
    pub fn simple(
        &mut self,
        mut assignments: Vec<RawWord>,
        mut words: Vec<RawWord>,
        dirs: &Dirs,
        scope: &Scope,
    ) -> Outcome {
        if assignments.is_empty() && words.iter().all(|word| word.source.is_none()) {
            let words = words
                .into_iter()
                .map(|word| Word::literal(word.text))
                .collect();
            return self.run(Vec::new(), words, dirs, scope);
        }
        assignments
            .iter_mut()
            .chain(&mut words)
            .for_each(|word| self.substitutions(word, dirs, scope));
        let mut outcome: Option<Outcome> = None;
        for choice in choices(&scope.bindings, assignments.iter().chain(&words)) {
            if self.facts.is_exhausted() {
                break;
            }
            let values = assignments
                .iter()
                .map(|word| self.expand(word, Position::Value, &choice, scope))
                .collect();
            let words = self.expand_arguments(&words, &choice, scope);
            let next = self.run(values, words, dirs, scope);
            outcome = Some(outcome.map_or_else(|| next.clone(), |outcome| outcome.or(&next)));
        }
        outcome.unwrap_or_else(|| Outcome::stays(dirs))
    }

    /// Records one expanded command, and whatever it starts.
    pub fn run(
        &mut self,
        assignments: Vec<Word>,
        words: Vec<Word>,
        dirs: &Dirs,
        scope: &Scope,
    ) -> Outcome {
        let mut command = self.command(words, scope);
        let program = command.program();
        let standalone = command.words.is_empty();
        let reads = program == b"read";
        for word in assignments {
            let mut assignment = Assignment { word, inert: true };
            let inert = is_inert(self.facts.context, &assignment.word.text);
            if standalone && !inert {
                self.assign_variable(assignment.name());
            } else {
                self.variables.note_assignment(assignment.name());
                assignment.inert = inert || (reads && assignment.name() == b"IFS");
            }
            command.assignments.push(Rc::new(assignment));
        }
        if !self.facts.spend(command.footprint()) {
            return Outcome::stays(dirs);
        }
        if standalone {
            self.record(command, Need::Unlisted);
        } else if command.assignments.len() > limits::ASSIGNMENTS {
            command.assignments.truncate(limits::ASSIGNMENTS);
            self.opaque(command, "it sets too many variables");
        } else if has_unknown(command.program()) {
            self.opaque(command, "the program's name is not known until it runs");
        } else if command.program() == b"cd" {
            return self.cd(command, dirs, scope);
        } else {
            return self.known_program(command, dirs, scope);
        }
        Outcome::stays(dirs)
    }

    fn known_program(&mut self, mut command: Box<Command>, dirs: &Dirs, scope: &Scope) -> Outcome {
        match self.builtin(&mut command, scope) {
            Err(why) => self.opaque(command, why),
            Ok(Need::Rule) => self.program(command, dirs, scope),
            Ok(_) => {
                // Bash does not exit when given too many numbers.
                let exits =
                    command.program() == b"exit" && command.words.len() <= 2 && !scope.wrapped;
                let need = Need::unless(command.sets_only_inert_variables());
                self.record(command, need);
                if exits {
                    return Outcome::stays(&dirs.unreachable());
                }
            }
        }
        Outcome::stays(dirs)
    }

    pub fn command(&self, words: Vec<Word>, scope: &Scope) -> Box<Command> {
        Box::new(Command {
            words,
            assignments: scope.assignments.clone(),
            layers: scope.layers.clone(),
            piped_from: self.piped_from.clone(),
            follows: self.follows.clone(),
            ..Command::default()
        })
    }

    pub fn record(&mut self, command: Box<Command>, need: Need) {
        self.facts.push(Subject::Command(command), need);
    }

    /// Records a command that could do anything. Deny and ask rules still see its words.
    pub fn opaque(&mut self, command: Box<Command>, why: &'static str) {
        self.facts.anything(command.text(), why);
        self.record(command, Need::Unlisted);
    }
}

//! Records a program: the command itself, what it starts, and the files and hosts that it names.

use super::{
    dirs::Dirs,
    walk::{Scope, Walker},
    wrappers::{UNKNOWN_SCRIPT, asks_for_help},
};
use crate::{
    facts::{Command, Need, Subject, Word},
    path::written_path,
    programs::{Effect, Invocation, Known, Syntax},
    scan::has_byte,
    text::{base_name, head},
};

/// A program at any other path may be one that the agent wrote.
fn is_system_program(program: &[u8]) -> bool {
    let name = program
        .strip_prefix(b"/usr/bin/")
        .or_else(|| program.strip_prefix(b"/bin/"))
        .unwrap_or(program);
    !has_byte(name, b'/')
}

/// A rule such as `go build *` is about the project's own build, so it does not cover
/// `-toolexec ./x`.
fn options_that_run_code<'i>(
    invocation: &'i Invocation,
    words: &'i [Word],
) -> impl Iterator<Item = Vec<u8>> {
    let is_build = !invocation.subcommands.is_empty() && invocation.form().effect == Effect::Builds;
    let options = invocation.options.iter().filter(move |given| {
        is_build
            && given.at >= invocation.after_subcommands()
            && invocation.spec(given).is_some_and(|it| it.runs_code())
    });
    options.filter_map(|given| Some(head(&words.get(given.at)?.text, given.name.end).to_vec()))
}

impl Walker<'_, '_> {
    pub fn program(&mut self, mut command: Box<Command>, dirs: &Dirs, scope: &Scope) {
        command.dirs = Some(dirs.shared());
        self.locate_program(&mut command, dirs);
        let Some(program) = self.find_program(&command) else {
            return self.record(command, Need::Rule);
        };
        let invocation = Invocation::parse(program, &command.words);
        let wrapper = invocation
            .form()
            .wrapper
            .filter(|_| is_system_program(command.program()));
        let inners = match wrapper {
            _ if asks_for_help(&command) => Ok(Vec::new()),
            Some(_) => self.wrapped_commands(&mut command, &invocation, dirs, scope),
            None if invocation.program.syntax == Syntax::Shell
                && !self.runs_script_file(&command, dirs) =>
            {
                Err(UNKNOWN_SCRIPT)
            }
            None => Ok(Vec::new()),
        };
        let inners = match inners {
            Ok(inners) => inners,
            Err(why) => {
                command.invocation = Some(invocation);
                return self.opaque(command, why);
            }
        };
        command
            .must_spell
            .extend(options_that_run_code(&invocation, &command.words));
        let report = self.usage(&command, &invocation, dirs, scope);
        let dirs = report.dirs;
        command.analysis = report.analysis;
        command.dirs = Some(dirs.shared());
        let index = self.facts.len();
        let synonyms = invocation.synonyms(&command.words);
        match wrapper.filter(|_| !inners.is_empty()) {
            Some(wrapper) => {
                command.invocation = Some(invocation);
                self.wrap(
                    wrapper,
                    report.has_own_effect,
                    command,
                    inners,
                    &dirs,
                    scope,
                );
            }
            None => self.runner(command, invocation, &dirs, scope),
        }
        let end = self.facts.len();
        if let Some(command) = self.facts.command_mut(index) {
            command.started = index + 1..end;
        }
        for subject in report.touched {
            self.facts.push_owned(subject, index);
        }
        for words in synonyms {
            let mut synonym = self.command(words, scope);
            if !self.facts.spend(synonym.footprint()) {
                break;
            }
            let program = self.find_program(&synonym);
            synonym.invocation = program.map(|program| Invocation::parse(program, &synonym.words));
            synonym.is_synonym = true;
            self.facts.push_owned(Subject::Command(synonym), index);
        }
        for folder in report.entered {
            let mut cd = self.command(vec![Word::literal(b"cd"), Word::literal(folder)], scope);
            cd.part_of = Some(index);
            cd.assignments = Vec::new();
            self.record(cd, Need::Rule);
        }
    }

    fn find_program(&self, command: &Command) -> Option<Known> {
        let name = base_name(command.program());
        self.facts.context.programs.find(name)
    }

    fn locate_program(&mut self, command: &mut Command, dirs: &Dirs) {
        let Some(word) = command
            .words
            .first()
            .filter(|word| has_byte(&word.text, b'/'))
        else {
            return;
        };
        for dir in dirs.paths() {
            let place = self.facts.locate(dir, written_path(word));
            command
                .program_paths
                .extend([place.written].into_iter().chain(place.real));
        }
    }
}

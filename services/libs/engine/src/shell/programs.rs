//! Records a program: the command itself, what it starts, and the files and hosts that it names.

use super::dirs::Dirs;
use super::usage::Report;
use super::walk::{Scope, Walker};
use super::wrappers::{UNKNOWN_SCRIPT, asks_for_help};
use crate::facts::{Command, Fact, Need, Subject, Word};
use crate::path::written_path;
use crate::programs::{Invocation, Syntax};
use crate::scan::has_byte;
use crate::text::base_name;

/// Any other path may lead to a file that the agent wrote.
fn is_system_program(program: &[u8]) -> bool {
    let name = program.strip_prefix(b"/usr/bin/").or_else(|| program.strip_prefix(b"/bin/")).unwrap_or(program);
    !has_byte(name, b'/')
}

impl Walker<'_, '_> {
    pub(super) fn program(&mut self, mut command: Box<Command>, dirs: &Dirs, scope: &Scope) {
        command.dirs = Some(dirs.shared());
        self.locate_program(&mut command, dirs);
        let Some(program) = self.facts.context.programs.find(base_name(command.program())) else {
            return self.record(command, Need::Rule);
        };
        let invocation = Invocation::parse(program, &command.words);
        let wrapper = invocation.form().wrapper.filter(|_| is_system_program(command.program()));
        let inners = match wrapper {
            _ if asks_for_help(&command) => Ok(Vec::new()),
            Some(_) => self.wrapped_commands(&mut command, &invocation, dirs, scope),
            None if invocation.program.syntax == Syntax::Shell && !self.runs_script_file(&command, dirs) => {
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
        let Report { analysis, touched, entered, dirs, has_own_effect } =
            self.usage(&command, &invocation, dirs, scope);
        (command.analysis, command.dirs) = (analysis, Some(dirs.shared()));
        let index = self.facts.len();
        match wrapper.filter(|_| !inners.is_empty()) {
            Some(wrapper) => {
                command.invocation = Some(invocation);
                self.wrap(wrapper, has_own_effect, command, inners, &dirs, scope);
            }
            None => self.runner(command, invocation, &dirs, scope),
        }
        let end = self.facts.len();
        if let Some(command) = self.facts.command_mut(index) {
            command.started = index + 1..end;
        }
        for subject in touched {
            self.facts.push_fact(Fact { subject, need: Need::Unlisted, owner: Some(index) });
        }
        for folder in entered {
            let mut cd = self.command(vec![Word::literal(b"cd".to_vec()), Word::literal(folder)], scope);
            (cd.part_of, cd.assignments) = (Some(index), Vec::new());
            self.facts.push(Subject::Command(cd), Need::Rule);
        }
    }

    fn locate_program(&mut self, command: &mut Command, dirs: &Dirs) {
        let Some(word) = command.words.first().filter(|word| has_byte(&word.text, b'/')) else { return };
        for dir in dirs.paths() {
            let place = self.facts.locate(dir, written_path(word));
            command.program_paths.extend([place.written].into_iter().chain(place.real));
        }
    }
}

//! `cd`, written or implied by a call's directory.

use super::{
    dirs::{Dirs, Outcome},
    walk::{Scope, Walker},
};
use crate::{
    facts::{Command, Kinds, Need, Word},
    limits,
    path::{ANYWHERE, expand_home, written_path},
    text::{OUTPUT, contains},
};

const REPOSITORY_ROOT: &str = "\"$(git rev-parse --show-toplevel)\"";

impl Walker<'_, '_> {
    /// Where a line starts. The agent's directory, then a directory field, each count as a leading
    /// `cd dir &&`.
    pub fn starting_directories(&mut self, current: Option<&str>, fields: &[&str]) -> Dirs {
        let mut dirs = Dirs::one(self.facts.anchors.cwd.to_vec());
        if let Some(current) =
            current.filter(|current| current.as_bytes() != &*self.facts.anchors.cwd)
        {
            dirs = self.enter(current, &dirs);
        }
        fields
            .iter()
            .map(|field| self.enter(field, &dirs))
            .reduce(|all, next| all.or(&next))
            .unwrap_or(dirs)
    }

    fn enter(&mut self, directory: &str, dirs: &Dirs) -> Dirs {
        let operand = expand_home(directory, self.facts.context).into_owned();
        let command = self.command(
            vec![Word::literal(b"cd"), Word::literal(operand)],
            &Scope::default(),
        );
        self.cd(command, dirs, &Scope::default()).success
    }

    pub fn cd(&mut self, command: Box<Command>, dirs: &Dirs, scope: &Scope) -> Outcome {
        let mut targets = Vec::new();
        let mut inside = true;
        let operand = self.cd_operand(&command, dirs, scope);
        for dir in dirs.paths() {
            let operand = operand.unwrap_or(ANYWHERE);
            let place = self.facts.locate(dir, operand);
            inside &= self.facts.is_inside(&place);
            // Bash removes `..` first, but follows the links instead if that leads nowhere.
            targets.extend(place.real.filter(|_| contains(operand, b"..")));
            targets.push(place.written);
        }
        let success = dirs.moved_to(targets);
        let doubt = if scope.repeats {
            Some("it can carry into a loop's next round")
        } else if success.paths().len() > limits::DIRECTORIES
            || dirs.paths().len() > limits::DIRECTORIES
        {
            Some("the line can be in too many directories")
        } else {
            let lost = success.paths().iter().any(|path| path == ANYWHERE);
            operand
                .err()
                .or(lost.then_some("where it leads is not known until it runs"))
        };
        if let Some(why) = doubt {
            self.facts.undetermined(command.text(), why, Kinds::FILES);
            self.record(command, Need::Unlisted);
        } else {
            let free = inside && command.sets_only_inert_variables();
            self.record(command, Need::unless(free));
        }
        Outcome {
            success,
            failure: dirs.clone(),
        }
    }

    fn cd_operand<'c>(
        &self,
        command: &'c Command,
        dirs: &Dirs,
        scope: &Scope,
    ) -> Result<&'c [u8], &'static str> {
        if scope.wrapped {
            return Err("a wrapper may or may not run it in this shell");
        }
        let searches = scope.environment_changed || !command.sets_only_inert_variables();
        match command.arguments() {
            [word] if searches && !word.text.starts_with(b"/") => Err("`CDPATH` may be set"),
            [word] if word.is_literal() && !matches!(word.text.first(), Some(b'-' | b'+')) => {
                Ok(written_path(word))
            }
            [word] if word.text == [OUTPUT] && word.source.as_deref() == Some(REPOSITORY_ROOT) => {
                let at_root = dirs
                    .paths()
                    .iter()
                    .all(|dir| **dir == *self.facts.anchors.workspace);
                let known = at_root && self.facts.context.workspace_is_repository;
                known
                    .then_some(b".".as_slice())
                    .ok_or("the repository's root is not known")
            }
            _ => Err("only a `cd` to one literal directory can be followed"),
        }
    }
}

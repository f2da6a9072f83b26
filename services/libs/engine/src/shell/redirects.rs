use std::mem;

use super::{
    dirs::{Dirs, Outcome},
    expand::{Choice, Position, choices},
    parser::Dialect,
    syntax::{Descriptor, Form, Node, Operator, RawWord, Redirect},
    walk::{Scope, Walker},
};
use crate::{
    ToolKind,
    facts::{Direction, Kinds, Need, Redirection, Word},
    path::{ANYWHERE, NULL_DEVICE, is_device, written_path},
    text::{NUMBER, OUTPUT, is_digits, is_glob, is_unknown, needs_no_quotes},
};

fn is_descriptor(target: &[u8]) -> bool {
    target == b"-" || is_digits(target.strip_suffix(b"-").unwrap_or(target))
}

/// Whether the redirects do nothing but supply a quoted heredoc and discard or merge output.
fn only_supply_quoted_heredoc(redirects: &[Redirect]) -> bool {
    let supplies = |redirect: &Redirect| {
        matches!(redirect.operator, Operator::Heredoc { quoted: true, .. })
            && matches!(
                redirect.descriptor,
                Descriptor::Default | Descriptor::Digit(0)
            )
    };
    let moves_output = |redirect: &Redirect| match redirect.operator {
        _ if redirect.descriptor == Descriptor::Digit(0) => false,
        Operator::Write => redirect.target.text == NULL_DEVICE,
        Operator::DuplicateOutput => is_descriptor(&redirect.target.text),
        _ => false,
    };
    redirects.iter().any(supplies)
        && redirects
            .iter()
            .all(|redirect| supplies(redirect) || moves_output(redirect))
}

impl Walker<'_, '_> {
    pub fn redirected(&mut self, node: Node, dirs: &Dirs, scope: &Scope) -> Outcome {
        let Node {
            form,
            mut redirects,
        } = node;
        let words = match &form {
            Form::Simple { words, .. } => Some(words.as_slice()),
            _ => None,
        };
        let mut inner = scope.clone();
        let is_only = |name: &[u8]| matches!(words, Some([word]) if word.text == name);
        inner.prints_heredoc = is_only(b"cat") && only_supply_quoted_heredoc(&redirects);
        let commandless = words.is_some_and(<[RawWord]>::is_empty);
        let is_exec = is_only(b"exec");
        for redirect in &mut redirects {
            self.substitutions(&mut redirect.target, dirs, scope);
            inner.fed_unknown |= self.feeds_unknown(redirect, dirs, scope);
        }
        self.shell_fed_unknown |= is_exec && inner.fed_unknown;
        let first = self.facts.len();
        let outcome = self.form(form, dirs, &inner);
        if self.facts.len() == first {
            // Something for a rule such as `*>.env*` to match.
            self.record(self.command(Vec::new(), scope), Need::Unlisted);
        }
        let commands = first..self.facts.len();
        for redirect in &redirects {
            for choice in choices(&scope.bindings, [&redirect.target].into_iter()) {
                if self.facts.is_exhausted() {
                    break;
                }
                let target = self.target(redirect, &choice, scope);
                let direction = self.redirect(redirect, &target, dirs, scope);
                if commandless && redirect.operator == Operator::Read {
                    self.run(
                        Vec::new(),
                        vec![Word::literal(b"cat"), target.clone()],
                        dirs,
                        scope,
                    );
                }
                self.facts.spend(2 * size_of::<Redirection>());
                self.facts.redirections.push(Redirection {
                    direction,
                    target: target.text,
                    commands: commands.clone(),
                });
            }
        }
        // When a redirect fails, its command does not run: not even `exit`.
        Outcome {
            failure: outcome.failure.or(dirs),
            success: outcome.success,
        }
    }

    /// Walks a heredoc's substitutions, and says whether the redirect supplies unknown text.
    fn feeds_unknown(&mut self, redirect: &Redirect, dirs: &Dirs, scope: &Scope) -> bool {
        let unknown = |text: &[u8]| text.iter().any(|&byte| is_unknown(byte) && byte != NUMBER);
        match redirect.operator {
            Operator::Heredoc { body, .. } => {
                let mut body = self
                    .heredocs
                    .get_mut(body)
                    .map(mem::take)
                    .unwrap_or_default();
                self.substitutions(&mut body, dirs, scope);
                unknown(&body.text)
            }
            Operator::HereString => choices(&scope.bindings, [&redirect.target].into_iter())
                .iter()
                .any(|choice| {
                    self.facts.is_exhausted() || unknown(&self.target(redirect, choice, scope).text)
                }),
            _ => false,
        }
    }

    fn target(&mut self, redirect: &Redirect, choice: &Choice, scope: &Scope) -> Word {
        let raw = &redirect.target;
        if matches!(
            redirect.operator,
            Operator::Heredoc { .. } | Operator::HereString
        ) {
            self.facts.spend(raw.text.len());
            return self.expand(raw, Position::Value, choice, scope);
        }
        // Several words are an error in bash, and several files in zsh.
        match <[Word; 1]>::try_from(self.expand_arguments(std::slice::from_ref(raw), choice, scope))
        {
            Ok([word]) => word,
            Err(_) => Word {
                text: vec![OUTPUT],
                splits: true,
                source: raw.source.clone(),
            },
        }
    }

    fn redirect(
        &mut self,
        redirect: &Redirect,
        target: &Word,
        dirs: &Dirs,
        scope: &Scope,
    ) -> Direction {
        let (direction, accesses): (_, &[ToolKind]) = match redirect.operator {
            Operator::Heredoc { .. } | Operator::HereString => (Direction::In, &[]),
            Operator::DuplicateInput if is_descriptor(&target.text) => (Direction::In, &[]),
            Operator::DuplicateOutput if is_descriptor(&target.text) => (Direction::Out, &[]),
            Operator::Read | Operator::DuplicateInput => (Direction::In, &[ToolKind::Read]),
            Operator::Write | Operator::DuplicateOutput => (Direction::Out, &[ToolKind::Write]),
            Operator::ReadWrite => (Direction::Out, &[ToolKind::Read, ToolKind::Write]),
        };
        let arrow = if direction == Direction::In { '<' } else { '>' };
        let text = || format!("{arrow}{}", target.quoted());
        if redirect.descriptor == Descriptor::Other {
            self.facts.undetermined(
                text(),
                "only a one-digit descriptor is understood",
                Kinds::FILES,
            );
        }
        if accesses.is_empty() || target.is_pipe() || target.text == NULL_DEVICE {
            return direction;
        }
        // Bash expands the word after `>&` a second time.
        let expands_again =
            !target.text.iter().copied().all(needs_no_quotes) || scope.dialect == Dialect::Posix;
        if redirect.operator == Operator::DuplicateOutput && expands_again {
            self.facts
                .anything(text(), "the word after `>&` is not plain");
        }
        // A quoted loop variable holds a single match of its glob.
        let one_name = redirect.operator == Operator::Read
            && !target.splits
            && target
                .text
                .iter()
                .all(|&byte| !is_unknown(byte) || is_glob(byte));
        let literal = (target.is_literal() || one_name)
            && !matches!(target.text.first(), None | Some(b'!' | b'='));
        let path = if literal && redirect.operator != Operator::DuplicateInput {
            written_path(target)
        } else {
            ANYWHERE
        };
        for dir in dirs.paths() {
            let place = self.facts.locate(dir, path);
            for (&access, path) in accesses
                .iter()
                .flat_map(|access| place.paths().map(move |path| (access, path)))
            {
                let outside = !self.facts.anchors.is_inside(path);
                let is_free = || self.facts.why_free(path, place.on_disk, false).is_some();
                self.facts.reads_outside |= access == ToolKind::Read && outside && !is_free();
                if path == ANYWHERE || is_device(path) || (outside && !target.is_literal()) {
                    self.facts.undetermined(
                        text(),
                        "the file behind it is not known",
                        Kinds::of(access),
                    );
                }
                if path != ANYWHERE {
                    let need = if access == ToolKind::Write && !is_device(path) {
                        Need::Rule
                    } else {
                        Need::Unlisted
                    };
                    self.facts.push(place.subject(access, path), need);
                }
            }
        }
        direction
    }
}

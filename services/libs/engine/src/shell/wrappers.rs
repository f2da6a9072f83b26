//! Programs that start another command.

use std::ops::Range;
use std::rc::Rc;

use super::dirs::Dirs;
use super::options::{Argument, Arguments};
use super::parser::Dialect;
use super::programs::{WRAPPERS, Wrapper, Wraps, is_shell};
use super::variables::is_listed;
use super::walk::{Scope, Walker};
use crate::facts::{Assignment, Command, Layer, Need, Word};
use crate::limits;
use crate::path::{ANYWHERE, is_device, written_path};
use crate::text::{FIELDS, HOME, TEXT, assigned_name, base_name, has_unknown, head, listed, needs_no_quotes, tail};

const UNKNOWN_OPTION: &str = "one of the wrapper's options is not understood";
pub(super) const UNKNOWN_WORD: &str = "an unknown word could change what it starts";
const UNKNOWN_SCRIPT: &str = "the script that it runs cannot be seen";

/// A command that a wrapper starts.
pub(super) struct Inner {
    /// The position among the wrapper's words of its program, or of the last word of its script.
    pub at: usize,
    pub body: Body,
    /// The wrapper's words that set variables for it.
    pub assignments: Range<usize>,
    /// Whether it runs in a directory that is not known.
    pub elsewhere: bool,
}

pub(super) enum Body {
    Words(Vec<Word>),
    Script(Vec<u8>, Dialect),
}

impl Inner {
    pub fn new(at: usize, body: Body) -> Self {
        Self { at, body, assignments: 0..0, elsewhere: false }
    }
}

fn wrapper(program: &[u8]) -> Option<&'static Wrapper> {
    let name = program.strip_prefix(b"/usr/bin/").or_else(|| program.strip_prefix(b"/bin/")).unwrap_or(program);
    WRAPPERS.iter().find(|wrapper| wrapper.name.as_bytes() == name)
}

pub(crate) fn is_wrapper(program: &[u8]) -> bool {
    wrapper(program).is_some()
}

/// Makes a word unknown from the first `marker` in it, which `xargs` or `find` replaces.
pub(super) fn replace_marker(word: &Word, marker: &[u8], mark: u8) -> Word {
    match memchr::memmem::find(&word.text, marker) {
        None => word.clone(),
        Some(at) => Word {
            text: [head(&word.text, at), &[mark]].concat(),
            splits: word.splits || mark == FIELDS,
            source: Some(word.quoted().into()),
        },
    }
}

impl Walker<'_, '_> {
    pub(super) fn wrapper_or_program(&mut self, mut command: Box<Command>, dirs: &Dirs, scope: &Scope) {
        let Some(wrapper) = wrapper(command.program()) else {
            let program = command.program();
            let runs_file = matches!(program, b"source" | b".") || is_shell(base_name(program));
            let script = || command.arguments().iter().find(|word| !word.text.starts_with(b"-") || is_stdin_flag(word));
            if runs_file && !asks_for_help(&command) && !self.is_script_file(script(), dirs) {
                return self.opaque(command, UNKNOWN_SCRIPT);
            }
            return self.program(command, dirs, scope);
        };
        let inners = match wrapper.wraps {
            _ if scope.layers.len() >= limits::WRAPPERS => Err("it has too many wrappers"),
            _ if asks_for_help(&command) => Ok(Vec::new()),
            Wraps::Find => super::find::inner_commands(&mut command),
            Wraps::Shell(dialect) => self.shell(&command, dialect, dirs).map(Vec::from_iter),
            _ => inner_command(wrapper, &command.words).map(Vec::from_iter),
        };
        match inners {
            Err(why) => self.opaque(command, why),
            Ok(inners) if inners.is_empty() => self.program(command, dirs, scope),
            Ok(inners) => self.wrap(wrapper, command, inners, dirs, scope),
        }
    }

    fn wrap(&mut self, wrapper: &Wrapper, command: Box<Command>, inners: Vec<Inner>, dirs: &Dirs, scope: &Scope) {
        let index = self.facts.len();
        let started: Vec<_> =
            inners.into_iter().map(|inner| (self.inner_scope(wrapper, &command, &inner, scope), inner)).collect();
        let inert = command.sets_only_inert_variables();
        let touched = self.usage(&command, dirs).map(|usage| usage.touched).unwrap_or_default();
        self.record(command, if wrapper.guarded { Need::Rule } else { Need::Nothing });
        let mut judged = false;
        for (scope, inner) in started {
            let dirs = if inner.elsewhere { Dirs::anywhere() } else { dirs.clone() };
            let first = self.facts.len();
            match inner.body {
                Body::Words(words) => drop(self.run(Vec::new(), words, &dirs, &scope)),
                Body::Script(script, _) => self.script(&script, &dirs, &scope),
            }
            judged |= inert || self.facts.has_command_needing_rule(first);
        }
        // `BASH_ENV=x bash -c ''` starts no command through which a rule would have to spell the variable.
        if !judged {
            self.facts.require_rule(index);
        }
        touched.into_iter().for_each(|subject| self.facts.push(subject, Need::Unlisted));
    }

    fn inner_scope(&self, wrapper: &Wrapper, command: &Command, inner: &Inner, outer: &Scope) -> Scope {
        let mut scope = Scope { assignments: command.assignments.clone(), wrapped: true, ..outer.clone() };
        for word in command.words.get(inner.assignments.clone()).unwrap_or_default() {
            let inert = assigned_name(&word.text).is_some_and(|name| is_listed(self.facts.context, name));
            scope.assignments.push(Rc::new(Assignment { word: word.clone(), inert }));
        }
        scope.environment_changed |= listed("sudo doas", wrapper.name.as_bytes())
            || scope.assignments.iter().any(|assignment| listed("HOME CDPATH", assignment.name()));
        scope.layers.push(Layer { command: self.facts.len(), at: 0, in_script: false });
        for layer in scope.layers.iter_mut().filter(|layer| !layer.in_script) {
            layer.at += inner.at;
            layer.in_script = matches!(inner.body, Body::Script(..));
        }
        if let Body::Script(_, dialect) = inner.body {
            scope =
                Scope { dialect, repeats: false, in_subshell: false, wrapped: false, bindings: Vec::new(), ..scope };
        }
        scope
    }

    fn is_script_file(&mut self, word: Option<&Word>, dirs: &Dirs) -> bool {
        word.filter(|word| word.is_literal() && !word.text.starts_with(b"-")).is_some_and(|word| {
            let mut places = dirs.paths().iter().map(|dir| self.facts.locate(dir, written_path(word)));
            places.all(|place| place.paths().all(|path| path != ANYWHERE && !is_device(path)))
        })
    }

    /// The script of `sh -c`, or nothing for a script file, which is opaque.
    fn shell(&mut self, command: &Command, dialect: Dialect, dirs: &Dirs) -> Result<Option<Inner>, &'static str> {
        let is_option = |word: &&Word| matches!(word.text.first(), Some(b'-' | b'+')) && word.text != b"--";
        let options: Vec<&Word> = command.arguments().iter().take_while(is_option).collect();
        let only = |letters: &[u8]| {
            options.iter().all(|word| matches!(word.text.as_slice(), [b'-', all @ ..] if !all.is_empty() && all.iter().all(|letter| letters.contains(letter))))
        };
        let mut at = options.len() + 1;
        at += usize::from(command.words.get(at).is_some_and(|word| word.text == b"--"));
        let operand = command.words.get(at);
        if only(b"leuxnv") {
            return self.is_script_file(operand, dirs).then_some(None).ok_or(UNKNOWN_SCRIPT);
        }
        if !only(b"leuxc") {
            return Err(UNKNOWN_OPTION);
        }
        script(operand, at, dialect).map(Some)
    }
}

fn is_stdin_flag(word: &Word) -> bool {
    matches!(word.text.as_slice(), [b'-', letters @ ..] if !letters.starts_with(b"-") && (letters.is_empty() || letters.contains(&b's')))
}

fn asks_for_help(command: &Command) -> bool {
    matches!(command.arguments(), [only] if listed("--help --version", &only.text))
}

fn script(word: Option<&Word>, at: usize, dialect: Dialect) -> Result<Inner, &'static str> {
    let word = word.filter(|word| word.is_literal() && !word.text.contains(&HOME)).ok_or(UNKNOWN_SCRIPT)?;
    Ok(Inner::new(at, Body::Script(word.text.clone(), dialect)))
}

/// The command after a wrapper's options, or nothing if it starts none.
fn inner_command(wrapper: &Wrapper, words: &[Word]) -> Result<Option<Inner>, &'static str> {
    let mut arguments = Arguments::new(tail(words, 1), [wrapper.options, ""]);
    let (mut marker, mut batches) = (None, false);
    let mut at = loop {
        match arguments.next() {
            None => break words.len(),
            Some(Argument::Operand(_)) => break arguments.position,
            Some(Argument::Unlisted(_)) => return Err(UNKNOWN_OPTION),
            Some(Argument::Option { name: "-v" | "-V", .. }) if wrapper.name == "command" => return Ok(None),
            Some(Argument::Option { name: "-I" | "-i" | "--replace", value, .. }) => {
                marker = Some(value.map_or(b"{}".to_vec(), |value| value.text));
            }
            Some(Argument::Option { name, .. }) => {
                batches |= listed("-n -L -l --max-args --max-lines", name.as_bytes())
            }
        }
    } + wrapper.operands;
    let first_assignment = at;
    let assigns = |word: &Word| match wrapper.wraps {
        Wraps::Environment => word.text.contains(&b'='),
        _ => wrapper.name == "time" && assigned_name(&word.text).is_some(),
    };
    at += tail(words, at).iter().take_while(|word| assigns(word)).count();
    if head(words, at).iter().any(|word| !word.is_literal()) {
        return Err(UNKNOWN_WORD);
    }
    let rest = tail(words, at);
    let program = rest.first().map(|word| word.text.as_slice());
    let body = match (wrapper.wraps, program) {
        (Wraps::Arguments, _) => xargs_command(rest, marker, batches),
        (_, None) if wrapper.name == "time" && at > first_assignment => return Err("`time` runs it in this shell"),
        (_, None) => return Ok(None),
        (Wraps::Lock, Some(b"-c" | b"--command")) => return script(rest.get(1), at + 1, Dialect::Posix).map(Some),
        (_, Some([b'-', ..])) => return Err(UNKNOWN_OPTION),
        (Wraps::JoinedScript, _)
            if rest.iter().any(|word| !is_bare(word)) || rest.iter().take(1).any(|word| word.text.contains(&b'=')) =>
        {
            let joined = rest.iter().map(|word| word.text.as_slice()).collect::<Vec<_>>().join(&b' ');
            return script(Some(&Word::literal(joined)), words.len() - 1, Dialect::Posix).map(Some);
        }
        _ => rest.to_vec(),
    };
    Ok(Some(Inner { assignments: first_assignment..at, ..Inner::new(at, Body::Words(body)) }))
}

/// Whether a shell would read the word back unchanged.
fn is_bare(word: &Word) -> bool {
    !word.text.is_empty() && word.text.iter().copied().all(needs_no_quotes)
}

fn xargs_command(words: &[Word], marker: Option<Vec<u8>>, batches: bool) -> Vec<Word> {
    let replace = |word: &Word| match &marker {
        // Unknown text could hold the marker, and then is unknown still.
        Some(marker) if !has_unknown(marker) => replace_marker(word, marker, TEXT),
        _ => word.clone(),
    };
    let mut command: Vec<Word> = words.iter().map(replace).collect();
    if command.is_empty() {
        command.push(Word::literal(b"echo".to_vec()));
    }
    // A batching option can cancel `-I`.
    if marker.is_none() || batches {
        command.push(Word { text: vec![FIELDS], splits: true, source: Some("…".into()) });
    }
    command
}

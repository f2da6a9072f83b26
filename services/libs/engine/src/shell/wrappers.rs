//! Programs such as `timeout` and `sudo`, whose inner command is judged as if it stood alone.

use std::{ops::Range, rc::Rc};

use super::{
    dirs::Dirs,
    find::Found,
    parser::Dialect,
    variables::is_inert,
    walk::{Scope, Walker},
};
use crate::{
    facts::{Assignment, Command, Layer, Need, Word, texts},
    limits,
    path::{ANYWHERE, is_device, written_path},
    programs::{Invocation, Kind, Syntax, Wrapper},
    text::{
        FIELDS, HOME, TEXT, assigned_name, base_name, has_unknown, head, listed, needs_no_quotes,
        tail,
    },
};

const UNKNOWN_OPTION: &str = "one of the wrapper's options is not understood";
pub const UNKNOWN_WORD: &str = "an unknown word could change what it starts";
pub const UNKNOWN_SCRIPT: &str = "the script that it runs cannot be seen";

pub struct Inner {
    /// The position among the wrapper's words of its program, or of the last word of its script.
    pub at: usize,
    pub body: Body,
    /// The wrapper's words that set variables for it.
    pub assignments: Range<usize>,
    /// Whether it runs in a directory that is not known.
    pub elsewhere: bool,
    pub found: Option<Rc<Found>>,
}

pub enum Body {
    Words(Vec<Word>),
    Script(Vec<u8>, Dialect),
}

impl Inner {
    pub fn new(at: usize, body: Body) -> Self {
        Self {
            at,
            body,
            assignments: 0..0,
            elsewhere: false,
            found: None,
        }
    }
}

/// Makes a word unknown from the first `marker` in it, which `xargs` or `find` replaces.
pub fn replace_marker(word: &Word, marker: &[u8], mark: u8) -> Word {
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
    /// The commands that a wrapper starts, or why they cannot be told.
    pub fn wrapped_commands(
        &mut self,
        command: &mut Command,
        invocation: &Invocation,
        dirs: &Dirs,
        scope: &Scope,
    ) -> Result<Vec<Inner>, &'static str> {
        let program = &*invocation.program;
        match program.syntax {
            _ if scope.layers.len() >= limits::WRAPPERS => Err("it has too many wrappers"),
            Syntax::Find => super::find::inner_commands(program, command),
            Syntax::Shell => {
                let dialect = Dialect::of(program.name());
                self.shell(command, dialect, dirs).map(Vec::from_iter)
            }
            _ => inner_command(invocation, &command.words).map(Vec::from_iter),
        }
    }

    pub fn wrap(
        &mut self,
        wrapper: Wrapper,
        has_own_effect: bool,
        command: Box<Command>,
        inners: Vec<Inner>,
        dirs: &Dirs,
        scope: &Scope,
    ) {
        let index = self.facts.len();
        let started: Vec<_> = inners
            .into_iter()
            .map(|inner| (self.inner_scope(&command, &inner, scope), inner))
            .collect();
        let inert = command.sets_only_inert_variables();
        let is_free = wrapper == Wrapper::Transparent && !has_own_effect;
        self.record(command, Need::unless(is_free));
        let mut judged = false;
        for (scope, inner) in started {
            let first = self.facts.len();
            self.start(inner, dirs, &scope);
            judged |= inert || self.facts.has_command_needing_rule(first);
        }
        // `BASH_ENV=x bash -c ''` has no inner command to judge, so the wrapper needs the rule.
        if !judged {
            self.facts.require_rule(index);
        }
        // `find` is read-only only if every command that it starts is.
        let mut started = (index + 1..self.facts.len()).filter_map(|at| self.facts.command(at));
        let only_reads = started.all(|inner| {
            inner.is_confined() && self.facts.does_at_most(inner, crate::Effect::Reads)
        });
        if let Some(command) = self.facts.command_mut(index) {
            command.analysis.is_understood &= only_reads;
        }
    }

    pub fn start(&mut self, inner: Inner, dirs: &Dirs, scope: &Scope) {
        let dirs = if inner.elsewhere {
            Dirs::one(ANYWHERE.to_vec())
        } else {
            dirs.clone()
        };
        match inner.body {
            Body::Words(words) => drop(self.run(Vec::new(), words, &dirs, scope)),
            Body::Script(script, _) => self.script(&script, &dirs, scope),
        }
    }

    pub fn inner_scope(&self, command: &Command, inner: &Inner, outer: &Scope) -> Scope {
        let mut scope = Scope {
            assignments: command.assignments.clone(),
            wrapped: true,
            ..outer.clone()
        };
        let mut kinds = command
            .invocation
            .iter()
            .flat_map(|it| it.form().operand_kinds());
        scope.words_from_input = kinds.any(|kind| kind == Kind::XargsCommand)
            && command.words.iter().all(Word::is_literal);
        scope.found = inner.found.clone().or(scope.found);
        for word in command
            .words
            .get(inner.assignments.clone())
            .unwrap_or_default()
        {
            let inert = is_inert(self.facts.context, &word.text);
            scope.assignments.push(Rc::new(Assignment {
                word: word.clone(),
                inert,
            }));
        }
        scope.environment_changed |= listed("sudo doas", base_name(command.program()))
            || scope
                .assignments
                .iter()
                .any(|assignment| listed("HOME CDPATH", assignment.name()));
        scope.layers.push(Layer {
            command: self.facts.len(),
            at: 0,
            in_script: false,
        });
        for layer in scope.layers.iter_mut().filter(|layer| !layer.in_script) {
            layer.at += inner.at;
            layer.in_script = matches!(inner.body, Body::Script(..));
        }
        if let Body::Script(_, dialect) = inner.body {
            scope = Scope {
                dialect,
                repeats: false,
                in_subshell: false,
                wrapped: false,
                bindings: Vec::new(),
                ..scope
            };
        }
        scope
    }

    /// Whether a shell, or `source`, runs a file and not its input.
    pub fn runs_script_file(&mut self, command: &Command, dirs: &Dirs) -> bool {
        let script = command
            .arguments()
            .iter()
            .find(|word| !word.text.starts_with(b"-") || is_stdin_flag(word));
        self.is_script_file(script, dirs)
    }

    fn is_script_file(&mut self, word: Option<&Word>, dirs: &Dirs) -> bool {
        let Some(word) = word.filter(|it| it.is_literal() && !it.text.starts_with(b"-")) else {
            return false;
        };
        let is_file = |path: &[u8]| path != ANYWHERE && !is_device(path);
        let mut dirs = dirs.paths().iter();
        dirs.all(|dir| {
            self.facts
                .locate(dir, written_path(word))
                .paths()
                .all(is_file)
        })
    }

    /// The script of `sh -c`, or nothing for a script file, which is opaque.
    fn shell(
        &mut self,
        command: &Command,
        dialect: Dialect,
        dirs: &Dirs,
    ) -> Result<Option<Inner>, &'static str> {
        let is_option =
            |word: &&Word| matches!(word.text.first(), Some(b'-' | b'+')) && word.text != b"--";
        let options: Vec<&Word> = command.arguments().iter().take_while(is_option).collect();
        let only = |letters: &[u8]| {
            options.iter().all(|word| match word.text.as_slice() {
                [b'-', all @ ..] => !all.is_empty() && all.iter().all(|it| letters.contains(it)),
                _ => false,
            })
        };
        let mut at = options.len() + 1;
        at += usize::from(command.words.get(at).is_some_and(|word| word.text == b"--"));
        let operand = command.words.get(at);
        if only(b"leuxnv") {
            return self
                .is_script_file(operand, dirs)
                .then_some(None)
                .ok_or(UNKNOWN_SCRIPT);
        }
        if !only(b"leuxc") {
            return Err(UNKNOWN_OPTION);
        }
        script(operand, at, dialect).map(Some)
    }
}

fn is_stdin_flag(word: &Word) -> bool {
    word.text.strip_prefix(b"-").is_some_and(|letters| {
        !letters.starts_with(b"-") && (letters.is_empty() || letters.contains(&b's'))
    })
}

pub fn asks_for_help(command: &Command) -> bool {
    matches!(command.arguments(), [only] if listed("--help --version", &only.text))
}

pub fn script(word: Option<&Word>, at: usize, dialect: Dialect) -> Result<Inner, &'static str> {
    let word = word
        .filter(|word| word.is_literal() && !word.text.contains(&HOME))
        .ok_or(UNKNOWN_SCRIPT)?;
    Ok(Inner::new(at, Body::Script(word.text.clone(), dialect)))
}

/// The command after a wrapper's options, or nothing if it starts none.
fn inner_command(invocation: &Invocation, words: &[Word]) -> Result<Option<Inner>, &'static str> {
    let program = &*invocation.program;
    let form = invocation.form();
    if invocation.options.iter().any(|given| !given.understood) {
        return Err(UNKNOWN_OPTION);
    }
    let readings = invocation.readings(words);
    let [reading] = *readings.as_slice() else {
        return Err(UNKNOWN_WORD);
    };
    let starts = |kind: &Kind| *kind == Kind::Script || kind.takes_the_rest();
    let in_option = invocation.options.iter().find_map(|given| {
        Some((
            reading.value_kind(invocation, given).filter(starts)?,
            given.value?,
        ))
    });
    let (own, rest) = reading.split(invocation);
    let kinds = reading.first_kinds();
    let in_operand = own
        .iter()
        .zip(kinds)
        .find(|(_, kind)| **kind == Kind::Script);
    let (kind, first_assignment) = match (in_option, in_operand, rest) {
        (Some((kind, (at, 0))), None, None | Some((_, [])))
            if invocation.operands.len() == own.len() =>
        {
            (kind, at)
        }
        (Some(_), ..) => return Err(UNKNOWN_OPTION),
        (None, Some((operand, _)), _) => (Kind::Script, operand.at),
        (None, None, Some((kind, rest))) => {
            (kind, rest.first().map_or(words.len(), |first| first.at))
        }
        (None, None, None) => return Ok(None),
    };
    // The `time` keyword accepts only valid shell assignments.
    let is_keyword = program.name() == "time";
    let assigns = |word: &&Word| {
        if is_keyword {
            assigned_name(&word.text).is_some()
        } else {
            word.text.contains(&b'=')
        }
    };
    let assignments = tail(words, first_assignment)
        .iter()
        .take_while(|word| kind == Kind::EnvCommand && assigns(word));
    let at = first_assignment + assignments.count();
    if head(words, at).iter().any(|word| !word.is_literal()) {
        return Err(UNKNOWN_WORD);
    }
    let rest = tail(words, at);
    let takes_script = |spelling: &[u8]| {
        program
            .spelled(form, spelling)
            .is_some_and(|it| it.values == [Kind::Script])
    };
    let body = match (kind, rest.first().map(|word| word.text.as_slice())) {
        (Kind::XargsCommand, _) => xargs_command(invocation, words, rest),
        (_, None) if is_keyword && at > first_assignment => {
            return Err("`time` runs it in this shell");
        }
        (_, None) => return Ok(None),
        (Kind::Script, _) => return script(rest.first(), at, Dialect::Posix).map(Some),
        // `flock FILE -c SCRIPT`.
        (_, Some(option)) if takes_script(option) => {
            return script(rest.get(1), at + 1, Dialect::Posix).map(Some);
        }
        (_, Some([b'-', ..])) => return Err(UNKNOWN_OPTION),
        (Kind::JoinedScript, _) => return joined_script(rest, at).map(Some),
        (Kind::Command | Kind::EnvCommand, _) => rest.to_vec(),
        // A package, a task or a file of code is not the command that its name suggests.
        _ => return Ok(None),
    };
    Ok(Some(Inner {
        assignments: first_assignment..at,
        ..Inner::new(at, Body::Words(body))
    }))
}

/// The words from `at` on, which the program joins and gives to `sh`.
pub fn joined_script(words: &[Word], at: usize) -> Result<Inner, &'static str> {
    if words.iter().all(is_bare) && words.first().is_some_and(|word| !word.text.contains(&b'=')) {
        return Ok(Inner::new(at, Body::Words(words.to_vec())));
    }
    let joined = texts(words).collect::<Vec<_>>().join(&b' ');
    script(
        Some(&Word::literal(joined)),
        at + words.len() - 1,
        Dialect::Posix,
    )
}

/// Whether a shell would read the word back unchanged.
fn is_bare(word: &Word) -> bool {
    !word.text.is_empty() && word.text.iter().copied().all(needs_no_quotes)
}

pub fn words_from_input() -> Word {
    Word {
        text: vec![FIELDS],
        splits: true,
        source: Some("…".into()),
    }
}

fn xargs_command(invocation: &Invocation, all: &[Word], words: &[Word]) -> Vec<Word> {
    let given = |spellings: &'static str| {
        let id = |spelling: &str| {
            invocation
                .program
                .option_id(invocation.form(), spelling.as_bytes())
        };
        invocation.options.iter().rfind(move |given| {
            spellings
                .split(' ')
                .any(|spelling| id(spelling) == given.id)
        })
    };
    let marker = given("-I -i").map(|given| given.value_in(all).unwrap_or(b"{}"));
    let batches = given("-n -L -l").is_some();
    let replace = |word: &Word| match marker {
        // Unknown text may hold the marker, but stays unknown either way.
        Some(marker) if !has_unknown(marker) => replace_marker(word, marker, TEXT),
        _ => word.clone(),
    };
    let mut command: Vec<Word> = words.iter().map(replace).collect();
    if command.is_empty() {
        command.push(Word::literal(b"echo"));
    }
    // A batching option can cancel `-I`.
    if marker.is_none() || batches {
        command.push(words_from_input());
    }
    command
}

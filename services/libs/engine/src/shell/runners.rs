//! Programs such as `npx` and `docker exec`. Allow rules see them as written; deny and ask rules
//! also see what they start.

use super::{
    dirs::Dirs,
    parser::Dialect,
    walk::{Scope, Walker},
    wrappers::{Body, Inner, UNKNOWN_SCRIPT, joined_script, script},
};
use crate::{
    facts::{Command, Need, Word},
    limits,
    programs::{Given, Invocation, Kind, Syntax},
    text::{base_name, head, tail},
};

type Started = Vec<Result<Inner, &'static str>>;

impl Walker<'_, '_> {
    pub fn runner(
        &mut self,
        mut command: Box<Command>,
        invocation: Invocation,
        dirs: &Dirs,
        scope: &Scope,
    ) {
        let mut started = Started::new();
        if invocation.program.syntax == Syntax::Find {
            let inners = super::find::inner_commands(&invocation.program, &mut command);
            started.extend(inners.map_or_else(
                |why| vec![Err(why)],
                |inners| inners.into_iter().map(Ok).collect(),
            ));
        } else if command.analysis.effect > crate::Effect::Edits {
            add_with_guesses(&mut started, &invocation, &command.words);
        }
        if scope.layers.len() >= limits::WRAPPERS && !started.is_empty() {
            started = vec![Err("it has too many wrappers")];
        }
        command.invocation = Some(invocation);
        if started.is_empty() {
            return self.record(command, Need::Rule);
        }
        let index = self.facts.len();
        let text = command.text();
        let scoped = |inner: Inner| (self.inner_scope(&command, &inner, scope), inner);
        let started: Vec<_> = started.into_iter().map(|inner| inner.map(scoped)).collect();
        self.record(command, Need::Rule);
        let start = self.facts.checkpoint();
        let fed_unknown = self.shell_fed_unknown;
        for inner in started {
            match inner {
                Ok((scope, inner)) => self.start(inner, dirs, &scope),
                Err(why) => self.facts.anything(text.clone(), why),
            }
        }
        self.shell_fed_unknown = fed_unknown;
        self.facts.unlist(&start, index);
    }
}

/// An unlisted option may take a value, and the command then starts one word later. Both readings
/// count.
fn add_with_guesses(started: &mut Started, invocation: &Invocation, words: &[Word]) {
    let mut guess: Option<(Invocation, Vec<Word>)> = None;
    for _ in 0..=limits::RUNNER_GUESSES {
        let (invocation, words) = guess
            .as_ref()
            .map_or((invocation, words), |(it, words)| (it, words));
        let before = started.len();
        add(started, invocation, words);
        let value = invocation
            .operands
            .iter()
            .find(|operand| operand.may_be_value)
            .map(|operand| operand.at);
        let starts_something = || invocation.form().operand_kinds().any(Kind::takes_the_rest);
        let Some(at) = value.filter(|_| started.len() > before || starts_something()) else {
            return;
        };
        let shorter = [head(words, at - 1), tail(words, at + 1)].concat();
        guess = Some((
            Invocation::parse(invocation.program.clone(), &shorter),
            shorter,
        ));
    }
    started.push(Err("too many of its options are not understood"));
}

fn add(started: &mut Started, invocation: &Invocation, words: &[Word]) {
    let dialect = Dialect::of(invocation.program.name());
    for reading in invocation.readings(words) {
        for given in &invocation.options {
            let (Some(kind), Some((at, from))) =
                (reading.value_kind(invocation, given), given.value)
            else {
                continue;
            };
            if kind == Kind::Script || kind.takes_the_rest() {
                let mut rest = head(
                    tail(words, at),
                    if kind == Kind::Script { 1 } else { usize::MAX },
                )
                .to_vec();
                if let Some(first) = rest.first_mut().filter(|_| from > 0) {
                    first.text = tail(&first.text, from).to_vec();
                    first.source = None;
                }
                started.extend(inner(kind, at, &rest, dialect));
            }
        }
        let (own, rest) = reading.split(invocation);
        let kinds = reading.first_kinds();
        for (operand, _) in own
            .iter()
            .zip(kinds)
            .filter(|(_, kind)| **kind == Kind::Script)
        {
            started.extend(inner(
                Kind::Script,
                operand.at,
                tail(words, operand.at),
                dialect,
            ));
        }
        let is_entrypoint =
            |given: &&Given| reading.value_kind(invocation, given) == Some(Kind::Entrypoint);
        if let Some((at, from)) = invocation
            .options
            .iter()
            .rfind(is_entrypoint)
            .and_then(|given| given.value)
        {
            let program = words.get(at).map(|word| Word {
                text: tail(&word.text, from).to_vec(),
                ..word.clone()
            });
            let arguments = rest
                .and_then(|(_, rest)| rest.first())
                .map_or(&[][..], |first| tail(words, first.at));
            let words: Vec<Word> = program
                .into_iter()
                .chain(arguments.iter().cloned())
                .collect();
            started.extend(inner(Kind::Command, at, &words, dialect));
        }
        if let Some((kind, [first, ..])) = rest {
            started.extend(inner(kind, first.at, tail(words, first.at), dialect));
        }
    }
}

/// The command that starts with a word of this kind.
fn inner(
    kind: Kind,
    at: usize,
    words: &[Word],
    dialect: Dialect,
) -> Option<Result<Inner, &'static str>> {
    let dashes = usize::from(kind != Kind::Script && words.first()?.text == b"--");
    let assignments = tail(words, dashes)
        .iter()
        .take_while(|word| kind == Kind::EnvCommand && word.text.contains(&b'='));
    let skipped = dashes + assignments.count();
    let at = at + skipped;
    let words = tail(words, skipped);
    let first = words.first()?;
    let program = match kind {
        Kind::Script => return Some(script(Some(first), at, dialect).map_err(|_| UNKNOWN_SCRIPT)),
        Kind::JoinedScript => return Some(joined_script(words, at)),
        // An unknown script matters only to rules that name it, and path rules see the file anyway.
        Kind::Code if !first.is_literal() || first.text == b"-" => return None,
        Kind::Code if !first.text.contains(&b'/') => [b"./", first.text.as_slice()].concat(),
        Kind::PackageCommand
            if first.is_literal() && !matches!(first.text.first(), Some(b'.' | b'/')) =>
        {
            let name = base_name(&first.text);
            name.split(|byte| b"@=[".contains(byte))
                .next()
                .unwrap_or(name)
                .to_vec()
        }
        _ => first.text.clone(),
    };
    // `npm exec tool -- --flag` passes only the flag.
    let is_own_dashes =
        kind == Kind::PackageCommand && words.get(1).is_some_and(|word| word.text == b"--");
    let arguments = tail(words, 1 + usize::from(is_own_dashes)).iter().cloned();
    let words = [Word {
        text: program,
        ..first.clone()
    }]
    .into_iter()
    .chain(arguments);
    let more = (kind == Kind::XargsCommand).then(super::wrappers::words_from_input);
    Some(Ok(Inner::new(at, Body::Words(words.chain(more).collect()))))
}

//! The rules that a person would write to stop prompts of the same kind. None lets through a form
//! that destroys, publishes or runs code of the caller's choice.

use super::{narrow::path_specifier, parse_suggestion, scoped};
use crate::{
    Rule, ToolKind,
    facts::{Command, Facts, File, Subject, Word},
    judge::Judge,
    path::{ANYWHERE, Anchors, below, segments},
    programs::{Effect, Invocation, Kind, OptionSpec},
    rule::is_interpreter,
    text::{
        assigned_name, base_name, has_extension, head, into_shown, known_prefix, listed,
        push_quoted, tail,
    },
};

/// Words in the name of a task or a script that suggest more than building and testing.
const RISKY_WORDS: &str = "deploy publish release push upload ship promote rollback clean clear \
    prune purge reset drop destroy delete remove rm rimraf del trash wipe nuke kill stop down \
    migrate seed exec eval shell sh run x prod production";
/// Subcommands of a program outside the table after which any arguments are likely harmless.
const HARMLESS_WORDS: &str = "build check compile diff doctor fmt format generate info lint list \
    log logs ls ready search show status test typecheck validate verify version view";

/// `None` if the fact should keep its exact rule.
pub fn rules(judge: &Judge, index: usize) -> Option<Vec<Rule>> {
    let facts = judge.scene.facts;
    let fact = facts.list.get(index).filter(|fact| fact.owner.is_none())?;
    let texts = match &fact.subject {
        Subject::Command(command) => read_only(judge, command)
            .or_else(|| Some(vec![scoped("Bash", &open_prefix(facts, command)?)]))?,
        Subject::File(file) => vec![for_file(&facts.anchors, file)?],
        _ => return None,
    };
    let rules: Vec<Rule> = texts
        .iter()
        .map(|text| parse_suggestion(text))
        .collect::<Option<_>>()?;
    // Auto mode withholds a broad rule, so there the call would still ask.
    let is_withheld = |rule: &Rule| {
        facts.context.mode == crate::Mode::Auto && rule.is_broad_with(&facts.context.programs)
    };
    (!rules.iter().any(is_withheld) && judge.would_accept(&rules, index)).then_some(rules)
}

fn read_only(judge: &Judge, command: &Command) -> Option<Vec<String>> {
    let facts = judge.scene.facts;
    let invocation = command
        .invocation
        .as_ref()
        .filter(|_| facts.does_at_most(command, Effect::ReadsElsewhere))?;
    // A request can send data to any URL, so it gets no wider rule.
    if invocation
        .form()
        .operand_kinds()
        .any(|kind| kind == Kind::Url)
    {
        return None;
    }
    let program = command.program();
    let mut words = vec![program];
    if is_interpreter(program)
        || invocation
            .program
            .root
            .operand_kinds()
            .any(Kind::takes_the_rest)
    {
        words.push(
            &command
                .words
                .get(invocation.subcommands.first().filter(|(at, _)| *at == 1)?.0)?
                .text,
        );
    }
    let mut rules = vec![scoped("ReadOnly", &with_wildcard(words))];
    for path in command
        .analysis
        .outside
        .iter()
        .filter(|path| !judge.allows_reading(path, &[]))
    {
        rules.push(outside_rule(
            &facts.anchors,
            "Read",
            path,
            !has_extension(path),
        )?);
    }
    rules.dedup();
    Some(rules)
}

fn with_wildcard<'w>(words: impl IntoIterator<Item = &'w [u8]>) -> String {
    let mut pattern = Vec::with_capacity(32);
    for word in words {
        push_quoted(&mut pattern, word);
        pattern.push(b' ');
    }
    pattern.push(b'*');
    into_shown(pattern)
}

/// The command's first words and a wildcard, if any arguments may follow those.
fn open_prefix(facts: &Facts, command: &Command) -> Option<String> {
    let length = prefix_length(facts, command, &command.words)?;
    let ignored_words = &command.analysis.ignored_words;
    let kept = head(&command.words, length)
        .iter()
        .enumerate()
        .filter(|(at, _)| !ignored_words.contains(at));
    let assignments = command
        .assignments
        .iter()
        .filter(|assignment| !assignment.inert)
        .map(|it| &it.word);
    let mut pattern = Vec::new();
    for word in assignments {
        let name = assigned_name(&word.text)
            .filter(|_| word.is_literal())?
            .len()
            + 1;
        pattern.extend_from_slice(head(&word.text, name));
        push_quoted(&mut pattern, tail(&word.text, name));
        pattern.push(b' ');
    }
    let is_literal = head(&command.words, length).iter().all(Word::is_literal);
    is_literal
        .then(|| into_shown(pattern) + &with_wildcard(kept.map(|(_, word)| word.text.as_slice())))
}

/// How many leading words identify the command.
fn prefix_length(facts: &Facts, command: &Command, words: &[Word]) -> Option<usize> {
    let Some(invocation) = &command.invocation else {
        return unknown_prefix_length(facts, words);
    };
    let readings = invocation.readings(words);
    let [reading] = *readings.as_slice() else {
        return None;
    };
    let (own, rest) = reading.split(invocation);
    let in_option = invocation.options.iter().find_map(|given| {
        Some((
            reading
                .value_kind(invocation, given)
                .filter(|kind| kind.takes_the_rest())?,
            given.value?.0,
        ))
    });
    let is_understood_before = |at: usize| {
        let mut options = invocation.options.iter().filter(|given| given.at < at);
        options.all(|given| {
            given.understood
                && invocation.spec(given).is_some_and(|it| {
                    !is_dangerous(it, Effect::Changes)
                        || given.value.is_some_and(|(value, _)| value == at)
                })
        })
    };
    if let Some((kind, at)) =
        in_option.or_else(|| rest.and_then(|(kind, rest)| Some((kind, rest.first()?.at))))
    {
        // A command in a container or on another machine gets no wider rule.
        let is_local = own.is_empty() || kind == Kind::TaskCommand || invocation.dashes == Some(0);
        let inner = facts.command(command.started.clone().next()?)?;
        let length = match (kind, &inner.invocation) {
            (Kind::Code | Kind::TaskCommand | Kind::PackageCommand, None)
                if !is_interpreter(inner.program()) =>
            {
                // A bare word after it may be a subcommand, as in `manage.py flush`.
                let is_bare = |word: &Word| {
                    word.text
                        .iter()
                        .all(|byte| byte.is_ascii_lowercase() || b"-:_".contains(byte))
                };
                let has_subcommand = words
                    .get(at + 1)
                    .is_some_and(|word| is_bare(word) && !word.text.starts_with(b"-"));
                let is_task = kind != Kind::PackageCommand
                    && !has_subcommand
                    && !is_risky(&words.get(at)?.text);
                if is_task {
                    1
                } else {
                    unknown_prefix_length(facts, &inner.words)?
                }
            }
            (Kind::Script | Kind::JoinedScript, _) => return None,
            _ => prefix_length(facts, inner, &inner.words)?,
        };
        return (is_local && is_understood_before(at)).then_some(at + length);
    }
    // A wildcard would let a read-only command read any file, so it gets `ReadOnly(…)` or nothing.
    if !(Effect::Edits..=Effect::Builds).contains(&command.analysis.effect)
        || !takes_any_arguments(invocation)
    {
        return None;
    }
    let kinds = reading.first_kinds();
    let length = match (kinds.first(), own.first()) {
        (Some(Kind::Task), Some(task)) => {
            (!is_risky(&words.get(task.at)?.text)).then_some(task.at + 1)?
        }
        (Some(Kind::Task), None) => return None,
        _ => invocation.after_subcommands(),
    };
    (is_understood_before(length) && (length > 1 || !is_interpreter(command.program())))
        .then_some(length)
}

/// A program outside the table gets a wildcard only after a harmless word, as in `tool status *`,
/// or as a script.
fn unknown_prefix_length(facts: &Facts, words: &[Word]) -> Option<usize> {
    let (program, arguments) = words.split_first()?;
    if is_interpreter(&program.text) || is_risky(base_name(&program.text)) {
        return None;
    }
    let first = arguments.first()?;
    // It may be a launcher, as in `launcher git commit`.
    if let Some(known) = facts
        .context
        .programs
        .find(&first.text)
        .filter(|it| !it.root.commands.is_empty())
    {
        let invocation = Invocation::parse(known, arguments);
        let task = invocation
            .operands
            .first()
            .and_then(|operand| Some((operand.at, &arguments.get(operand.at)?.text)));
        let takes = |kind| {
            invocation
                .form()
                .operands
                .as_ref()
                .is_some_and(|operands| operands.first.first() == Some(&kind))
        };
        if takes(Kind::Task) || takes(Kind::TaskCommand) {
            let is_plain = |task: &[u8]| {
                !is_risky(task)
                    && !is_interpreter(task)
                    && facts
                        .context
                        .programs
                        .find(task)
                        .is_none_or(|it| it.root.effect <= Effect::Builds)
            };
            return task
                .filter(|(at, task)| *at == invocation.after_subcommands() && is_plain(task))
                .map(|(at, _)| at + 2);
        }
        let is_direct = invocation.after_subcommands() == invocation.subcommands.len() + 1;
        return (is_direct && takes_any_arguments(&invocation))
            .then_some(invocation.after_subcommands() + 1);
    }
    let launches = arguments.get(1).is_some_and(|word| {
        is_interpreter(&word.text) || facts.context.programs.find(&word.text).is_some()
    });
    (listed(HARMLESS_WORDS, &first.text) && !launches).then_some(2)
}

fn is_risky(name: &[u8]) -> bool {
    let name = base_name(name).to_ascii_lowercase();
    let stem = if has_extension(&name) {
        head(&name, memchr::memrchr(b'.', &name).unwrap_or(0))
    } else {
        &name
    };
    stem.split(|byte| !byte.is_ascii_alphanumeric())
        .any(|word| listed(RISKY_WORDS, word))
}

/// Whether no further option or operand can make the form destroy, publish, print a credential or
/// run chosen code.
pub fn takes_any_arguments(invocation: &Invocation) -> bool {
    let program = &*invocation.program;
    let form = invocation.form();
    let is_mild = |effect: Effect| effect <= Effect::Builds;
    let operands = form
        .operands
        .iter()
        .chain(form.variants.iter().flat_map(|variant| &variant.operands));
    // A build can already write any project file, so output operands add no risk.
    let is_plain = |kind: Kind| {
        !kind.may_run_code()
            && kind != Kind::Url
            && (!kind.writes() || form.effect == Effect::Builds)
    };
    let lists_tasks = form.repeated_kind() == Some(Kind::Task);
    let mut options = program
        .spellings(form)
        .filter_map(|(_, id)| program.option(*id));
    is_mild(form.effect)
        && !lists_tasks
        && form.variants.iter().filter_map(|variant| variant.effect).all(is_mild)
        && operands.flat_map(|operands| operands.kinds()).all(is_plain)
        && !options.any(|option| is_dangerous(option, form.effect))
        // A subcommand that is not listed may do anything.
        && form.commands.is_empty()
}

/// A build's options that run code are safe here, since a wildcard never covers them.
fn is_dangerous(option: &OptionSpec, effect: Effect) -> bool {
    if option.runs_code() {
        effect != Effect::Builds
    } else {
        option.effect.is_some_and(|it| it > Effect::Builds)
    }
}

fn for_file(anchors: &Anchors, file: &File) -> Option<String> {
    let tool = if file.access.writes() { "Edit" } else { "Read" };
    let Some(rest) = below(&file.path, &anchors.cwd) else {
        let is_folder =
            matches!(file.access, ToolKind::Search | ToolKind::List) && !file.is_no_folder();
        return outside_rule(anchors, tool, &file.path, is_folder)
            .filter(|_| !file.access.writes());
    };
    let mut names = segments(rest);
    let top = names
        .next()
        .filter(|top| names.next().is_some() && !top.starts_with(b"."))?;
    Some(folder_rule(
        anchors,
        tool,
        &crate::path::join(&anchors.cwd, top),
    ))
}

/// A rule for the path's folder. Near the root or home, or in hidden folders, for the path alone.
fn outside_rule(anchors: &Anchors, tool: &str, path: &[u8], is_folder: bool) -> Option<String> {
    let known = known_prefix(path);
    let is_whole = is_folder && known.len() == path.len();
    let folder = if is_whole {
        path
    } else {
        head(known, memchr::memrchr(b'/', known)?)
    };
    let way = below(folder, &anchors.home).unwrap_or(folder);
    let is_above_home = below(&anchors.home, folder).is_some();
    let is_ordinary = !is_above_home
        && segments(way).count() >= 2
        && !segments(way).any(|name| name.starts_with(b"."));
    let is_system = segments(folder)
        .next()
        .is_some_and(|top| listed("etc proc dev sys run", top));
    match is_ordinary && !is_system {
        true => Some(folder_rule(anchors, tool, folder)),
        false => (path != ANYWHERE && known == path && path != b"/")
            .then(|| scoped(tool, &path_specifier(anchors, path))),
    }
}

fn folder_rule(anchors: &Anchors, tool: &str, folder: &[u8]) -> String {
    scoped(tool, &(path_specifier(anchors, folder) + "/**"))
}

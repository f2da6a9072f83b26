//! Sensitive actions that no general rule covers. Outside yolo mode, a rule must name each one.

use crate::{
    Effect, Mode,
    facts::{Command, Extent, Fact, Facts, File, Purpose, Subject},
    host::Address,
    path::{
        ANYWHERE, CREDENTIAL_FOLDERS, PathPattern, Protected, Reach, below, join, normalise,
        protections, segments,
    },
    rule::{CallView, escape_glob},
    text::{STAR, base_name, contains, is_arbitrary, listed, lowercase, show},
    wildcard::may_be,
};

const TOKEN_VARIABLE: &str = "SKILLGATE_TOKEN";
/// Shell expressions for the home or the workspace, without quotes and braces.
const ROOT_VALUES: [&str; 7] = [
    "$HOME",
    "$PWD",
    "$CLAUDE_PROJECT_DIR",
    "$(pwd)",
    "`pwd`",
    "$(git rev-parse --show-toplevel)",
    "`git rev-parse --show-toplevel`",
];

#[derive(Clone, Copy, PartialEq)]
pub enum GuardKind {
    ProtectedPath,
    /// A protected path that holds Skillgate's rules, hooks or state.
    OwnFile,
    /// Of the workspace, the home or a folder above either.
    Removal,
    Rights,
    Gateway,
    Credentials,
}

impl GuardKind {
    /// Whether it is a way around Skillgate itself, of which an agent's own safeguards know nothing.
    pub fn is_about_rights(self) -> bool {
        !matches!(self, Self::ProtectedPath | Self::Removal)
    }
}

pub struct Guard {
    pub kind: GuardKind,
    /// What a rule must name. With no names, only a rule without wildcards qualifies.
    pub spelled: Protected,
}

impl Guard {
    fn by_names(kind: GuardKind, names: impl IntoIterator<Item = Vec<u8>>) -> Self {
        Self {
            kind,
            spelled: Protected {
                depth: usize::MAX,
                names: names.into_iter().collect(),
                is_own: false,
            },
        }
    }
}

pub fn guards(scene: &CallView, fact: &Fact) -> Vec<Guard> {
    let facts = scene.facts;
    match &fact.subject {
        _ if facts.context.applies(Mode::Yolo) => Vec::new(),
        Subject::File(file) if !file.access.writes() => Vec::from_iter(credentials(facts, file)),
        // An unknown tool's path field is only assumed to be a write, so it is not guarded.
        Subject::File(_) if scene.tool.kind.is_none() && !scene.tool.writes_by_name() => Vec::new(),
        Subject::File(file) if removes_root(facts, file) => {
            vec![Guard::by_names(GuardKind::Removal, [])]
        }
        Subject::File(file) => protected(facts, file)
            .into_iter()
            .map(|spelled| Guard {
                kind: if spelled.is_own {
                    GuardKind::OwnFile
                } else {
                    GuardKind::ProtectedPath
                },
                spelled,
            })
            .collect(),
        Subject::Command(command)
            if facts.context.agent_applies_mode && removes_ignored_files(command) =>
        {
            vec![Guard::by_names(GuardKind::Rights, [])]
        }
        Subject::Command(command) => Vec::from_iter(rights(command).or_else(|| token(command))),
        Subject::Url(address) => Vec::from_iter(gateway(facts, address)),
        _ => Vec::new(),
    }
}

/// What protects a path whose place is not known, so that only its names can spell it.
fn by_name(facts: &Facts, path: &[u8]) -> impl Iterator<Item = Protected> + use<> {
    let found = protections(facts.context, path, Reach::default());
    found.into_iter().map(|found| Protected {
        depth: usize::MAX,
        ..found
    })
}

fn protected(facts: &Facts, file: &File) -> Vec<Protected> {
    if let Some(word) = &file.word {
        // `"$dir/.git/hooks/x"` is protected wherever it is.
        let known = Vec::from_iter(
            word.text
                .iter()
                .map(|&byte| if is_arbitrary(byte) { b'/' } else { byte }),
        );
        return by_name(facts, &known).collect();
    }
    if file.path == ANYWHERE || facts.is_agents_own(&file.path, true) {
        return Vec::new();
    }
    let whole_folder = !file.is_no_folder()
        && (matches!(file.extent, Extent::UnknownNewFiles)
            || file.sweep().is_some_and(|sweep| !sweep.is_partial));
    let is_parent =
        |root: &&[u8]| below(&file.path, root).is_some_and(|rest| segments(rest).count() == 1);
    let roots = [&*facts.anchors.workspace, &*facts.anchors.cwd];
    let project_root = roots
        .into_iter()
        .find(is_parent)
        .map(|root| segments(root).count());
    let mut found = protections(
        facts.context,
        &file.path,
        Reach {
            whole_folder,
            project_root,
        },
    );
    // `find . -name package.json -delete` names the file as surely as a path would.
    for filter in file.sweep().iter().flat_map(|sweep| &sweep.filter.names) {
        if let crate::NameFilter::Only(name) = filter {
            found.extend(by_name(facts, name.as_bytes()));
        }
    }
    found
}

fn removes_root(facts: &Facts, file: &File) -> bool {
    if !file
        .sweep()
        .is_some_and(|sweep| sweep.purpose == Purpose::Removes && !sweep.is_partial)
    {
        return false;
    }
    if let Some(source) = file.word.as_ref().and_then(|word| word.source.as_deref()) {
        let bare: String = source
            .chars()
            .filter(|character| !"\"{}".contains(*character))
            .collect();
        // `${HOME:?}` and `${HOME:-x}` are the home too.
        let value = bare
            .split([':', '?'])
            .next()
            .filter(|_| !bare.trim_end_matches(['/', '*', '.']).contains('/'));
        return value
            .is_some_and(|value| ROOT_VALUES.contains(&value.trim_end_matches(['/', '*', '.'])));
    }
    // `dir/*` empties the folder.
    let path = file.path.strip_suffix(&[b'/', STAR]).unwrap_or(&file.path);
    let is_above = |root: &[u8]| {
        let mut names = segments(root);
        segments(path).all(|given| names.next().is_some_and(|name| may_be(name, given)))
    };
    path != ANYWHERE && (is_above(&facts.anchors.workspace) || is_above(&facts.anchors.home))
}

fn credentials(facts: &Facts, file: &File) -> Option<Guard> {
    let prints_folder = !file.is_no_folder()
        && file
            .sweep()
            .is_some_and(|sweep| matches!(sweep.purpose, Purpose::Prints | Purpose::Copies));
    let reaches = |root: &[u8]| {
        let is_skipped = || {
            let pattern =
                PathPattern::parse(&format!("/{}", escape_glob(&show(root))), &mut Vec::new());
            let mut is_reached = pattern.is_err();
            for (pattern, sweep) in pattern.iter().zip(file.sweep()) {
                pattern.visit_remainders(&facts.anchors, &file.path, false, &mut |rest| {
                    is_reached |= !sweep.filter.clears(&rest)
                });
            }
            !is_reached
        };
        let mut names = segments(&file.path);
        segments(root).all(|name| names.next().is_some_and(|given| may_be(name, given)))
            || (prints_folder && below(root, &file.path).is_some() && !is_skipped())
    };
    if matches!(file.extent, Extent::Listing)
        || file.access == crate::ToolKind::List
        || file.path == ANYWHERE
    {
        return None;
    }
    let home = &*facts.anchors.home;
    let is_near_home = below(&file.path, home).map_or(prints_folder, |rest| {
        rest.len() < 2 || rest.starts_with(b"/.")
    });
    let in_home = CREDENTIAL_FOLDERS
        .iter()
        .filter(|_| is_near_home)
        .map(|folder| join(home, folder.as_bytes()));
    let configured = facts
        .context
        .credential_paths
        .iter()
        .map(|path| normalise(path.as_bytes()).into_owned());
    let root = in_home.chain(configured).find(|root| reaches(root))?;
    Some(Guard {
        kind: GuardKind::Credentials,
        spelled: Protected::at(&root),
    })
}

fn rights(command: &Command) -> Option<Guard> {
    let invocation = command
        .invocation
        .as_ref()
        .filter(|_| command.analysis.effect == Effect::ChangesRights)?;
    let subcommands = invocation
        .subcommands
        .iter()
        .filter_map(|(at, _)| command.words.get(*at));
    // If the form has further subcommands, only a rule without wildcards is specific enough.
    let is_last = invocation.form().commands.is_empty();
    Some(Guard::by_names(
        GuardKind::Rights,
        subcommands
            .filter(|_| is_last)
            .map(|word| lowercase(&word.text)),
    ))
}

/// The settings file that holds the hooks is one that git ignores.
fn removes_ignored_files(command: &Command) -> bool {
    let Some(invocation) = &command.invocation else {
        return false;
    };
    let word = |at: usize| command.words.get(at).map(|word| word.text.as_slice());
    let flags = match invocation.subcommands.first().and_then(|(at, _)| word(*at)) {
        Some(b"clean") => "x X",
        Some(b"stash") => "a all",
        _ => return false,
    };
    let mut options = invocation.options.iter();
    word(0).map(base_name) == Some(b"git")
        && command.analysis.effect != Effect::Reads
        && options.any(|given| listed(flags, given.name_in(&command.words)))
        && invocation
            .operands
            .iter()
            .all(|it| word(it.at) == Some(b"."))
}

fn token(command: &Command) -> Option<Guard> {
    let prints = command.analysis.effect == Effect::PrintsCredential;
    let names_it = command.all_words().any(|word| match &word.source {
        Some(source) => source.contains(TOKEN_VARIABLE),
        None => prints && contains(&word.text, TOKEN_VARIABLE.as_bytes()),
    });
    names_it.then(|| {
        Guard::by_names(
            GuardKind::Credentials,
            [lowercase(TOKEN_VARIABLE.as_bytes())],
        )
    })
}

fn gateway(facts: &Facts, address: &Address) -> Option<Guard> {
    let host = address.host.as_deref()?;
    let is_it = |url: &String| {
        let gateway = Address::new(url);
        gateway.port == address.port
            && (gateway.host == address.host || (gateway.is_loopback() && address.is_loopback()))
    };
    let name = if address.is_loopback() {
        address.port?.to_string()
    } else {
        host.to_owned()
    };
    facts
        .context
        .gateways
        .iter()
        .any(is_it)
        .then(|| Guard::by_names(GuardKind::Gateway, [name.into_bytes()]))
}

//! What a call would do, found without looking at any rule.

mod command;
mod file;
mod lookups;

use std::{collections::BTreeMap, ops::Range};

pub use command::{Analysis, Assignment, Command, Layer, Word, text_at, texts};
pub use file::{Extent, File, Place, Purpose, Traversal};

use crate::{
    Call, Context, Disk, Effect, FileFacts, FileKind, ToolKind,
    host::Address,
    limits,
    path::{ANYWHERE, Anchors, is_agents_own, is_in_any, join, marked_home, normalise},
    text::{has_unknown, head, is_glob, is_mark, known_prefix, show, tail},
};
use lookups::Lookups;

/// Past this many undetermined facts, one is kept only if its `Kinds` are new.
const MAX_UNDETERMINED_FACTS: usize = 32;

/// A fact's place in a list that doubles as it grows, and its ruling.
const FACT_BYTES: usize = 4 * size_of::<Fact>();

pub struct Fact {
    pub subject: Subject,
    pub need: Need,
    /// For an unlisted fact, the command that an allow rule would see in its place.
    pub owner: Option<usize>,
}

pub enum Subject {
    /// The tool itself, with nothing for a specifier to match.
    Tool,
    /// An agent or a skill.
    Name(String),
    Command(Box<Command>),
    File(File),
    Url(Address),
    Undetermined {
        text: String,
        why: &'static str,
        reach: Kinds,
    },
}

/// What it takes to allow a fact. Deny and ask rules apply to all.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Rule,
    Nothing,
    /// Needs no rule, and is listed in the verdict only if a deny or ask rule matches.
    Unlisted,
}

impl Need {
    pub fn unless(is_free: bool) -> Self {
        if is_free { Self::Nothing } else { Self::Rule }
    }
}

/// The kinds of action that something undetermined might turn out to be.
#[derive(Clone, Copy, PartialEq)]
pub struct Kinds(pub &'static [ToolKind]);

impl Kinds {
    pub const NONE: Self = Self(&[]);
    pub const WRITE: Self = Self(&[ToolKind::Write]);
    pub const FILES: Self = Self(&[ToolKind::Read, ToolKind::Write]);
    pub const ANY: Self = Self(&[
        ToolKind::Shell,
        ToolKind::Read,
        ToolKind::Write,
        ToolKind::Fetch,
    ]);

    pub fn of(access: ToolKind) -> Self {
        if access.writes() {
            Self::WRITE
        } else {
            Self(&[ToolKind::Read])
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    In,
    Out,
}

/// A redirect as written, for rules that spell one.
pub struct Redirection {
    pub direction: Direction,
    pub target: Vec<u8>,
    /// The facts of the commands that it applies to.
    pub commands: Range<usize>,
}

pub struct Checkpoint {
    facts: usize,
    redirections: usize,
    doubts: usize,
    reads_outside: bool,
}

pub struct Facts<'a> {
    pub context: &'a Context,
    pub anchors: Anchors<'a>,
    pub list: Vec<Fact>,
    pub redirections: Vec<Redirection>,
    /// Each command line in the call, with the facts that came from it.
    pub lines: Vec<(&'a str, Range<usize>)>,
    /// Whether a `<` reads from outside the workspace.
    pub reads_outside: bool,
    /// Whether the call writes in the workspace, and so may change what the disk has shown.
    pub writes_inside: bool,
    pub lookups: Lookups,
    pub disk: Option<&'a Disk>,
    /// Bytes that the analysis may still take.
    pub budget: usize,
    /// Whether a script was too large to parse to its end.
    pub has_cut_script: bool,
    resolved: Option<&'a BTreeMap<String, String>>,
    doubts: Vec<Kinds>,
    folders: usize,
}

impl<'a> Facts<'a> {
    pub fn new(context: &'a Context, call: &Call<'a>, budget: usize) -> Self {
        Self {
            context,
            anchors: Anchors::new(context, call.disk.map_or(&[], |disk| &disk.worktrees)),
            list: Vec::with_capacity(4),
            redirections: Vec::new(),
            lines: Vec::new(),
            reads_outside: false,
            writes_inside: false,
            lookups: Lookups::default(),
            disk: call.disk,
            budget,
            has_cut_script: false,
            resolved: call.resolved_paths.filter(|resolved| !resolved.is_empty()),
            doubts: Vec::new(),
            folders: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.list.len()
    }

    pub fn command(&self, index: usize) -> Option<&Command> {
        match &self.list.get(index)?.subject {
            Subject::Command(command) => Some(command),
            _ => None,
        }
    }

    pub fn command_mut(&mut self, index: usize) -> Option<&mut Command> {
        match &mut self.list.get_mut(index)?.subject {
            Subject::Command(command) => Some(command),
            _ => None,
        }
    }

    pub fn push(&mut self, subject: Subject, need: Need) {
        self.push_fact(Fact {
            subject,
            need,
            owner: None,
        });
    }

    /// Adds a fact that allow rules see only as the command at `owner`.
    pub fn push_owned(&mut self, subject: Subject, owner: usize) {
        self.push_fact(Fact {
            subject,
            need: Need::Unlisted,
            owner: Some(owner),
        });
    }

    fn push_fact(&mut self, mut fact: Fact) {
        let is_command = matches!(fact.subject, Subject::Command(_));
        self.spend(FACT_BYTES + usize::from(is_command) * size_of::<Command>());
        if let Subject::File(file) = &mut fact.subject {
            self.writes_inside |= file.access.writes() && self.anchors.is_inside(&file.path);
            let is_folder = matches!(file.extent, Extent::Contents(_) | Extent::UnknownNewFiles)
                && !file.is_no_folder();
            self.folders += usize::from(is_folder);
            if is_folder && self.folders > limits::FOLDERS {
                let unknown = File {
                    path: ANYWHERE.to_vec(),
                    extent: Extent::Itself,
                    word: None,
                    ..*file
                };
                file.extent = Extent::Itself;
                self.list.push(Fact {
                    subject: Subject::File(unknown),
                    need: Need::Unlisted,
                    owner: fact.owner,
                });
            }
        }
        self.list.push(fact);
    }

    /// Hides the facts since `start` from allow rules, which see only the command at `owner`.
    pub fn unlist(&mut self, start: &Checkpoint, owner: usize) {
        for fact in self.list.iter_mut().skip(start.facts) {
            fact.need = Need::Unlisted;
            fact.owner = Some(owner);
        }
        self.doubts.truncate(start.doubts);
        self.reads_outside = start.reads_outside;
    }

    /// Whether the command surely does no more than `effect`, wherever its files are.
    pub fn does_at_most(&self, command: &Command, effect: Effect) -> bool {
        let analysis = &command.analysis;
        analysis.effect <= effect
            && analysis.is_understood
            && !self.reads_outside
            && !(analysis.trusts_folder && self.writes_inside)
    }

    /// Why a file outside the workspace needs no rule under `allow_reads`, if it needs none.
    pub fn why_free(
        &self,
        path: &[u8],
        on_disk: Option<FileFacts>,
        writes: bool,
    ) -> Option<&'static str> {
        let is_new = |facts: FileFacts| {
            let made_in_session = facts
                .made_at
                .zip(self.context.started_at)
                .is_some_and(|(made, start)| made >= start);
            facts.temporary && (facts.kind == FileKind::Absent || made_in_session)
        };
        if !writes && is_in_any(path, &self.context.skill_directories) {
            Some("read-only")
        } else if self.is_agents_own(path, writes) {
            Some("one of the agent's own files")
        } else {
            (on_disk.is_some_and(is_new) && !self.anchors.is_inside(path))
                .then_some("a scratch file")
        }
    }

    pub fn is_inside(&self, place: &Place) -> bool {
        place.paths().all(|path| self.anchors.is_inside(path))
    }

    pub fn is_agents_own(&self, path: &[u8], writes: bool) -> bool {
        is_agents_own(
            &self.anchors,
            self.disk.and_then(|disk| disk.agent_session.as_deref()),
            path,
            writes,
        )
    }

    pub fn undetermined(&mut self, text: String, why: &'static str, reach: Kinds) {
        if self.doubts.len() < MAX_UNDETERMINED_FACTS || !self.doubts.contains(&reach) {
            self.doubts.push(reach);
            self.push(Subject::Undetermined { text, why, reach }, Need::Rule);
        }
    }

    /// Records something undetermined that might be any action.
    pub fn anything(&mut self, text: String, why: &'static str) {
        self.undetermined(text, why, Kinds::ANY);
    }

    pub fn is_determined(&self) -> bool {
        self.doubts.is_empty()
    }

    pub fn has_command_needing_rule(&self, from: usize) -> bool {
        tail(&self.list, from)
            .iter()
            .any(|fact| fact.need == Need::Rule && matches!(fact.subject, Subject::Command(_)))
    }

    pub fn require_rule(&mut self, index: usize) {
        if let Some(fact) = self.list.get_mut(index) {
            fact.need = Need::Rule;
        }
    }

    /// Takes from the budget, and says whether any is left.
    pub fn spend(&mut self, bytes: usize) -> bool {
        self.budget = self.budget.saturating_sub(bytes);
        self.budget > 0
    }

    pub fn is_exhausted(&self) -> bool {
        self.budget == 0
    }

    /// Whether a larger budget could have found more.
    pub fn is_partial(&self) -> bool {
        self.is_exhausted() || self.has_cut_script
    }

    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint {
            facts: self.list.len(),
            redirections: self.redirections.len(),
            doubts: self.doubts.len(),
            reads_outside: self.reads_outside,
        }
    }

    pub fn rewind(&mut self, to: &Checkpoint) {
        self.list.truncate(to.facts);
        self.redirections.truncate(to.redirections);
        self.doubts.truncate(to.doubts);
    }

    pub fn end_line(&mut self, line: &'a str, start: &Checkpoint) {
        self.lines.push((
            line.trim_matches([' ', '\t', '\n']),
            start.facts..self.list.len(),
        ));
    }

    /// The command line that a fact came from, unless the call is undetermined.
    pub fn line_of(&self, index: usize) -> Option<&'a str> {
        self.lines
            .iter()
            .find(|(_, facts)| self.is_determined() && facts.contains(&index))
            .map(|(line, _)| *line)
    }

    pub fn locate(&mut self, dir: &[u8], written: &[u8]) -> Place {
        let mut joined = join(dir, written);
        // Its copies, and a fact that may wait in another list before it is added.
        self.spend(4 * joined.len() + FACT_BYTES);
        let lexical = normalise(&joined).into_owned();
        // Of a glob, only the folder before the first wildcard can be resolved.
        let end = if has_unknown(&joined) {
            memchr::memrchr(b'/', known_prefix(&joined))
        } else {
            Some(joined.len())
        };
        let Some(end) = end else {
            return Place {
                written: lexical,
                real: None,
                on_disk: None,
            };
        };
        let shown = |disk: &Disk| *disk.files.get(str::from_utf8(&joined).ok()?)?;
        let on_disk = self.disk.and_then(shown);
        let mut real = self.real_path(&joined, end, written, &lexical);
        // The host expands the glob, and says if a link among the matches leads out or to a
        // protected path.
        if end < joined.len() && lexical.iter().all(|&byte| is_glob(byte) || !is_mark(byte)) {
            let glob = show(&lexical);
            let reached = self.resolved.and_then(|resolved| resolved.get(&glob));
            real = reached
                .map(|path| normalise(path.as_bytes()).into_owned())
                .or(real);
            if self.anchors.is_inside(&lexical) && !self.lookups.add(glob.into_bytes()) {
                real = Some(ANYWHERE.to_vec());
            }
        }
        joined.truncate(end);
        let can_be_asked =
            !joined.is_empty() && (joined.is_ascii() || str::from_utf8(&joined).is_ok());
        if can_be_asked && !self.lookups.add(joined) {
            real = Some(ANYWHERE.to_vec());
        }
        Place {
            real: real.filter(|real| *real != lexical),
            written: lexical,
            on_disk,
        }
    }

    /// The real path that the host reported. It resolved only the first `end` bytes of `joined`.
    fn real_path(
        &self,
        joined: &[u8],
        end: usize,
        written: &[u8],
        lexical: &[u8],
    ) -> Option<Vec<u8>> {
        let resolved = self.resolved?;
        let key = str::from_utf8(head(joined, end))
            .ok()
            .filter(|key| !key.is_empty());
        if let Some(real) = key.and_then(|key| resolved.get(key)) {
            return Some(
                normalise(&[&join(&self.anchors.cwd, real.as_bytes()), tail(joined, end)].concat())
                    .into_owned(),
            );
        }
        let home = marked_home(self.context);
        let with_tilde = written.strip_prefix(home).map(|rest| [b"~", rest].concat());
        let mut keys = [written, lexical].into_iter().chain(with_tilde.as_deref());
        let real = keys.find_map(|key| resolved.get(str::from_utf8(key).ok()?))?;
        Some(normalise(&join(&self.anchors.cwd, real.as_bytes())).into_owned())
    }
}

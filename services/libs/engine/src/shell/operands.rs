//! The files and hosts that a program's arguments name, and whether it provably only reads inside the workspace.

use super::builtins::{FILE_COMPARISONS, FILE_TESTS};
use super::dirs::Dirs;
use super::options::{Argument, Arguments, Takes, has_option};
use super::programs::{CURL_SENDS, Operands, Program, known_program};
use super::walk::Walker;
use crate::ToolKind;
use crate::facts::{Command, Facts, Searched, Subject, Word};
use crate::host::Address;
use crate::limits;
use crate::path::{NULL_DEVICE, written_path};
use crate::text::{
    FIELDS, NUMBER, OUTPUT, PIPE, base_name, head, is_digits, is_glob, is_unknown, listed, split_once, tail,
};

/// What is known about one command's use of files and hosts.
pub(super) struct Report {
    pub read_only: bool,
    /// Folders whose contents it reads.
    pub searched: Vec<Searched>,
    pub touched: Vec<Subject>,
}

/// Builds a `Report` while a command's arguments are read.
pub(super) struct Usage<'u, 'a> {
    facts: &'u mut Facts<'a>,
    dirs: Dirs,
    pub read_only: bool,
    /// Whether no option of the program is dangerous, so that a glob which expands to one does no harm.
    harmless_options: bool,
    touched: Vec<Subject>,
}

impl Walker<'_, '_> {
    /// `None` for a program that is not known.
    pub(super) fn usage(&mut self, command: &Command, dirs: &Dirs) -> Option<Report> {
        let name = base_name(command.program());
        let program = known_program(name)?;
        let mut usage = Usage {
            facts: self.facts,
            dirs: dirs.clone(),
            read_only: program.read_only && name == command.program(),
            harmless_options: program.harmless_options,
            touched: Vec::new(),
        };
        let mut searched = Vec::new();
        match program.operands {
            Operands::Git => super::git::describe(&command.words, &mut usage),
            Operands::Find => super::find::describe(&command.words, &mut usage),
            Operands::Test => usage.test(command.arguments()),
            Operands::Printed => {}
            _ => searched = usage.options_and_operands(program, command.arguments()),
        }
        for word in command.arguments().iter().filter(|word| !word.is_literal()) {
            usage.limit_unknown_text(word, program.operands == Operands::Printed);
        }
        Some(Report { read_only: usage.read_only, searched, touched: usage.touched })
    }
}

impl Usage<'_, '_> {
    pub fn file(&mut self, access: ToolKind, word: &Word) {
        if !word.is_pipe() && word.text != b"-" {
            self.path(access, written_path(word));
        }
    }

    pub fn path(&mut self, access: ToolKind, written: &[u8]) {
        for dir in self.dirs.clone().paths() {
            self.path_from(dir, access, written);
        }
    }

    pub fn path_from_workspace(&mut self, written: &[u8]) {
        self.path_from(&self.facts.anchors.workspace.clone(), ToolKind::Read, written);
    }

    fn path_from(&mut self, dir: &[u8], access: ToolKind, written: &[u8]) {
        if written == NULL_DEVICE {
            return;
        }
        if self.facts.is_exhausted() {
            self.read_only = false;
            return;
        }
        let place = self.facts.locate(dir, written);
        self.read_only &= place.paths().all(|path| self.facts.anchors.is_inside(path));
        place.into_subjects(access, |subject| self.touched.push(subject));
    }

    /// For a command whose arguments are not files that a deny or ask rule should see.
    pub fn forget_files(&mut self) {
        self.touched.clear();
    }

    pub fn change_directory(&mut self, word: &Word) {
        let moved = self.dirs.paths().iter().map(|dir| self.facts.locate(dir, written_path(word)).written);
        self.dirs = Dirs::new(moved.collect());
    }

    /// Any other folder may be a repository whose configuration runs programs.
    pub fn require_session_directory(&mut self) {
        let anchors = &self.facts.anchors;
        self.read_only &= self.dirs.paths().iter().all(|dir| **dir == *anchors.workspace || **dir == *anchors.cwd);
    }

    /// A read-only command must not print a variable, nor list what lies outside the workspace.
    fn limit_unknown_text(&mut self, word: &Word, printed: bool) {
        let tolerated = |byte: u8| byte == NUMBER || is_glob(byte) || (printed && byte == OUTPUT);
        self.read_only &= word.text == [PIPE] || word.text.iter().all(|&byte| !is_unknown(byte) || tolerated(byte));
        // A glob that does not split came from a loop's words, which the loop has checked.
        if self.read_only && word.splits && word.text.iter().copied().any(is_glob) {
            let touched = self.touched.len();
            self.path(ToolKind::Read, &word.text);
            self.touched.truncate(touched);
        }
    }

    /// Accounts for an option, or returns the operand.
    pub fn argument<'w>(&mut self, argument: Argument<'w>, options_ended: bool) -> Option<&'w Word> {
        match argument {
            Argument::Operand(word) => {
                let could_be_option = !options_ended && word.text.first().copied().is_some_and(is_glob);
                self.read_only &= self.harmless_options || !could_be_option;
                return Some(word);
            }
            Argument::Option { takes, value: Some(value), .. } => {
                // The words after the first that a value splits into are operands or options.
                self.read_only &= self.harmless_options || !value.splits;
                match takes {
                    Takes::FileWritten => self.file(ToolKind::Write, &value),
                    _ if takes == Takes::FileRead || value.splits => self.file(ToolKind::Read, &value),
                    _ => {}
                }
            }
            Argument::Option { .. } => {}
            Argument::Unlisted(word) => {
                self.read_only = false;
                if word.text.contains(&FIELDS) {
                    self.file(ToolKind::Read, word);
                }
            }
        }
        None
    }

    fn test(&mut self, arguments: &[Word]) {
        for (word, next) in arguments.iter().zip(arguments.iter().skip(1)) {
            if (listed(FILE_TESTS, &word.text) || listed(FILE_COMPARISONS, &word.text)) && next.text != b"]" {
                self.file(ToolKind::Read, next);
            }
            if listed(FILE_COMPARISONS, &next.text) {
                self.file(ToolKind::Read, word);
            }
        }
    }

    fn options_and_operands(&mut self, program: &Program, words: &[Word]) -> Vec<Searched> {
        let mut arguments = Arguments::new(words, [program.options, program.other_options]);
        let (mut operands, mut options) = (Vec::new(), Vec::new());
        let (mut spilled, mut unlisted) = (false, false);
        while let Some(argument) = arguments.next() {
            unlisted |= matches!(argument, Argument::Unlisted(_));
            if let Argument::Option { name, value, .. } = &argument {
                self.read_only &= !has_option(program.other_options, name);
                // On macOS this makes the operand `sed`'s script, or the option `uniq`'s output.
                self.read_only &= operands.is_empty() || !matches!(program.name, "sed" | "uniq");
                if let Some(value) = value {
                    let separate = arguments.is_separate(value);
                    spilled |= separate && value.splits && operands.is_empty();
                    if separate && !operands.is_empty() && stops_at_operands(program) {
                        self.file(ToolKind::Read, value);
                    }
                    self.option_value(program, name, value);
                }
                if !options.contains(name) {
                    options.push(*name);
                }
            }
            operands.extend(self.argument(argument, arguments.options_ended));
        }
        let given = |table: &str| options.iter().any(|name| listed(table, name.as_bytes()));
        // The pattern may have come from a glob before it, or from an option that the table lacks.
        let pattern_in_doubt = spilled || (unlisted && operands.len() == 1);
        self.operands(program, &operands, &given, pattern_in_doubt);
        self.read_only &= program.name != "diff" || !given("-r --recursive") || given("--no-dereference");
        let recursive = matches!(program.name, "rg" | "diff") || (program.name == "grep" && given("-r --recursive"));
        let skips_hidden = program.name == "rg" && !given("--hidden -. -u --unrestricted -g --glob --iglob -t --type");
        let roots = self.touched.iter().filter(|_| recursive && self.read_only).filter_map(|subject| match subject {
            Subject::File { path, .. } => Some(Searched { root: path.clone(), skips_hidden }),
            _ => None,
        });
        roots.collect()
    }

    /// Values that are more than text or a file's name.
    fn option_value(&mut self, program: &Program, name: &str, value: &Word) {
        match (program.name, name) {
            ("sed", "-e" | "--expression") => self.read_only &= prints_lines(&value.text),
            ("curl", "--url") => self.url(value),
            ("curl", _) if listed(CURL_SENDS, name.as_bytes()) => {
                if let Some(path) = sent_file(name, &value.text).filter(|path| *path != b"-") {
                    self.path(ToolKind::Read, path);
                }
            }
            _ => {}
        }
    }

    fn operands(
        &mut self,
        program: &Program,
        operands: &[&Word],
        given: &dyn Fn(&str) -> bool,
        pattern_in_doubt: bool,
    ) {
        let (mut files, mut access, mut no_file) = (operands, ToolKind::Read, operands.is_empty());
        match program.operands {
            Operands::Urls => return operands.iter().for_each(|url| self.url(url)),
            Operands::Names => return,
            Operands::Commands => {
                self.read_only &= program.name != "command" || given("-v -V");
                return operands
                    .iter()
                    .filter(|word| word.text.contains(&b'/'))
                    .for_each(|word| self.file(access, word));
            }
            Operands::Written => access = ToolKind::Write,
            Operands::InputThenOutput => {
                self.read_only &= operands.len() <= 1 && !operands.iter().any(|word| word.splits);
                operands.iter().skip(1).for_each(|word| self.file(ToolKind::Write, word));
                files = head(operands, 1);
            }
            Operands::Copied | Operands::Moved => {
                if let (Some((target, sources)), false) = (operands.split_last(), given("-t --target-directory")) {
                    self.copy(sources, target);
                    files = sources;
                }
                if program.operands == Operands::Moved {
                    files.iter().for_each(|word| self.file(ToolKind::Write, word));
                }
            }
            Operands::PatternThenFiles | Operands::ScriptThenFiles => {
                let supplied = given("-e -f --regexp --file --expression --files --type-list");
                if !supplied && !pattern_in_doubt && operands.first().is_some_and(|first| !first.splits) {
                    files = tail(operands, 1);
                }
                if program.operands == Operands::ScriptThenFiles {
                    let only_prints = supplied || operands.first().is_some_and(|script| prints_lines(&script.text));
                    self.read_only &= given("-n --quiet --silent") && only_prints;
                    if given("-i --in-place") {
                        files.iter().for_each(|word| self.file(ToolKind::Write, word));
                    }
                }
                // A glob in the pattern's place may match one name only, which leaves no file.
                no_file = !supplied && operands.len() == 1;
            }
            _ => {}
        }
        files.iter().for_each(|word| self.file(access, word));
        let lists_here = matches!(program.name, "ls" | "rg" | "du" | "tree")
            || (program.name == "grep" && given("-r --recursive -R"));
        if lists_here && (no_file || files.is_empty()) {
            self.path(access, b".");
        }
    }

    /// The target of `cp` or `mv` may be a folder, which then gains a file of each source's name.
    fn copy(&mut self, sources: &[&Word], target: &Word) {
        self.file(ToolKind::Write, target);
        for source in sources.iter().filter(|source| source.is_literal() && target.text.len() < limits::PATH_BYTES) {
            self.path(ToolKind::Write, &[written_path(target), b"/", base_name(&source.text)].concat());
        }
    }

    fn url(&mut self, word: &Word) {
        match word.text.strip_prefix(b"file://") {
            Some(path) => self.path(ToolKind::Read, path),
            None => self.touched.push(Subject::Url(Address::of_operand(word))),
        }
    }
}

/// Whether the BSD version, which macOS has, may take everything after the first operand for a file.
fn stops_at_operands(program: &Program) -> bool {
    program.read_only && program.operands == Operands::Files && program.name != "tree"
}

/// `12p`, `$p`, `3,40p`, `3,+5p` or `3,$p`, or several with `;` between them.
fn prints_lines(script: &[u8]) -> bool {
    let is_line = |line: &[u8]| is_digits(line) || line == b"$";
    script.split(|&byte| byte == b';').all(|command| {
        command.trim_ascii().strip_suffix(b"p").is_some_and(|range| match split_once(range, b',') {
            Some((first, last)) => is_line(first) && is_line(last.strip_prefix(b"+").unwrap_or(last)),
            None => is_line(range),
        })
    })
}

/// The file that an option of `curl` sends.
fn sent_file<'v>(option: &str, value: &'v [u8]) -> Option<&'v [u8]> {
    match option {
        "-F" | "--form" => match split_once(value, b'=')?.1 {
            [b'@' | b'<', file @ ..] => file.split(|&byte| byte == b';').next(),
            _ => None,
        },
        "--data-urlencode" => split_once(value, b'@').filter(|(name, _)| !name.contains(&b'=')).map(|(_, file)| file),
        _ => value.strip_prefix(b"@"),
    }
}

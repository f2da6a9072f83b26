//! The files and hosts that one word names, by its kind.

use super::{
    builtins::{FILE_COMPARISONS, FILE_TESTS},
    dirs::Dirs,
    embedded::{downloaded_name, files_in_fields, sent_file},
    usage::{Usage, Value},
};
use crate::{
    FileKind, Filter, ToolKind,
    facts::{Extent, Place, Purpose, Subject, Traversal, Word},
    host::Address,
    limits,
    path::{ANYWHERE, NULL_DEVICE, file_path, written_path},
    programs::{Effect, Kind, scripts},
    text::{
        ONE, STAR, base_name, has_extension, has_unknown, head, into_shown, listed, tail,
        without_final_slashes,
    },
};

fn has_no_name(path: &[u8]) -> bool {
    matches!(base_name(path), b"" | b"." | b"..")
}

impl Usage<'_, '_> {
    pub fn word(&mut self, kind: Kind, value: Value) {
        match kind {
            _ if kind.is_filter() => {}
            Kind::Text | Kind::Task | Kind::TaskCommand => {}
            Kind::Enter | Kind::Cd => self.enter(kind, value),
            Kind::Url => self.url(value),
            Kind::Download => {
                self.url(value);
                self.paths(Kind::Write, downloaded_name(value.text()));
            }
            Kind::Compressed => {
                self.file(Kind::Edit, value);
                let path = value.path();
                let dot = memchr::memrchr(b'.', path).filter(|_| has_extension(path));
                self.paths(Kind::Write, dot.map(|dot| head(path, dot)));
            }
            Kind::Mirror => {
                self.file(Kind::Target, value);
                self.path(Kind::Remove, value.path());
            }
            Kind::Program if value.text().contains(&b'/') => self.name(value.path()),
            Kind::Program => {}
            Kind::SedScript | Kind::AwkScript | Kind::JqFilter | Kind::YqExpression => {
                let script = scripts::read(kind, value.text());
                self.raise(script.effect);
                self.paths(Kind::Read, script.reads);
                self.paths(Kind::Write, script.writes);
            }
            Kind::Revision => self.revision(value),
            Kind::LineRange => self.line_range(value),
            Kind::AtFile | Kind::FormFile | Kind::UrlencodedFile => {
                self.paths(Kind::Read, sent_file(kind, value.text()));
            }
            Kind::FileFields => self.paths(Kind::Read, files_in_fields(value.text())),
            Kind::Code => {
                self.raise(Effect::Runs);
                self.file(Kind::Read, value);
            }
            _ if kind.may_run_code() => self.raise(Effect::Runs),
            Kind::Search if self.is_repository_program => self.pathspec(value),
            _ => self.file(kind, value),
        }
    }

    pub fn file(&mut self, kind: Kind, value: Value) {
        if let Some(found) = self
            .found
            .filter(|found| value.from == 0 && found.is(value.word))
        {
            return self.found_files(kind, found);
        }
        if value.word.is_pipe() {
            return;
        }
        self.report
            .analysis
            .file_words
            .extend(value.at.map(|at| (at, value.from)));
        let first = self.report.touched.len();
        if kind == Kind::Target {
            self.target(value.path())
        } else {
            self.path(kind, value.path())
        }
        for subject in self
            .report
            .touched
            .iter_mut()
            .skip(first)
            .take(limits::DIRECTORIES)
        {
            if let Subject::File(file) = subject
                && file.path == ANYWHERE
                && value.word.text.len() <= limits::PATH_BYTES
            {
                file.word = Some(Box::new(value.word.clone()));
            }
        }
    }

    /// Records a path that is only tested for existence. Deny and ask rules do not see it.
    pub fn name(&mut self, written: &[u8]) {
        self.path(Kind::Name, written);
    }

    pub fn path(&mut self, kind: Kind, written: &[u8]) {
        for dir in self.report.dirs.clone().paths() {
            self.path_from(dir, kind, written);
        }
    }

    fn paths<'p>(&mut self, kind: Kind, paths: impl IntoIterator<Item = &'p [u8]>) {
        for path in paths {
            self.path(kind, path);
        }
    }

    pub fn path_from(&mut self, dir: &[u8], kind: Kind, written: &[u8]) {
        let Some(place) = self.place(dir, written, kind.writes()) else {
            return;
        };
        let sweep = |purpose| self.sweep(dir, purpose, self.filter.clone()).into();
        let (read, write): (Option<Extent>, Option<Extent>) = match kind {
            Kind::Name => (None, None),
            Kind::List => (Some(Extent::Listing), None),
            Kind::Search if has_unknown(base_name(written)) && has_extension(written) => {
                (Some(sweep(Purpose::MayPrint)), None)
            }
            Kind::MaybeSearch if !self.is_surely_folder(written, &place) => {
                (Some(sweep(Purpose::MayPrint)), None)
            }
            Kind::Search | Kind::MaybeSearch => (Some(sweep(Purpose::Prints)), None),
            Kind::Copy => (Some(sweep(Purpose::Copies)), None),
            Kind::Write => (None, Some(Extent::Itself)),
            Kind::Edit => (Some(Extent::Itself), Some(Extent::Itself)),
            Kind::WriteAll => (None, Some(sweep(Purpose::Changes))),
            Kind::Remove => (None, Some(sweep(Purpose::Removes))),
            Kind::Move => (Some(sweep(Purpose::Copies)), Some(sweep(Purpose::Removes))),
            Kind::Unpack | Kind::Target => (None, Some(Extent::UnknownNewFiles)),
            _ => (Some(Extent::Itself), None),
        };
        if self.has_target && matches!(kind, Kind::Read | Kind::Copy | Kind::Move) {
            let may_be_folder = place
                .kind()
                .map_or(!has_extension(written), |kind| kind != FileKind::File);
            self.sources
                .push((written.to_vec(), kind != Kind::Read && may_be_folder));
        }
        match (read, write) {
            (Some(read), Some(write)) => {
                self.touch(place.clone(), ToolKind::Read, &read);
                self.touch(place, ToolKind::Write, &write);
            }
            (Some(read), None) => self.touch(place, ToolKind::Read, &read),
            (None, Some(write)) => self.touch(place, ToolKind::Write, &write),
            (None, None) => {}
        }
        if kind == Kind::Unpack && self.sources.iter().any(|(_, may_be_folder)| *may_be_folder) {
            self.write_unknown_dotfiles(dir, written);
        }
    }

    /// Locates a path, and notes if it is outside the workspace. `None` if it names no file.
    pub fn place(&mut self, dir: &[u8], written: &[u8], writes: bool) -> Option<Place> {
        if written == NULL_DEVICE || written == b"-" {
            return None;
        }
        if writes {
            self.report.has_own_effect = true;
            // Writing a file raises the effect to `changes`, except for programs such as `cp`,
            // whose writes are edits.
            if self.report.analysis.effect != Effect::Edits {
                self.raise(Effect::Changes);
            }
        }
        if self.facts.is_exhausted() {
            self.require(false);
            return None;
        }
        let place = self.facts.locate(dir, written);
        for path in place
            .paths()
            .filter(|path| !self.facts.anchors.is_inside(path))
        {
            if writes || self.facts.why_free(path, place.on_disk, false).is_none() {
                self.report.analysis.outside.push(path.to_vec());
            }
        }
        Some(place)
    }

    pub fn touch(&mut self, place: Place, access: ToolKind, extent: &Extent) {
        if let Extent::Contents(traversal) = extent {
            self.facts.spend(traversal.footprint());
        }
        self.report
            .touched
            .extend(place.into_files(access, extent).map(Subject::File));
    }

    fn sweep(&self, dir: &[u8], purpose: Purpose, mut filter: Filter) -> Traversal {
        if !filter.globs.is_empty() {
            filter.base = into_shown(dir.to_vec());
        }
        Traversal::new(purpose, filter)
    }

    fn is_surely_folder(&self, written: &[u8], place: &Place) -> bool {
        has_no_name(written) || self.facts.anchors.is_anchor(&place.written)
    }

    /// The target of `cp` or `mv` is a new name for the source, or a folder that gains each
    /// source's name.
    fn target(&mut self, written: &[u8]) {
        let sources = std::mem::take(&mut self.sources);
        let arrivals_if = |is_folder: bool| {
            if is_folder {
                Extent::UnknownNewFiles
            } else {
                Extent::Itself
            }
        };
        for dir in self.report.dirs.clone().paths() {
            let Some(place) = self.place(dir, written, true) else {
                continue;
            };
            let is_folder =
                place.kind() == Some(FileKind::Folder) || self.is_surely_folder(written, &place);
            let is_file = place.kind().is_some_and(|kind| {
                kind == FileKind::File
                    || (kind == FileKind::Absent && has_extension(written) && sources.len() == 1)
            });
            // `cp -r a/. b`, and rsync's `a/`, put what is in `a` straight into `b`.
            let spills = |source: &[u8]| !is_folder || has_no_name(source);
            let gains_unknown = sources
                .iter()
                .any(|(source, may_be_folder)| *may_be_folder && spills(source));
            self.touch(place, ToolKind::Write, &arrivals_if(gains_unknown));
            if gains_unknown {
                self.write_unknown_dotfiles(dir, written);
            }
            for (source, may_be_folder) in sources.iter().filter(|_| !is_file) {
                let name = base_name(without_final_slashes(source));
                if !has_no_name(name)
                    && let Some(place) = self.place(dir, &[written, b"/", name].concat(), true)
                {
                    self.touch(
                        place,
                        ToolKind::Write,
                        &arrivals_if(*may_be_folder || has_unknown(name)),
                    );
                }
            }
        }
        self.sources = sources;
    }

    /// Copying a folder's contents to the workspace root or the home may add hooks and settings.
    fn write_unknown_dotfiles(&mut self, dir: &[u8], folder: &[u8]) {
        let place = self.facts.locate(dir, folder);
        if place.paths().any(|path| self.facts.anchors.is_anchor(path)) {
            // The glob is `.??*`, since `.*` could be `..`.
            self.path_from(
                dir,
                Kind::Write,
                &[folder, b"/.", &[ONE, ONE, STAR]].concat(),
            );
        }
    }

    fn enter(&mut self, kind: Kind, value: Value) {
        let mut entered = Vec::new();
        for dir in self.report.dirs.clone().paths() {
            let place = self.facts.locate(dir, value.path());
            if !self.facts.is_inside(&place) {
                self.require(false);
                self.report.has_own_effect = true;
                let is_looked_past = value
                    .at
                    .is_some_and(|at| self.report.analysis.ignored_words.contains(&at));
                if is_looked_past
                    && !self
                        .report
                        .entered
                        .iter()
                        .any(|folder| folder == value.text())
                {
                    self.report.entered.push(value.text().to_vec());
                }
            }
            // The system follows links before it removes `..`.
            entered.extend([place.written].into_iter().chain(place.real));
        }
        let moved = Dirs::new(entered);
        // Programs differ on which of their paths start in the folder, and on whether order
        // matters.
        self.report.dirs = if kind == Kind::Cd {
            moved
        } else {
            self.report.dirs.or(&moved)
        };
    }

    fn url(&mut self, value: Value) {
        let text = value.text();
        if text
            .get(..5)
            .is_some_and(|scheme| scheme.eq_ignore_ascii_case(b"file:"))
        {
            let url = str::from_utf8(text)
                .ok()
                .filter(|url| !url.contains(['{', '[']))
                .map(url::Url::parse);
            let path = url.and_then(|url| file_path(&url.ok()?));
            return self.path(Kind::Read, path.as_ref().map_or(ANYWHERE, String::as_bytes));
        }
        self.raise(Effect::ReadsElsewhere);
        let source = value.word.source.clone().filter(|_| value.from == 0);
        let word = Word {
            text: text.to_vec(),
            splits: value.word.splits,
            source,
        };
        self.report
            .touched
            .push(Subject::Url(Address::of_operand(&word)));
    }

    /// `test` and `[`, which show only whether a file exists.
    pub fn test(&mut self) {
        let arguments = tail(self.words, 1);
        for (word, next) in arguments.iter().zip(arguments.iter().skip(1)) {
            if (listed(FILE_TESTS, &word.text) || listed(FILE_COMPARISONS, &word.text))
                && next.text != b"]"
            {
                self.name(written_path(next));
            }
            if listed(FILE_COMPARISONS, &next.text) {
                self.name(written_path(word));
            }
        }
    }
}

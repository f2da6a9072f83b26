use std::{iter::once, rc::Rc};

use super::{Subject, Word};
use crate::{FileFacts, FileKind, Filter, NameFilter, ToolKind};

pub struct File {
    pub access: ToolKind,
    pub path: Vec<u8>,
    /// Whether this is the far end of a symbolic link.
    pub linked: bool,
    pub extent: Extent,
    /// `None` for a glob, or without disk facts.
    pub on_disk: Option<FileFacts>,
    /// The word that names it, if the path is not known.
    pub word: Option<Box<Word>>,
}

/// How much of what is at a path the call touches.
#[derive(Clone)]
pub enum Extent {
    Itself,
    /// Only its name, or the names in it.
    Listing,
    /// If it is a folder, also the files below it.
    Contents(Rc<Traversal>),
    /// It may gain files whose names are not known.
    UnknownNewFiles,
}

/// How a program goes through a folder.
#[derive(Clone)]
pub struct Traversal {
    pub purpose: Purpose,
    pub filter: Filter,
    /// It takes only some of the files, as `find` with a test does, even if `filter` cannot say
    /// which.
    pub is_partial: bool,
    /// It reads an older state of the folder, which the disk cannot show.
    pub reads_history: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Prints,
    /// As `Prints`, but the path is more likely a file than a folder.
    MayPrint,
    Copies,
    Removes,
    Changes,
}

impl Traversal {
    pub fn new(purpose: Purpose, filter: Filter) -> Self {
        Self {
            purpose,
            filter,
            is_partial: false,
            reads_history: false,
        }
    }

    /// About how much memory it takes.
    pub fn footprint(&self) -> usize {
        let filter = &self.filter;
        let globs = filter.globs.iter().map(|it| &it.glob);
        let names = filter.names.iter().map(|name| match name {
            NameFilter::Include(text)
            | NameFilter::Exclude(text)
            | NameFilter::ExcludeFolder(text)
            | NameFilter::Omit(text)
            | NameFilter::Only(text) => text,
        });
        let texts = globs
            .chain(names)
            .chain(&filter.types)
            .chain([&filter.base]);
        size_of::<Self>() + texts.map(|text| text.len() + 64).sum::<usize>()
    }
}

impl From<Traversal> for Extent {
    fn from(sweep: Traversal) -> Self {
        Self::Contents(Rc::new(sweep))
    }
}

impl File {
    pub fn sweep(&self) -> Option<&Traversal> {
        if let Extent::Contents(sweep) = &self.extent {
            Some(sweep)
        } else {
            None
        }
    }

    /// Whether the disk shows that there is nothing below the path.
    pub fn is_no_folder(&self) -> bool {
        self.on_disk
            .is_some_and(|facts| facts.kind != FileKind::Folder)
    }
}

/// A path made absolute, and where its links lead if that is elsewhere.
#[derive(Clone)]
pub struct Place {
    pub written: Vec<u8>,
    pub real: Option<Vec<u8>>,
    pub on_disk: Option<FileFacts>,
}

impl Place {
    pub fn paths(&self) -> impl Iterator<Item = &[u8]> {
        once(self.written.as_slice()).chain(self.real.as_deref())
    }

    pub fn exists(&self) -> bool {
        self.kind().is_some_and(|kind| kind != FileKind::Absent)
    }

    pub fn kind(&self) -> Option<FileKind> {
        self.on_disk.map(|facts| facts.kind)
    }

    pub fn subject(&self, access: ToolKind, path: &[u8]) -> Subject {
        let (path, linked) = (path.to_vec(), path != self.written);
        Subject::File(File {
            access,
            path,
            linked,
            extent: Extent::Itself,
            on_disk: self.on_disk,
            word: None,
        })
    }

    pub fn into_files(self, access: ToolKind, extent: &Extent) -> impl Iterator<Item = File> {
        let paths = once((self.written, false)).chain(self.real.map(|path| (path, true)));
        let on_disk = self.on_disk;
        paths.map(move |(path, linked)| File {
            access,
            path,
            linked,
            extent: extent.clone(),
            on_disk,
            word: None,
        })
    }
}

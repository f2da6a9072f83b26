//! The directories that a point in a script can be reached in.

use std::rc::Rc;

use crate::{limits, path::ANYWHERE};

#[derive(Clone)]
pub struct Dirs {
    paths: Rc<[Vec<u8>]>,
    /// False after `exit`. The paths are kept, since unreachable commands are judged too.
    reachable: bool,
}

impl Dirs {
    /// Past the limit, the directories that do not fit become "anywhere".
    pub fn new(mut paths: Vec<Vec<u8>>) -> Self {
        paths.sort_unstable();
        paths.dedup();
        if paths.len() > limits::DIRECTORIES {
            paths.truncate(limits::DIRECTORIES);
            paths.push(ANYWHERE.to_vec());
        }
        Self {
            paths: paths.into(),
            reachable: true,
        }
    }

    pub fn one(path: Vec<u8>) -> Self {
        Self {
            paths: Rc::new([path]),
            reachable: true,
        }
    }

    pub fn paths(&self) -> &[Vec<u8>] {
        &self.paths
    }

    pub fn shared(&self) -> Rc<[Vec<u8>]> {
        Rc::clone(&self.paths)
    }

    pub fn moved_to(&self, paths: Vec<Vec<u8>>) -> Self {
        Self {
            reachable: self.reachable,
            ..Self::new(paths)
        }
    }

    pub fn unreachable(&self) -> Self {
        Self {
            paths: self.paths.clone(),
            reachable: false,
        }
    }

    pub fn or(&self, other: &Self) -> Self {
        match (self.reachable, other.reachable) {
            (false, true) => other.clone(),
            (true, false) => self.clone(),
            _ if Rc::ptr_eq(&self.paths, &other.paths) || self.paths == other.paths => self.clone(),
            _ => self.moved_to([self.paths(), other.paths()].concat()),
        }
    }
}

/// Where a command leaves the shell, by its exit status.
#[derive(Clone)]
pub struct Outcome {
    pub success: Dirs,
    pub failure: Dirs,
}

impl Outcome {
    pub fn stays(dirs: &Dirs) -> Self {
        Self {
            success: dirs.clone(),
            failure: dirs.clone(),
        }
    }

    pub fn merging_cost(&self) -> usize {
        let same = Rc::ptr_eq(&self.success.paths, &self.failure.paths);
        if same {
            0
        } else {
            self.success
                .paths()
                .iter()
                .chain(self.failure.paths())
                .map(Vec::len)
                .sum()
        }
    }

    pub fn either(&self) -> Dirs {
        self.success.or(&self.failure)
    }

    pub fn or(&self, other: &Self) -> Self {
        Self {
            success: self.success.or(&other.success),
            failure: self.failure.or(&other.failure),
        }
    }
}

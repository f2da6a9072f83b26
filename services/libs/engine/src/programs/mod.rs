//! The program table: what each program's options and operands mean. `docs/reference/programs.md`
//! gives the format.

mod compile;
mod examples;
mod file;
mod invocation;
mod model;
mod only_secrets;
mod options;
pub mod scripts;
mod secrets;
mod synonyms;
mod variants;

use std::{
    collections::BTreeMap,
    ops::Deref,
    sync::{Arc, LazyLock, OnceLock},
};

pub use examples::{Description, describe};
pub use invocation::Invocation;
pub use model::Effect;
pub use model::{Form, Kind, OptionId, OptionSpec, Program, Span, Syntax, Wrapper};
pub use options::{Given, read_option};
pub use secrets::SecretPlace;
pub use variants::Reading;

use crate::{limits, text::head};

mod built_in {
    use std::sync::OnceLock;

    use super::{Program, SecretPlace};

    include!(concat!(env!("OUT_DIR"), "/programs.rs"));

    /// Each is compiled when a command first names it, so that the table costs nothing at start-up.
    static COMPILED: [super::Compiled; COUNT] = [const { OnceLock::new() }; COUNT];

    pub fn find(name: &[u8]) -> Option<&'static Program> {
        let at = position(name)?;
        let (file_name, name, json) = SOURCES.get(at)?;
        let compile = || {
            super::compile::program(file_name, name, serde_json::from_str(json).ok()?)
                .ok()
                .map(Box::new)
        };
        COMPILED.get(at)?.get_or_init(compile).as_deref()
    }

    /// Read apart from the rest of their files, since masking needs nothing else.
    static PLACES: [OnceLock<Vec<SecretPlace>>; SECRET_COUNT] =
        [const { OnceLock::new() }; SECRET_COUNT];

    pub fn secret_places(name: &[u8]) -> &'static [SecretPlace] {
        let read = |at: usize| {
            let json = SECRET_SOURCES.get(at)?;
            let places = PLACES.get(at)?;
            Some(places.get_or_init(|| serde_json::from_str(json).unwrap_or_default()))
        };
        secrets_position(name).and_then(read).map_or(&[], |it| it)
    }
}

/// `None` for a built-in file with a mistake, which the tests rule out.
type Compiled = OnceLock<Option<Box<Program>>>;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct ProgramError {
    pub line: usize,
    pub message: String,
}

/// The built-in programs, and an operator's own. It is cheap to clone.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Programs {
    /// By name and by alias.
    own: Option<Arc<BTreeMap<Vec<u8>, Arc<Program>>>>,
    own_secrets: Option<Arc<BTreeMap<Vec<u8>, Vec<SecretPlace>>>>,
}

#[derive(Debug, Clone)]
pub enum Known {
    BuiltIn(&'static Program),
    Own(Arc<Program>),
}

impl Deref for Known {
    type Target = Program;

    fn deref(&self) -> &Program {
        match self {
            Self::BuiltIn(program) => program,
            Self::Own(program) => program,
        }
    }
}

impl Known {
    /// Stands for a program that is not in the table: every option is unlisted, and nothing is
    /// assumed.
    pub fn none() -> Self {
        static NONE: LazyLock<Program> = LazyLock::new(Program::default);
        Self::BuiltIn(&NONE)
    }
}

impl Programs {
    /// Adds the program that `NAME.toml` describes, replacing any with the same name or alias. Its
    /// examples must pass. On error nothing changes.
    pub fn add(&mut self, name: &str, text: &str) -> Result<(), ProgramError> {
        if text.len() > limits::PROGRAM_FILE_BYTES {
            return Err(ProgramError {
                line: 1,
                message: "the file is larger than 256 KiB".to_owned(),
            });
        }
        let line_at =
            |offset: usize| memchr::memchr_iter(b'\n', head(text.as_bytes(), offset)).count() + 1;
        let mut file: file::Table = toml::from_str(text).map_err(|error| ProgramError {
            line: line_at(error.span().map_or(0, |span| span.start)),
            message: error.message().to_owned(),
        })?;
        let located = |mistake: compile::CompileError| {
            let found =
                |from: usize, part: &String| Some(from + text.get(from..)?.find(part.as_str())?);
            let offset = mistake
                .near
                .iter()
                .fold(0, |from, part| found(from, part).unwrap_or(from));
            ProgramError {
                line: line_at(offset),
                message: mistake.message,
            }
        };
        let examples = std::mem::take(&mut file.examples);
        if file.similar.len() > limits::SIMILAR_PROGRAMS {
            return Err(located(compile::CompileError::new(
                "similar",
                "`similar` lists more than 32 programs",
            )));
        }
        if let Some(mistake) = file.secrets.iter().find_map(SecretPlace::mistake) {
            return Err(located(compile::CompileError::new("secrets", mistake)));
        }
        let mut with_it = self.clone();
        let described = [name]
            .into_iter()
            .chain(file.similar.iter().map(String::as_str));
        if !file.secrets.is_empty() {
            let names = described
                .clone()
                .chain(file.aliases.iter().map(String::as_str));
            Arc::make_mut(with_it.own_secrets.get_or_insert_default())
                .extend(names.map(|name| (name.as_bytes().to_vec(), file.secrets.clone())));
        }
        for each in described.filter(|_| !Self::is_only_secrets(text)) {
            let program = Arc::new(compile::program(name, each, file.clone()).map_err(located)?);
            Arc::make_mut(with_it.own.get_or_insert_default()).extend(
                program
                    .names
                    .iter()
                    .map(|name| (name.clone().into_bytes(), program.clone())),
            );
        }
        examples.check(name, &with_it).map_err(located)?;
        *self = with_it;
        Ok(())
    }

    pub fn is_built_in(name: &str) -> bool {
        built_in::find(name.as_bytes()).is_some()
    }

    /// Whether a file says nothing but where secrets go, and so replaces no description.
    pub fn is_only_secrets(text: &str) -> bool {
        let table = text.parse::<toml::Table>();
        table.is_ok_and(|table| only_secrets::is_only_secrets(&Vec::from_iter(table.keys())))
    }

    /// An operator's entries add to the built-in ones, so that no file can uncover a secret.
    pub(crate) fn secret_places<'p>(
        &'p self,
        name: &[u8],
    ) -> impl Iterator<Item = &'p SecretPlace> + Clone + use<'p> {
        let own = self.own_secrets.as_ref().and_then(|own| own.get(name));
        let built_in: &'p [SecretPlace] = built_in::secret_places(name);
        built_in.iter().chain(own.map_or(&[][..], Vec::as_slice))
    }

    /// Whether any file names the program.
    pub(crate) fn knows(&self, name: &[u8]) -> bool {
        self.secret_places(name).next().is_some() || self.find(name).is_some()
    }

    pub(crate) fn has_own(&self) -> bool {
        self.own.is_some()
    }

    pub(crate) fn find(&self, name: &[u8]) -> Option<Known> {
        let exactly = |name: &[u8]| {
            let own = self
                .own
                .as_ref()
                .and_then(|own| own.get(name))
                .cloned()
                .map(Known::Own);
            own.or_else(|| built_in::find(name).map(Known::BuiltIn))
        };
        exactly(name)
            .or_else(|| exactly(without_version(name)?).filter(|program| program.versioned))
    }
}

/// `python` for `python3.12`.
pub fn without_version(name: &[u8]) -> Option<&[u8]> {
    let version = name
        .iter()
        .rev()
        .take_while(|byte| byte.is_ascii_digit() || matches!(byte, b'.' | b'-'))
        .count();
    (version > 0).then(|| head(name, name.len() - version))
}

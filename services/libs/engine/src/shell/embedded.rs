//! Files that are named inside a word, as in `field=@file` or `file://path`.

use super::usage::Usage;
use crate::{
    path::ANYWHERE,
    programs::{Given, Invocation, Kind, without_version},
    text::{ONE, base_name, listed, split_once, tail},
};

const INTERPRETERS: &str = "python node deno bun ruby perl php";
const CODE_OPTIONS: &str = "-c -e -E -p -r --eval --print eval";
/// How many of the strings in a piece of code are taken for paths.
const STRINGS: usize = 64;

impl Usage<'_, '_> {
    /// Takes each string in code such as `python -c "open('.env')"` for a file that is read. It is a
    /// guess, for where a call that no rule covers may run unseen. It catches a model's first try
    /// after a deny, and not code that builds the name.
    pub fn files_in_code(&mut self) {
        let [program, rest @ ..] = self.words else {
            return;
        };
        let name = base_name(&program.text);
        if !listed(INTERPRETERS, without_version(name).unwrap_or(name)) {
            return;
        }
        let code = rest
            .array_windows()
            .filter(|[option, _]| listed(CODE_OPTIONS, &option.text));
        let strings = code.flat_map(|[_, code]| {
            b"'\"".map(|quote| {
                code.text
                    .split(move |byte| *byte == quote)
                    .skip(1)
                    .step_by(2)
            })
        });
        let is_name = |text: &&[u8]| {
            let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"._-/@+".contains(byte);
            text.iter().all(is_plain) && text.iter().any(u8::is_ascii_alphanumeric)
        };
        for path in strings.flatten().filter(is_name).take(STRINGS) {
            self.path(Kind::Read, path);
        }
    }

    /// Files that any word may name: after a prefix such as `file://`, or after an unlisted option
    /// such as `--key-file`.
    pub fn files_in_any_word(&mut self, invocation: &Invocation) {
        for prefix in invocation
            .program
            .file_prefixes
            .iter()
            .map(String::as_bytes)
        {
            for word in self.words {
                let value = split_once(&word.text, b'=').map(|(_, value)| value);
                let path = [word.text.as_slice()]
                    .into_iter()
                    .chain(value)
                    .find_map(|text| text.strip_prefix(prefix));
                // The program expands a `~` there itself.
                match path {
                    Some([b'~', ..]) => self.path(Kind::Read, ANYWHERE),
                    Some(path) => self.path(Kind::Read, path),
                    None => {}
                }
            }
        }
        let words = self.words;
        let names_file = |given: &&Given| {
            given.name_in(words) == b"file" || given.name_in(words).ends_with(b"-file")
        };
        for given in invocation
            .options
            .iter()
            .filter(|given| given.id.is_none())
            .filter(names_file)
        {
            let (at, from) = given.value.unwrap_or((given.at + 1, 0));
            self.value(at, from)
                .into_iter()
                .for_each(|value| self.file(Kind::Read, value));
        }
    }
}

/// The name under which curl and wget save an address.
pub fn downloaded_name(url: &[u8]) -> Option<&[u8]> {
    let address = url
        .split(|byte| matches!(byte, b'?' | b'#' | &ONE))
        .next()?;
    let after_scheme =
        memchr::memmem::find(address, b"://").map_or(address, |at| tail(address, at + 3));
    Some(base_name(split_once(after_scheme, b'/')?.1)).filter(|name| !name.is_empty())
}

/// The local files in a value such as `key=FILE`, `id=a,src=FILE`, `FILE:/in/container` or
/// `FILE#label`.
pub fn files_in_fields(value: &[u8]) -> impl Iterator<Item = &[u8]> {
    value.split(|&byte| byte == b',').filter_map(|field| {
        let (key, path) = split_once(field, b'=').unwrap_or((b"", field));
        let path = path
            .split(|byte| b":#".contains(byte))
            .next()
            .filter(|path| !path.is_empty());
        path.filter(|_| !listed("id type env dst destination target", key))
    })
}

/// The file that a value such as `@file` or `field=@file` sends.
pub fn sent_file(kind: Kind, value: &[u8]) -> Option<&[u8]> {
    match kind {
        Kind::FormFile => match split_once(value, b'=')?.1 {
            [b'@' | b'<', file @ ..] => file.split(|&byte| byte == b';').next(),
            _ => None,
        },
        Kind::UrlencodedFile => split_once(value, b'@')
            .filter(|(name, _)| !name.contains(&b'='))
            .map(|(_, file)| file),
        _ => value.strip_prefix(b"@"),
    }
}

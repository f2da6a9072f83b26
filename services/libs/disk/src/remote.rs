//! Which repository a folder is a clone of.

use std::path::Path;

use skillgate_engine::remote::normalize;

use crate::{read_small, repository::Repository};

const MAX_CONFIG_BYTES: u64 = 4 << 20;

/// The remote `origin` of the repository around `folder`, or else its first, without credentials.
/// Empty if there is none, or if git keeps its settings outside `within`.
pub fn remote_of(folder: &Path, within: &Path) -> String {
    let read = || {
        let file = Repository::around(folder)?.common_folder.join("config");
        let file = file
            .canonicalize()
            .ok()
            .filter(|it| it.starts_with(within))?;
        let text = read_small(&file, MAX_CONFIG_BYTES)?;
        Some(normalize(url_in(&String::from_utf8_lossy(&text))?))
    };
    read().unwrap_or_default()
}

fn url_in(config: &str) -> Option<&str> {
    let mut remote = None;
    let mut urls = Vec::new();
    for mut line in config.trim_start_matches('\u{feff}').lines().map(str::trim) {
        if let Some((header, rest)) = line.strip_prefix('[').and_then(|it| it.split_once(']')) {
            let named = header.split_once([' ', '\t', '.']);
            let named = named.filter(|(section, _)| section.eq_ignore_ascii_case("remote"));
            remote = named.map(|(_, name)| name.trim().trim_matches('"'));
            line = rest;
        }
        if let Some((name, (key, value))) = remote.zip(line.split_once('='))
            && key.trim().eq_ignore_ascii_case("url")
        {
            let url = match value.trim().strip_prefix('"') {
                Some(quoted) => quoted.split('"').next(),
                None => value.split(['#', ';']).next(),
            };
            urls.extend(url.map(|url| (name, url.trim())));
        }
    }
    let origin = urls.iter().find(|(name, _)| *name == "origin");
    origin.or(urls.first()).map(|(_, url)| *url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn origin_comes_first_however_the_file_is_written() {
        for (config, url) in [
            (
                "[remote \"a\"]\nurl = one\n[remote \"origin\"]\n\turl = two",
                Some("two"),
            ),
            (
                "\u{feff}[Remote \"a\"]\r\n URL=\"o;ne\" # ours\r\n",
                Some("o;ne"),
            ),
            ("[remote.origin] url = one ; ours", Some("one")),
            (
                "[submodule \"origin\"]\nurl = one\n[remote \"a\"]\n# url = two",
                None,
            ),
        ] {
            assert_eq!(url_in(config), url, "{config}");
        }
    }
}

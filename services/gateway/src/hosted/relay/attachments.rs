//! Files that a prompt or a skill points to. An agent reads them with no tool call, so each is
//! checked beforehand.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use skillgate_engine::FileKind;
use skillgate_proto::policy::v1::Call;
use skillgate_wire::{Fault, Result, convert::new_call};
use url::Url;

use super::{Hosted, RpcError, permissions::require_allowed, text_at, turn::Turn};
use crate::{error::to_rpc, live::requests::Asking};

const MAX_FILES: usize = 200;
const MAX_MENTIONS: usize = 20_000;
const MAX_PATH_BYTES: usize = 1_024;

impl Hosted {
    pub async fn check_attachments(&self, turn: &Turn, blocks: &[Value]) -> Result<(), RpcError> {
        for call in self.reads_of(blocks).await? {
            let asking = Asking {
                tool_call: None,
                prompt_id: Some(turn.id.clone()),
                time_limit: None,
            };
            let approvals = &self.live().approvals;
            let verdict = approvals
                .check_and_wait(&self.who, self.id(), call, asking, &turn.cancelled)
                .await;
            require_allowed(&verdict.map_err(to_rpc)?)?;
        }
        Ok(())
    }

    pub async fn reads_of(&self, blocks: &[Value]) -> Result<Vec<Call>, RpcError> {
        let References { links, guesses, .. } = references(blocks).map_err(to_rpc)?;
        let workspace = self.workspace()?;
        let absolute = |path: &String| match path.strip_prefix("~/") {
            Some(rest) => Path::new(&workspace.home).join(rest),
            None => Path::new(&workspace.cwd).join(path),
        };
        let linked: BTreeSet<_> = links.iter().map(absolute).collect();
        let paths: BTreeSet<_> = guesses
            .iter()
            .map(absolute)
            .chain(linked.iter().cloned())
            .collect();
        let kinds = self
            .core()
            .runner
            .file_kinds(workspace, paths.iter().cloned().collect())
            .await
            .map_err(to_rpc)?;
        // A linked folder may be read to any depth, as a search would read it. A mentioned one is
        // listed.
        let read = |(path, kind): (&PathBuf, FileKind)| {
            let text = path.to_string_lossy();
            Some(match (kind, linked.contains(path)) {
                (FileKind::Absent, false) => return None,
                (FileKind::Folder, true) => new_call("Grep", &json!({ "path": text })),
                (FileKind::Folder, false) => new_call("LS", &json!({ "path": text })),
                _ => new_call("Read", &json!({ "file_path": text })),
            })
        };
        let calls: Vec<_> = paths.iter().zip(kinds).filter_map(read).collect();
        Fault::check_limit("attached files", calls.len(), MAX_FILES).map_err(to_rpc)?;
        Ok(calls)
    }
}

#[derive(Default)]
struct References {
    links: BTreeSet<String>,
    /// Text that an agent may read as a path. It is checked only if the file exists.
    guesses: BTreeSet<String>,
    mentions: usize,
}

fn references(blocks: &[Value]) -> Result<References> {
    let mut found = References::default();
    for block in blocks {
        match text_at(block, "/type") {
            Some("text") => found.add_mentions(text_at(block, "/text").unwrap_or_default())?,
            Some("resource_link") => found.add_link(uri_at(block, "/uri")?)?,
            Some("resource") => {
                // Claude's adapter sends the URI and the text as user input, in which a word that
                // starts with `@` is a mention.
                found.add_mentions(uri_at(block, "/resource/uri")?)?;
                let starts_word =
                    |before: &str| !before.ends_with(|letter: char| letter.is_ascii_graphic());
                found.add_mentions_if(
                    text_at(block, "/resource/text").unwrap_or_default(),
                    starts_word,
                )?;
            }
            Some("image" | "audio") => {}
            _ => {
                return Err(Fault::invalid(
                    "a block's `type` is text, image, audio, resource or resource_link",
                ));
            }
        }
    }
    Ok(found)
}

/// Agents paste an invalid URI into the prompt as text, where it could be a command.
fn uri_at<'a>(block: &'a Value, pointer: &str) -> Result<&'a str> {
    text_at(block, pointer)
        .filter(|uri| Url::parse(uri).is_ok())
        .ok_or_else(|| {
            Fault::invalid("a resource's `uri` must be a URI, such as file:///work/notes.txt")
        })
}

impl References {
    fn add_link(&mut self, uri: &str) -> Result<()> {
        if let Some(url) = Url::parse(uri).ok().filter(|url| url.scheme() == "file") {
            self.links.insert(
                percent_decode_str(url.path())
                    .decode_utf8_lossy()
                    .into_owned(),
            );
            // Qwen Code does not percent-decode it.
            self.guesses
                .extend(uri.strip_prefix("file://").map(str::to_owned));
        }
        self.add_mentions(uri)
    }

    fn add_mentions(&mut self, text: &str) -> Result<()> {
        self.add_mentions_if(text, |_| true)
    }

    /// Finds `@path`, `@path#L3`, `@"a path"` and `@a\ path`. `may_follow` tests the text before
    /// `@`.
    fn add_mentions_if(&mut self, text: &str, may_follow: fn(&str) -> bool) -> Result<()> {
        for (at, _) in text
            .match_indices('@')
            .filter(|(at, _)| text.get(..*at).is_some_and(may_follow))
        {
            self.mentions += 1;
            Fault::check_limit("`@` signs", self.mentions, MAX_MENTIONS)?;
            let rest = text
                .get(at + 1..text.floor_char_boundary(at + MAX_PATH_BYTES))
                .unwrap_or_default();
            let path = match rest.strip_prefix('"').and_then(|rest| rest.split_once('"')) {
                Some((quoted, _)) => quoted.to_owned(),
                None => unescaped_word(rest),
            };
            let unanchored = path.split('#').next().unwrap_or(&path);
            let bare = unanchored.trim_end_matches(|letter: char| !letter.is_alphanumeric());
            let paths = [&path, unanchored, bare]
                .into_iter()
                .filter(|path| path.contains(char::is_alphanumeric));
            self.guesses.extend(paths.map(str::to_owned));
        }
        Ok(())
    }
}

fn unescaped_word(text: &str) -> String {
    let mut letters = text.chars();
    let next = || match letters.next()? {
        '\\' => letters.next(),
        letter => Some(letter).filter(|letter| !letter.is_whitespace()),
    };
    std::iter::from_fn(next).collect()
}

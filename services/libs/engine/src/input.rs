//! From a tool's input to facts. Where a call has several fields of one meaning, all count.

use std::borrow::Cow;

use serde_json::Value;
use smallvec::SmallVec;

use crate::{
    Call, Context, ToolKind,
    facts::{Extent, Facts, Need, Subject},
    host::Address,
    json::is_omitted,
    limits,
    path::{ANYWHERE, expand_home, file_path, join},
    scan::has_byte,
    shell::{self, Line},
    text::head,
    tools::{DEFAULT_AGENT, DIRECTORY_FIELDS, PATCH_FIELDS, Tool},
};

const PATCH_HEADERS: &[&str] = &[
    "*** Add File:",
    "*** Update File:",
    "*** Delete File:",
    "*** Move to:",
];
const DIFF_HEADERS: &[&str] = &[
    "--- ",
    "+++ ",
    "rename from ",
    "rename to ",
    "copy from ",
    "copy to ",
];
/// Qwen Code drops a backslash before these in a path.
const ESCAPED_IN_PATHS: &str = " \t()[]{};|*?$`'\"#&<>!~,";
/// Up to this many fields, comparing each name is quicker than hashing one.
const FEW_FIELDS: usize = 16;

type Texts<'a> = SmallVec<[&'a str; 2]>;

#[derive(Debug, thiserror::Error)]
pub enum InputError {
    #[error("the input has no `{0}` field")]
    Missing(&'static str),
    #[error("the input's `{0}` field must be {1}")]
    Mistyped(&'static str, &'static str),
}

pub fn facts<'a>(
    context: &'a Context,
    tool: &Tool,
    call: &Call<'a>,
) -> Result<Facts<'a>, InputError> {
    facts_within(limits::ANALYSIS_BYTES, context, tool, call)
}

/// Stops once the analysis has taken `budget` bytes.
pub fn facts_within<'a>(
    budget: usize,
    context: &'a Context,
    tool: &Tool,
    call: &Call<'a>,
) -> Result<Facts<'a>, InputError> {
    check_was_read(tool, call)?;
    let mut facts = Facts::new(context, call, budget);
    match tool.kind {
        Some(ToolKind::WebSearch) => facts.push(Subject::Tool, Need::Rule),
        None => {
            facts.push(Subject::Tool, Need::Rule);
            path_fields(&mut facts, tool, call);
        }
        Some(ToolKind::Shell) => commands(&mut facts, call)?,
        Some(ToolKind::Fetch) => urls(&mut facts, call)?,
        Some(kind @ (ToolKind::Agent | ToolKind::Skill)) => {
            let mut names = strings(call.input, kind.fields())?;
            if names.is_empty() && kind == ToolKind::Agent {
                names.push(DEFAULT_AGENT);
            }
            for &name in required(kind, &names)? {
                // Claude Code takes ` /deploy` for the skill `deploy`.
                let name = match kind {
                    ToolKind::Skill => name.trim().trim_start_matches('/'),
                    _ => name,
                };
                facts.push(Subject::Name(name.to_owned()), Need::Rule);
            }
        }
        Some(kind) => paths(&mut facts, kind, tool, call)?,
    }
    if facts.is_exhausted() {
        facts.anything(
            "the rest of the call".to_owned(),
            "it expands to more than can be analysed",
        );
    }
    // Unscoped rules need something to apply to, even in a line that is only a comment.
    if facts.list.iter().all(|fact| fact.need == Need::Unlisted) {
        facts.push(Subject::Tool, Need::Nothing);
    }
    Ok(facts)
}

/// These members are optional, so one that was too large to read would pass for absent.
fn check_was_read(tool: &Tool, call: &Call) -> Result<(), InputError> {
    let optional: &[&str] = match tool.kind {
        Some(ToolKind::Skill) => &["args"],
        Some(ToolKind::List) => &["pattern"],
        Some(ToolKind::Search) => &crate::search_tools::GLOB_FIELDS,
        _ => &[],
    };
    let unread = present(call.input, optional).find(|(_, value)| is_omitted(value));
    unread.map_or(Ok(()), |(name, _)| {
        Err(InputError::Mistyped(name, "small enough to read"))
    })
}

pub fn field<'a>(input: &'a Value, name: &str) -> Option<&'a Value> {
    let fields = input.as_object()?;
    if fields.len() > FEW_FIELDS {
        return fields.get(name);
    }
    fields
        .iter()
        .find(|(key, _)| *key == name)
        .map(|(_, value)| value)
}

/// Models send `null` for a field that they leave out.
fn present<'a>(
    input: &'a Value,
    fields: &'static [&'static str],
) -> impl Iterator<Item = (&'static str, &'a Value)> {
    fields
        .iter()
        .filter_map(|&name| Some((name, field(input, name).filter(|value| !value.is_null())?)))
}

fn string_list(value: &Value) -> Option<Vec<&str>> {
    value.as_array()?.iter().map(Value::as_str).collect()
}

/// The texts of the given fields. An empty one counts as left out.
fn strings<'a>(input: &'a Value, fields: &'static [&'static str]) -> Result<Texts<'a>, InputError> {
    let mut texts = Texts::new();
    for (field, value) in present(input, fields) {
        let (values, expected) = match field {
            "paths" | "urls" => (value.as_array().map(Vec::as_slice), "a list of strings"),
            _ => (Some(std::slice::from_ref(value)), "a string"),
        };
        let values = values.filter(|values| values.iter().all(Value::is_string));
        for text in values
            .ok_or(InputError::Mistyped(field, expected))?
            .iter()
            .filter_map(Value::as_str)
        {
            if has_byte(text.as_bytes(), 0) {
                return Err(InputError::Mistyped(field, "free of NUL characters"));
            }
            if !text.is_empty() {
                texts.push(text);
            }
        }
    }
    Ok(texts)
}

fn required<T>(kind: ToolKind, found: &[T]) -> Result<&[T], InputError> {
    if found.is_empty() {
        Err(InputError::Missing(
            kind.fields().first().copied().unwrap_or_default(),
        ))
    } else {
        Ok(found)
    }
}

fn commands<'a>(facts: &mut Facts<'a>, call: &Call<'a>) -> Result<(), InputError> {
    let directories = strings(call.input, DIRECTORY_FIELDS)?;
    let mut lines: SmallVec<[Line; 1]> = SmallVec::new();
    for (field, value) in present(call.input, ToolKind::Shell.fields()) {
        let arguments = || {
            string_list(value)
                .filter(|words| !words.is_empty())
                .map(Line::Arguments)
        };
        let line = value.as_str().map(Line::Script).or_else(arguments);
        lines.push(line.ok_or(InputError::Mistyped(field, "a string or a list of strings"))?);
    }
    facts.lines = Vec::with_capacity(lines.len());
    for line in required(ToolKind::Shell, &lines)? {
        shell::analyse(facts, line, call.cwd, &directories);
    }
    Ok(())
}

fn urls(facts: &mut Facts, call: &Call) -> Result<(), InputError> {
    let mut urls = strings(call.input, ToolKind::Fetch.fields())?;
    if urls.is_empty() {
        urls = strings(call.input, &["prompt"])?
            .into_iter()
            .flat_map(urls_in)
            .collect();
    }
    for text in required(ToolKind::Fetch, &urls)? {
        if facts.is_exhausted() {
            break;
        }
        facts.spend(text.len());
        facts.push(Subject::Url(Address::new(text)), Need::Rule);
        if let Some(url) = url::Url::parse(text)
            .ok()
            .filter(|url| url.scheme() == "file")
        {
            let path = file_path(&url);
            let path = path.as_ref().map_or(ANYWHERE, String::as_bytes);
            add_path(
                facts,
                b"/",
                path,
                ToolKind::Read,
                &Extent::Itself,
                Need::Unlisted,
            );
        }
    }
    Ok(())
}

/// Agents differ on where a URL in prose ends, so each is taken to the next blank and to the next
/// punctuation.
pub fn urls_in(prose: &str) -> Vec<&str> {
    fn from_scheme(token: &str) -> Option<&str> {
        let (before, _) = token.split_once("://")?;
        let url = token.get(
            before
                .trim_end_matches(|c: char| c.is_ascii_alphanumeric())
                .len()..,
        )?;
        Some(url.trim_end_matches(['.', ',', ';', ':', '!', '?', ')', ']', '>', '"', '\'', '`']))
    }
    let mut urls = Vec::new();
    for token in prose.split_whitespace() {
        let whole = from_scheme(token);
        let pieces = token
            .split([',', ';', '(', ')', '<', '>', '"', '\'', '`', '|'])
            .filter_map(from_scheme);
        urls.extend(
            whole
                .into_iter()
                .chain(pieces.filter(|piece| Some(*piece) != whole)),
        );
    }
    urls
}

fn paths(facts: &mut Facts, kind: ToolKind, tool: &Tool, call: &Call) -> Result<(), InputError> {
    let mut paths = strings(call.input, kind.fields())?;
    if tool.name == "apply_patch" {
        let patches = call.input.as_str().map_or_else(
            || strings(call.input, PATCH_FIELDS),
            |patch| Ok(Texts::from_slice(&[patch])),
        )?;
        for patch in patches {
            let named = patch_paths(patch);
            if named.is_empty() {
                return Err(InputError::Mistyped("patch", "a patch that names a file"));
            }
            paths.extend(named);
        }
        if paths.is_empty() {
            return Err(InputError::Missing("patch"));
        }
    } else if matches!(kind, ToolKind::Search | ToolKind::List)
        // Most agents ignore `paths`, and then search the current folder.
        && strings(call.input, &["path", "dir_path"])?.is_empty()
    {
        paths.push(".");
    }
    let base = base(facts, call);
    let extent = if kind == ToolKind::Search {
        crate::search_tools::sweep(call.input, &base).into()
    } else {
        Extent::Itself
    };
    let pattern = (kind == ToolKind::List).then(|| field(call.input, "pattern")?.as_str());
    let escape = pattern.flatten().and_then(escape);
    for path in required(kind, &paths)? {
        each_reading(path, &mut |path| {
            let path = expand_home(path, facts.context);
            add_path(facts, &base, &path, kind, &extent, Need::Rule);
            if let Some(escape) = escape {
                let escape =
                    escape.map_or(ANYWHERE.into(), |root| expand_home(root, facts.context));
                add_path(
                    facts,
                    &join(&base, &path),
                    &escape,
                    kind,
                    &extent,
                    Need::Rule,
                );
            }
        });
    }
    Ok(())
}

/// The folder in which the call's relative paths start.
fn base<'a>(facts: &mut Facts<'a>, call: &Call) -> Cow<'a, [u8]> {
    let own = facts.anchors.cwd.clone();
    call.cwd.map_or(own.clone(), |cwd| {
        facts
            .locate(&own, &expand_home(cwd, facts.context))
            .written
            .into()
    })
}

pub fn is_path_field(tool: &Tool, name: &str) -> bool {
    let name = name.strip_suffix('s').unwrap_or(name);
    name == "path"
        || name.ends_with("_path")
        || name.ends_with("Path")
        || (name == "source" || name == "destination") && tool.writes_by_name()
}

/// The fields of an MCP tool, or of any other unknown tool, that seem to name files. Only deny and
/// ask rules see them.
fn path_fields(facts: &mut Facts, tool: &Tool, call: &Call) {
    let fields = call
        .input
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(name, _)| is_path_field(tool, name));
    let values = fields.flat_map(|(_, value)| {
        value
            .as_array()
            .map_or(std::slice::from_ref(value), Vec::as_slice)
    });
    let accesses: &[ToolKind] = if tool.only_reads_by_name() {
        &[ToolKind::Read]
    } else {
        &[ToolKind::Read, ToolKind::Write]
    };
    if values.clone().any(is_omitted) {
        for access in accesses {
            add_path(
                facts,
                b"/",
                ANYWHERE,
                *access,
                &Extent::Itself,
                Need::Unlisted,
            );
        }
    }
    for path in values
        .filter_map(Value::as_str)
        .filter(|path| !path.is_empty())
    {
        let base = base(facts, call);
        let path = path.strip_prefix("file://").unwrap_or(path);
        each_reading(path, &mut |path| {
            let path = expand_home(path, facts.context);
            accesses.iter().for_each(|access| {
                add_path(
                    facts,
                    &base,
                    &path,
                    *access,
                    &Extent::Itself,
                    Need::Unlisted,
                )
            });
        });
    }
}

/// A path as given, trimmed, and also unescaped: agents tidy a path in these ways after it has been
/// checked.
fn each_reading(path: &str, visit: &mut dyn FnMut(&str)) {
    visit(path);
    let trimmed = path.trim_matches(|c: char| c.is_whitespace() || c == '\u{FEFF}');
    if trimmed.len() < path.len() {
        visit(trimmed);
    }
    if has_byte(trimmed.as_bytes(), b'\\') {
        let escapes = |at: usize| {
            trimmed
                .get(at + 1..)
                .is_some_and(|rest| rest.starts_with(|c| ESCAPED_IN_PATHS.contains(c)))
        };
        let unescaped: String = trimmed
            .char_indices()
            .filter(|&(at, c)| c != '\\' || !escapes(at))
            .map(|(_, c)| c)
            .collect();
        if unescaped.len() < trimmed.len() {
            visit(&unescaped);
        }
    }
}

/// Where a listing starts if its pattern leaves the root. `Some(None)` if that is unknown.
fn escape(pattern: &str) -> Option<Option<&str>> {
    let wildcard = pattern.find(['*', '?', '[', '{']).unwrap_or(pattern.len());
    let folder = memchr::memrchr(b'/', head(pattern.as_bytes(), wildcard)).map_or(0, |at| at + 1);
    let (root, rest) = pattern.split_at_checked(folder)?;
    let climbs = |text: &str| {
        text.split(['/', '{', ',', '}'])
            .any(|segment| segment == "..")
    };
    // `{/etc,src}/*` and `{,src}/etc/*` can start at the root.
    let restarts = root.is_empty()
        && rest.starts_with('{')
        && ["{/", ",/", "{~", ",~", "{,", ",}"]
            .iter()
            .any(|start| rest.contains(start));
    if climbs(rest) || restarts {
        Some(None)
    } else {
        (root.starts_with(['/', '~']) || climbs(root)).then_some(Some(root))
    }
}

fn add_path(
    facts: &mut Facts,
    base: &[u8],
    written: &[u8],
    access: ToolKind,
    extent: &Extent,
    need: Need,
) {
    if !facts.is_exhausted() {
        facts
            .locate(base, written)
            .into_files(access, extent)
            .for_each(|file| facts.push(Subject::File(file), need));
    }
}

/// The paths in a patch of Codex's format, or else in a unified diff.
pub fn patch_paths(patch: &str) -> Vec<&str> {
    fn after<'a>(line: &'a str, headers: &[&str]) -> Option<&'a str> {
        headers
            .iter()
            .find_map(|header| line.strip_prefix(header))
            .map(str::trim)
    }
    let named: Vec<&str> = patch
        .lines()
        .filter_map(|line| after(line.trim_start(), PATCH_HEADERS))
        .collect();
    if patch.trim_start().starts_with("*** Begin Patch") {
        return named;
    }
    let diffed = patch
        .lines()
        .filter_map(|line| after(line, DIFF_HEADERS)?.split('\t').next());
    // A change of mode, or an empty file, is named on this line alone.
    let headed = patch.lines().filter_map(|line| {
        let pair = line.strip_prefix("diff --git ")?;
        pair.get(pair.rfind(" b/").or_else(|| pair.rfind(" \"b/"))? + 1..)
    });
    let diffed = diffed
        .chain(headed)
        .filter(|path| *path != "/dev/null")
        .map(|path| path.trim_matches('"'));
    named
        .into_iter()
        .chain(diffed.map(|path| after(path, &["a/", "b/"]).unwrap_or(path)))
        .collect()
}

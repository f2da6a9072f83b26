//! Cuts a manifest into front matter and body, and gets the keys out of front matter that is not
//! valid YAML.

use skillgate_text::yaml::{self, Field, Node, Value};
use std::collections::HashSet;

use super::keys::Key;
use crate::Note;

const MAX_FRONT_MATTER_BYTES: usize = 64 << 10;

/// Anchors and aliases may copy this many times the size of the text.
const MAX_EXPANSION: usize = 5;

/// How many lines to search for misplaced front matter.
const HEAD_LINES: usize = 64;

/// The line of the file on which the YAML starts.
const FIRST_LINE: usize = 2;

pub(super) struct Document<'a> {
    pub fields: Vec<Field>,
    pub body: &'a str,
    /// Why there is no front matter, or why it had to be read piece by piece.
    pub irregularity: Option<Note>,
}

pub fn parse(text: &str) -> Result<Document<'_>, Note> {
    let mut lines = lines(text);
    if !lines.next().is_some_and(|(line, _)| is_fence(line)) {
        return without_front_matter(text);
    }
    let mut block = Vec::new();
    let mut bytes = 0;
    for (line, rest) in lines {
        if !is_fence(line) {
            bytes += line.len() + 1;
            block.push(line);
        } else if bytes > MAX_FRONT_MATTER_BYTES {
            return Err(Note::at(
                1,
                format!(
                    "the front matter is over {} KiB",
                    MAX_FRONT_MATTER_BYTES >> 10
                ),
            ));
        } else {
            let (fields, irregularity) = fields(&block)?;
            return Ok(Document {
                fields,
                body: rest,
                irregularity,
            });
        }
    }
    Err(Note::at(
        1,
        "the front matter is never closed by a `---` line",
    ))
}

/// Each line without its ending, and the text after it. YAML ends lines at a lone CR too.
fn lines(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut rest = text;
    std::iter::from_fn(move || {
        if rest.is_empty() {
            return None;
        }
        let (line, after) = rest.split_at(rest.find(['\r', '\n']).unwrap_or(rest.len()));
        rest = after
            .strip_prefix("\r\n")
            .or_else(|| after.strip_prefix(['\r', '\n']))
            .unwrap_or(after);
        Some((line, rest))
    })
}

fn is_fence(line: &str) -> bool {
    line.trim_end() == "---"
}

/// Loading with no settings is safe unless the author meant to restrict something.
fn without_front_matter(text: &str) -> Result<Document<'_>, Note> {
    const CAUSE: &str = "the first line is not `---`";
    // The search stops at a code block, which is a sample. One that opens on the first line is
    // searched, since it wraps a manifest pasted from a chat.
    let head = lines(text).take(HEAD_LINES).enumerate();
    let head: Vec<&str> = head
        .map_while(|(index, (line, _))| (index == 0 || !line.starts_with("```")).then_some(line))
        .collect();
    let fenced = head
        .iter()
        .rposition(|line| line.trim_start().starts_with("---"))
        .unwrap_or(0);
    for (number, line) in (1..)
        .zip(head.iter().take(fenced))
        .filter(|(_, line)| line.contains(':'))
    {
        if let Some(key) =
            Key::on_line(line).filter(|key| !matches!(key, Key::AllowedTools | Key::Toolsets))
        {
            return Err(Note::at(
                number,
                format!("{CAUSE}, so `{}` would be lost", key.name()),
            ));
        }
    }
    let note = Note::at(
        1,
        format!("{CAUSE}, so the file has no front matter and no settings"),
    );
    Ok(Document {
        fields: Vec::new(),
        body: text,
        irregularity: Some(note),
    })
}

fn fields(block: &[&str]) -> Result<(Vec<Field>, Option<Note>), Note> {
    let (fields, irregularity) = match parse_lines(block, FIRST_LINE) {
        Ok(fields) => (fields, None),
        Err(error) => {
            let message = format!(
                "the front matter is not valid YAML ({}), so each key was read alone",
                error.message
            );
            (recover(block)?, Some(Note::at(error.line, message)))
        }
    };
    if let Some(merge) = fields.iter().find(|field| field.key == "<<") {
        return Err(Note::at(
            merge.line,
            "`<<` is not supported at the top level: write the keys out",
        ));
    }
    // An unclosed quote or bracket can take in the keys below it and still be valid YAML.
    let key_lines: HashSet<usize> = fields.iter().map(|field| field.line).collect();
    let unread =
        |(number, line): &(usize, &&str)| !key_lines.contains(number) && key_of(line).is_some();
    refuse_swallowed_keys((FIRST_LINE..).zip(block).filter(unread))?;
    Ok((fields, irregularity))
}

fn recover(block: &[&str]) -> Result<Vec<Field>, Note> {
    let mut fields = Vec::new();
    let mut line = FIRST_LINE;
    for piece in block.chunk_by(|_, next| key_of(next).is_none()) {
        match parse_lines(piece, line) {
            Ok(parsed) => fields.extend(parsed),
            Err(error) => fields.extend(as_plain_text(piece, line, &error)?),
        }
        line += piece.len();
    }
    Ok(fields)
}

fn as_plain_text(piece: &[&str], line: usize, error: &Note) -> Result<Option<Field>, Note> {
    let head = piece.first().and_then(|first| key_of(first));
    if let Some((key, _)) =
        head.filter(|(key, value)| Key::exact(key).or_else(|| Key::meant(key, value)).is_some())
    {
        return Err(Note::at(
            line,
            format!("`{key}` is not valid YAML ({})", error.message),
        ));
    }
    refuse_swallowed_keys((line..).zip(piece))?;
    Ok(head.map(|(key, first)| {
        let parts: Vec<&str> = [first]
            .into_iter()
            .chain(piece.iter().skip(1).copied())
            .map(str::trim)
            .collect();
        let value = Value::Text {
            text: parts.join("\n").trim().to_owned(),
            plain: false,
        };
        Field {
            key: key.to_owned(),
            exact_key: None,
            line,
            node: Node {
                line,
                span: 0..0,
                bytes: None,
                is_tagged: false,
                value,
            },
        }
    }))
}

fn refuse_swallowed_keys<'a>(
    mut lines: impl Iterator<Item = (usize, &'a &'a str)>,
) -> Result<(), Note> {
    match lines.find_map(|(number, line)| Some((number, Key::on_line(line)?))) {
        None => Ok(()),
        Some((number, key)) => Err(Note::at(
            number,
            format!(
                "this looks like `{}` but is not read as a key: check indentation, colon and \
                 quotes",
                key.name()
            ),
        )),
    }
}

/// The key of an unindented `key:` line, and the rest of the line.
fn key_of(line: &str) -> Option<(&str, &str)> {
    let (key, rest) = line.split_once(':')?;
    let key = key.trim_end().trim_matches(['"', '\'']);
    let is_word = key.starts_with(|c: char| c.is_alphanumeric() || c == '_')
        && key
            .chars()
            .all(|c| c.is_alphanumeric() || matches!(c, '-' | '_' | '.'));
    is_word.then_some((key, rest))
}

/// Reads one mapping whose text begins on line `first_line` of the file.
fn parse_lines(lines: &[&str], first_line: usize) -> Result<Vec<Field>, Note> {
    let source = lines.join("\n") + "\n";
    let parsed = yaml::parse(
        &source,
        first_line,
        yaml::Allowance {
            bytes: source.len() * MAX_EXPANSION,
            per_value: 1,
        },
    );
    let mut documents = parsed
        .map_err(|error| match error.problem {
            yaml::Problem::TooLarge => Note::at(
                error.line,
                format!("it expands to more than {MAX_EXPANSION} times its size"),
            ),
            problem => Note::at(error.line, problem.to_string()),
        })?
        .into_iter();
    match (documents.next().map(|root| root.value), documents.next()) {
        (_, Some(extra)) => Err(Note::at(extra.line, "a second document begins")),
        (None | Some(Value::Null), _) => Ok(Vec::new()),
        (Some(Value::Map(fields)), _) => Ok(fields),
        _ => Err(Note::at(first_line, "expected `key: value`")),
    }
}

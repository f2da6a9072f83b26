//! Lists of tools, which hold commas and spaces both between entries and inside them.

use skillgate_engine::Rule;

/// Splits at commas and white space outside parentheses, and drops empty parts.
///
/// The pattern of `tool:argument=pattern` keeps its spaces. It ends at a comma, a line's end or the
/// next scoped rule.
pub fn split_tool_list(text: &str) -> Vec<String> {
    let mut depth = 0;
    let pieces = text.split_inclusive(|character: char| {
        depth = depth_after(depth, character);
        depth == 0 && (character == ',' || character.is_whitespace())
    });
    let mut entries: Vec<String> = Vec::new();
    let mut in_pattern = false;
    for piece in pieces {
        let word = piece.strip_suffix(',').unwrap_or(piece);
        match entries.last_mut() {
            Some(entry) if in_pattern && !starts_scoped_rule(word) => entry.push_str(word),
            _ => {
                in_pattern = has_condition(word);
                entries.push(word.to_owned());
            }
        }
        in_pattern &= !piece.ends_with([',', '\n']);
    }
    entries
        .iter()
        .map(|entry| entry.trim().to_owned())
        .filter(|entry| !entry.is_empty())
        .collect()
}

/// A message if an entry from [`split_tool_list`] could also be read as two, as `shell:cmd=ls Read`
/// could.
pub fn ambiguity(entry: &str) -> Option<String> {
    let words: Vec<_> = entry
        .split_whitespace()
        .skip(1)
        .filter(|_| has_condition(entry))
        .collect();
    let is_tool = |word: &&str| {
        (word.starts_with("mcp") || !word.contains(['*', '?', '['])) && is_known(word)
    };
    // Within a command, such as `git grep *`, a plain word is not taken for the tool of that name.
    let stands_out =
        |word: &&str| word.contains(|letter: char| letter.is_uppercase() || "_:".contains(letter));
    let word = words
        .iter()
        .copied()
        .filter(stands_out)
        .chain(words.last().copied())
        .find(is_tool)?;
    Some(format!(
        "`{word}` could be a tool or part of the pattern; put a comma before it, or write a YAML \
         list"
    ))
}

/// Whether the text starts as Docker Agent's `tool:argument=pattern` does.
pub fn has_condition(text: &str) -> bool {
    let is_name = |name: &str| {
        name.chars()
            .all(|letter| letter.is_alphanumeric() || "_-".contains(letter))
    };
    let Some((tool, argument)) = text
        .split_once('=')
        .and_then(|(start, _)| start.rsplit_once(':'))
    else {
        return false;
    };
    !tool.contains(|letter: char| letter == '(' || letter.is_whitespace())
        && !argument.is_empty()
        && is_name(argument)
}

fn starts_scoped_rule(word: &str) -> bool {
    word.starts_with(char::is_alphabetic)
        && (has_condition(word) || word.contains('('))
        && is_known(word)
}

pub fn is_known(text: &str) -> bool {
    Rule::parse(text).is_ok_and(|rule| rule.names_known_tool())
}

/// Like [`split_tool_list`], but also after each closing parenthesis and at the `;` or `|` that may
/// follow it.
pub fn split_run_on_rules(text: &str) -> Vec<String> {
    let mut depth = 0;
    let pieces = text.split_inclusive(|character| {
        depth = depth_after(depth, character);
        depth == 0 && character == ')'
    });
    pieces
        .flat_map(|piece| split_tool_list(piece.trim_start_matches([' ', ';', '|'])))
        .collect()
}

/// How many parentheses are open after `text`, given that `depth` were before it.
pub fn open_parentheses(depth: usize, text: &str) -> usize {
    text.chars().fold(depth, depth_after)
}

fn depth_after(depth: usize, character: char) -> usize {
    match character {
        '(' => depth + 1,
        ')' => depth.saturating_sub(1),
        _ => depth,
    }
}

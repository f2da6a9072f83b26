//! Lists of tools, which hold commas and spaces both between entries and inside them.

/// Splits at commas and white space outside parentheses, and drops empty parts.
pub fn split_tool_list(text: &str) -> Vec<String> {
    let mut depth = 0;
    text.split(|character: char| {
        depth = depth_after(depth, character);
        depth == 0 && (character == ',' || character.is_whitespace())
    })
    .filter(|part| !part.is_empty())
    .map(|part| part.trim().to_owned())
    .collect()
}

/// Rejoins, with `", "`, the items of a `[...]` list that YAML cut at a comma inside parentheses.
///
/// A parenthesis that never closes takes the rest of the list with it, so no piece of a specifier becomes an entry.
pub fn rejoin_flow_items(items: Vec<String>) -> Vec<String> {
    let mut entries: Vec<String> = Vec::new();
    let mut depth = 0;
    for item in items {
        match entries.last_mut() {
            Some(entry) if depth > 0 => entry.extend([", ", item.trim()]),
            _ => entries.push(item.trim().to_owned()),
        }
        depth = open_parentheses(depth, &item);
    }
    entries
}

/// How many parentheses are open after `text`, given that `depth` were before it.
pub(crate) fn open_parentheses(depth: usize, text: &str) -> usize {
    text.chars().fold(depth, depth_after)
}

fn depth_after(depth: usize, character: char) -> usize {
    match character {
        '(' => depth + 1,
        ')' => depth.saturating_sub(1),
        _ => depth,
    }
}

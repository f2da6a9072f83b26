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

/// Like [`split_tool_list`], but also after each closing parenthesis and at the `;` or `|` that may follow it.
pub(crate) fn split_run_on_rules(text: &str) -> Vec<String> {
    let mut depth = 0;
    let pieces = text.split_inclusive(|character| {
        depth = depth_after(depth, character);
        depth == 0 && character == ')'
    });
    pieces.flat_map(|piece| split_tool_list(piece.trim_start_matches([' ', ';', '|']))).collect()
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

//! What Claude Code does while it loads a skill. It runs `` !`command` `` and blocks fenced with
//! ` ```! `, and attaches each file that is named as `@path`.

use std::path::Path;

use crate::skills::Invocation;

pub fn commands(invocation: &Invocation<'_>) -> Vec<String> {
    let text = filled_in(invocation);
    let mut commands = Vec::new();
    for (opening, closing) in [("```!", "```"), ("!`", "`")] {
        for (at, _) in text.match_indices(opening) {
            let (before, rest) = text.split_at(at);
            let is_glued = before.ends_with(|letter: char| !letter.is_whitespace());
            let command = rest
                .strip_prefix(opening)
                .and_then(|it| it.split_once(closing));
            let command = command
                .map(|(command, _)| command.trim())
                .unwrap_or_default();
            if !command.is_empty() && (closing == "```" || !is_glued) {
                commands.push(command.to_owned());
            }
        }
    }
    commands.extend(mentions(&text).filter_map(|name| reading(name, invocation.cwd)));
    commands
}

/// The words after an `@`, as in `@a.txt`, `@a.txt#L1-5` and `@"my file"`.
fn mentions(text: &str) -> impl Iterator<Item = &str> {
    text.match_indices('@').filter_map(|(at, _)| {
        let (before, rest) = text.split_at(at);
        let rest = rest
            .strip_prefix('@')
            .filter(|_| !before.ends_with(char::is_alphanumeric))?;
        let name = match rest.strip_prefix('"') {
            Some(quoted) => quoted.split(['"', '\n']).next()?,
            None => rest
                .split(char::is_whitespace)
                .next()?
                .trim_end_matches(|it: char| !it.is_alphanumeric()),
        };
        name.split('#').next()
    })
}

/// An attached file is checked as the command that would show it.
fn reading(name: &str, cwd: &Path) -> Option<String> {
    let file = match name.strip_prefix("~/") {
        Some(rest) => std::env::home_dir()?.join(rest),
        None => cwd.join(name),
    };
    let quoted = shlex::try_quote(file.to_str().filter(|_| file.is_file())?).ok()?;
    Some(format!("cat {quoted}"))
}

/// Arguments are put in as text before any command is looked for, so they can be part of one. A
/// placeholder that is not filled in reads as a shell variable, whose value is unknown.
fn filled_in(invocation: &Invocation<'_>) -> String {
    let Invocation {
        text,
        arguments,
        variables,
        ..
    } = invocation;
    let words = shlex::split(arguments);
    let words = words.unwrap_or_else(|| arguments.split_whitespace().map(Into::into).collect());
    let word = |digits: &str| words.get(digits.parse::<usize>().ok()?).map(String::as_str);
    let mut pieces = text.split('$');
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let indexed = || {
            let (digits, rest) = piece.strip_prefix("ARGUMENTS[")?.split_once(']')?;
            Some((word(digits)?, rest))
        };
        let numbered = || {
            let rest = piece.trim_start_matches(|letter: char| letter.is_ascii_digit());
            Some((word(piece.strip_suffix(rest)?)?, rest))
        };
        let named = || {
            let (name, rest) = piece.strip_prefix('{')?.split_once('}')?;
            let (_, value) = variables.iter().find(|(known, _)| *known == name)?;
            Some((*value, rest))
        };
        let all = || Some((*arguments, piece.strip_prefix("ARGUMENTS")?));
        let found = indexed().or_else(all).or_else(numbered).or_else(named);
        filled.extend(<[&str; 2]>::from(found.unwrap_or(("$", piece))));
    }
    filled
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_are_found_with_their_placeholders_filled_in() {
        for (text, expected) in [
            (
                "Status: !`git status` and\n!`ls`",
                &["git status", "ls"][..],
            ),
            ("```!\r\nmake\r\nmake test\r\n```", &["make\r\nmake test"]),
            ("Wow!`code`, `!` and !``", &[]),
            ("!`git $0 $ARGUMENTS[1] $2`", &["git push a b $2"]),
            ("a@Cargo.toml @absent @src @", &[]),
            ("!`git $ARGUMENTS`", &["git push 'a b'"]),
            (
                "!`${CLAUDE_SKILL_DIR}/run ${OTHER} $`",
                &["/s/run ${OTHER} $"],
            ),
        ] {
            let invocation = Invocation {
                text,
                cwd: Path::new(env!("CARGO_MANIFEST_DIR")),
                arguments: "push 'a b'",
                variables: &[("CLAUDE_SKILL_DIR", "/s")],
            };
            assert_eq!(commands(&invocation), expected, "{text}");
        }
    }
}

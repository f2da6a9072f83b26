//! Compares what bash did with the engine's actions.

use skillgate_engine::{Action, ActionKind};

use crate::scratch::Observed;

/// The words of a command's text, as far as they are known.
struct Foreseen {
    words: Vec<String>,
    /// Set if unknown text follows, which may be any words. It holds the known start of the first.
    open: Option<String>,
}

impl Foreseen {
    fn read(text: &str) -> Self {
        let mut words = Vec::new();
        let mut word = String::new();
        let mut quoted = false;
        let mut characters = text.chars().peekable();
        while let Some(character) = characters.next() {
            match character {
                '…' => {
                    return Self {
                        words,
                        open: Some(word),
                    };
                }
                '\'' => quoted = !quoted,
                _ if quoted
                    || character.is_ascii_alphanumeric()
                    || "_-+=%@:,./".contains(character) =>
                {
                    word.push(character);
                }
                '\\' if characters.next_if_eq(&'\'').is_some() => word.push('\''),
                '[' | ']' if word.is_empty() && matches!(characters.peek(), None | Some(' ')) => {
                    word.push(character)
                }
                ' ' => words.push(std::mem::take(&mut word)),
                _ => {
                    return Self {
                        words,
                        open: Some(word),
                    };
                }
            }
        }
        words.push(word);
        Self { words, open: None }
    }

    /// An argument with one of the `markers` in it is shown as written, but `xargs` or `find`
    /// replaces it.
    fn matches(&self, assignments: usize, ran: &[String], markers: &[String]) -> bool {
        let mut ran = ran.iter();
        let mut words = self.words.iter().skip(assignments).peekable();
        if words.peek().is_none() {
            return false;
        }
        for (at, word) in words.enumerate() {
            if at > 0 && markers.iter().any(|marker| word.contains(marker)) {
                return true;
            }
            if ran.next() != Some(word) {
                return false;
            }
        }
        match (&self.open, ran.next()) {
            (None, next) => next.is_none(),
            (Some(start), next) => {
                next.map_or("", String::as_str).starts_with(start)
                    || markers.iter().any(|text| start.contains(text))
            }
        }
    }
}

fn foresees(text: &str, ran: &[String], markers: &[String]) -> bool {
    let foreseen = Foreseen::read(text);
    let assignments = foreseen
        .words
        .iter()
        .take_while(|word| word.contains('='))
        .count();
    if foreseen.open.is_some() && assignments == foreseen.words.len() {
        // Only a shell parser could tell where an unknown value ends, so the program may be any
        // later word.
        let mut rests = text
            .match_indices(' ')
            .filter_map(|(at, _)| text.get(at + 1..));
        if rests.any(|rest| Foreseen::read(rest).matches(0, ran, markers)) {
            return true;
        }
    }
    (0..=assignments).any(|skipped| foreseen.matches(skipped, ran, markers))
}

/// What the `find` and `xargs` commands that ran were told to replace.
fn markers(observed: &Observed) -> Vec<String> {
    let mut markers = Vec::new();
    for (program, arguments) in observed
        .commands
        .iter()
        .filter_map(|command| command.split_first())
    {
        if program == "find" || program == "xargs" {
            markers.push("{}".to_owned());
        }
        let options = arguments
            .iter()
            .enumerate()
            .filter(|(_, word)| program == "xargs" && word.starts_with('-'));
        for (at, option) in options {
            match option
                .split_once("--replace=")
                .or_else(|| option.split_once(['I', 'i']))
            {
                Some((_, "")) => markers.extend(arguments.get(at + 1).cloned()),
                Some((_, marker)) => markers.push(marker.to_owned()),
                None => {}
            }
        }
    }
    markers
}

/// The programs that ran, and the files that were written, with no action for them.
pub fn misses(actions: &[Action], observed: &Observed) -> Vec<String> {
    let texts = |kind| {
        actions
            .iter()
            .filter(move |action| action.kind == kind)
            .map(|action| action.text.as_str())
    };
    let markers = markers(observed);
    let commands = observed
        .commands
        .iter()
        .filter(|ran| !texts(ActionKind::Command).any(|text| foresees(text, ran, &markers)));
    let files = observed
        .files
        .iter()
        .filter(|file| !texts(ActionKind::Write).any(|path| path == *file));
    commands
        .map(|ran| format!("ran {ran:?}"))
        .chain(files.map(|file| format!("wrote {file}")))
        .collect()
}

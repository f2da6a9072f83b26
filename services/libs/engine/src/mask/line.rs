//! A call's command line, and the texts that repeat parts of it. A part can look harmless alone, as
//! `echo secret` does without the pipe after it.

use std::{borrow::Cow, ops::Range};

use serde_json::Value;

use super::{CUT, OMITTED, SECRET, Scan, flow::Sink, scanned, word};
use crate::{
    ActionKind, Programs, ToolKind, quote,
    text::{into_shown, push_quoted},
};

/// Quotations in a reason that are matched with their actions.
const QUOTATIONS: usize = 32;
/// Hidden parts of a line that are looked for in other texts. Shorter ones occur by chance.
const REPEATED_PARTS: usize = 32;
const SHORTEST_REPEATED: usize = 6;

/// The command line in a shell tool's input. Empty if there is none.
pub fn command_line(input: &Value) -> Cow<'_, str> {
    let line = |field: &&str| match input.get(field)? {
        Value::String(line) => Some(Cow::from(line)),
        Value::Array(words) => {
            let mut line = Vec::new();
            for word in words.iter().filter_map(Value::as_str) {
                push_quoted(&mut line, word.as_bytes());
                line.push(b' ');
            }
            line.pop();
            Some(into_shown(line).into())
        }
        _ => None,
    };
    let lines = ToolKind::Shell.fields().iter().filter_map(line);
    lines
        .reduce(|one, other| format!("{one}\n{other}").into())
        .unwrap_or_default()
}

pub struct Line<'a> {
    text: &'a str,
    programs: &'a Programs,
    masked: Cow<'a, str>,
    hidden: Vec<Range<usize>>,
    fed: Option<Sink>,
}

/// The texts of one action of a verdict.
pub struct ActionTexts<'t> {
    pub kind: ActionKind,
    pub text: &'t mut String,
    pub rule: &'t mut Option<String>,
    pub note: &'t mut Option<String>,
}

/// Each method that returns a `Cow` borrows if, and only if, the text stays as it is.
impl<'a> Line<'a> {
    pub fn new(text: &'a str, programs: &'a Programs) -> Self {
        let scan = Scan::of_script(text, programs, None);
        Self {
            text,
            programs,
            hidden: scan.hidden(),
            fed: scan.fed(),
            masked: scan.shown(),
        }
    }

    pub fn masked(&self) -> &str {
        &self.masked
    }

    pub fn is_clean(&self) -> bool {
        matches!(self.masked, Cow::Borrowed(_))
    }

    /// The byte ranges that are under a mask.
    pub(crate) fn hidden(&self) -> &[Range<usize>] {
        &self.hidden
    }

    /// One of its commands, or a sentence about it.
    pub fn script<'t>(&self, text: &'t str) -> Cow<'t, str> {
        if text == self.text {
            return match &self.masked {
                Cow::Borrowed(_) => text.into(),
                Cow::Owned(masked) => masked.clone().into(),
            };
        }
        let fed = self.fed.filter(|_| !self.masked.contains(text));
        self.unrepeated(Scan::of_script(text, self.programs, fed).shown())
    }

    pub fn rule<'t>(&self, text: &'t str) -> Cow<'t, str> {
        super::in_specifier(text, |specifier| self.script(specifier))
    }

    pub fn action<'t>(&self, kind: ActionKind, text: &'t str) -> Cow<'t, str> {
        // An undetermined action may be any piece of the line, such as part of a here-document.
        let is_hidden_in_line = |masked: &str| {
            let piece = masked.trim_end_matches(CUT);
            !self.is_clean() && scanned(self.text).contains(piece) && !self.masked.contains(piece)
        };
        match kind {
            ActionKind::Command => self.script(text),
            ActionKind::Undetermined => Some(self.script(text))
                .filter(|masked| !is_hidden_in_line(masked))
                .unwrap_or_else(|| OMITTED.to_owned().into()),
            _ => self.unrepeated(word(text)),
        }
    }

    /// Hides only what repeats a hidden part of the line, in a text of any kind and length.
    pub fn unrepeated<'t>(&self, text: Cow<'t, str>) -> Cow<'t, str> {
        let repeats_it_all = !self.hidden.is_empty() && text.contains(self.text);
        let text = match repeats_it_all {
            true => text.replace(self.text, &self.masked).into(),
            false => text,
        };
        let parts = self
            .hidden
            .iter()
            .filter_map(|it| self.text.get(it.clone()));
        parts
            .filter(|part| part.len() >= SHORTEST_REPEATED)
            .take(REPEATED_PARTS)
            .fold(text, |text, part| match text.contains(part) {
                true => text.replace(part, SECRET).into(),
                false => text,
            })
    }

    /// Masks a verdict's reason and actions in place.
    pub fn explanation<'t>(
        &self,
        reason: &mut String,
        actions: impl Iterator<Item = ActionTexts<'t>>,
    ) {
        let mut quotations = Vec::new();
        let mut replace = |was: &mut String, is: String| {
            let quoted = quote(was);
            if quotations.len() < QUOTATIONS && scanned(reason).contains(&quoted) {
                quotations.push((quoted, quote(&is)));
            }
            *was = is;
        };
        let mut notes = Vec::new();
        for action in actions {
            let masked = self.action(action.kind, action.text).into_owned();
            replace(action.text, masked);
            if let Some(rule) = action.rule {
                let masked = self.rule(rule).into_owned();
                replace(rule, masked);
            }
            notes.extend(action.note.as_mut());
        }
        for sentence in notes.into_iter().chain([reason]) {
            *sentence = self.requoted(scanned(sentence), &quotations);
        }
    }

    /// Masks a sentence. Quotations in it are cut and escaped, so the masker cannot parse them;
    /// each is replaced by a quotation of the masked text.
    fn requoted(&self, sentence: &str, quotations: &[(String, String)]) -> String {
        let Some(((was, is), others)) = quotations.split_first() else {
            return self.script(sentence).into_owned();
        };
        sentence
            .split(was.as_str())
            .map(|piece| self.requoted(piece, others))
            .collect::<Vec<_>>()
            .join(is)
    }
}

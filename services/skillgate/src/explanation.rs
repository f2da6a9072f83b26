//! A verdict, laid out for people.

use anstyle::Style;
use skillgate_engine::{Action, Decision, Verdict};
use unicode_width::UnicodeWidthStr;

use crate::terminal::{BAD, CAUTION, DIM, GOOD, STRONG, visible};

/// A longer action widens only its own row.
const MAX_ACTION_WIDTH: usize = 48;

/// The decision and its reason, a row for each action, and the rules that would allow the call.
pub fn explain(verdict: &Verdict, is_left_to_agent: bool) -> String {
    let (word, style) = headline(verdict.decision, is_left_to_agent);
    let mut text = format!("{style}{}{style:#}: {}\n", word, visible(&verdict.reason));
    if !verdict.actions.is_empty() {
        text.push('\n');
        text.push_str(&table(&verdict.actions));
    }
    let wider = if verdict.wider_suggestions == verdict.suggestions {
        &[]
    } else {
        &*verdict.wider_suggestions
    };
    for (heading, rules) in [
        ("To allow it, add:", &*verdict.suggestions),
        ("To allow all such calls, add:", wider),
    ] {
        if !rules.is_empty() {
            text.extend(["\n", heading, "\n"]);
            text.extend(
                rules
                    .iter()
                    .map(|rule| format!("  {STRONG}{}{STRONG:#}\n", visible(rule))),
            );
        }
    }
    text
}

pub fn table(actions: &[Action]) -> String {
    let rows: Vec<_> = actions
        .iter()
        .map(|action| (action, action.kind.to_string(), visible(&action.text)))
        .collect();
    let kind_width = rows
        .iter()
        .map(|(_, kind, _)| kind.len())
        .fold("KIND".len(), usize::max);
    let lengths = rows.iter().map(|(_, _, text)| text.width());
    let width = lengths
        .filter(|length| *length <= MAX_ACTION_WIDTH)
        .fold("ACTION".len(), usize::max);
    let mut table = format!(
        "  {DIM}DECISION  {:kind_width$}  {:width$}  WHY{DIM:#}\n",
        "KIND", "ACTION"
    );
    table.extend(rows.iter().map(|(action, kind, text)| {
        let style = style_of(action.decision);
        let decision = action.decision.to_string();
        let padding = " ".repeat(width.saturating_sub(text.width()));
        format!(
            "  {style}{decision:8}{style:#}  {kind:kind_width$}  {text}{padding}  {}\n",
            visible(&why(action))
        )
    }));
    table
}

fn why(action: &Action) -> String {
    let origin = match (&action.rule, &action.source) {
        (Some(rule), Some(source)) => Some(format!("{rule} from {source}")),
        (rule, source) => rule
            .clone()
            .or_else(|| source.as_ref().map(ToString::to_string)),
    };
    match (origin, action.note.clone()) {
        (Some(origin), Some(note)) => format!("{origin}; {note}"),
        (origin, note) => origin.or(note).unwrap_or_else(|| "no rule".to_owned()),
    }
}

/// The one word for an answer, and its style.
pub fn headline(decision: Decision, is_left_to_agent: bool) -> (String, Style) {
    match is_left_to_agent {
        true => ("agent".to_owned(), STRONG),
        false => (decision.to_string(), style_of(decision)),
    }
}

pub fn style_of(decision: Decision) -> Style {
    match decision {
        Decision::Allow => GOOD,
        Decision::Ask => CAUTION,
        Decision::Deny => BAD,
    }
}

//! Turns rulings into a verdict that a person can read. Its size is bounded whatever the call's.

use std::borrow::Cow;

use smallvec::SmallVec;

use crate::{
    Action, ActionKind, Cause, Decision, Entry, Mode, Source, ToolKind, Verdict,
    facts::{Fact, Need, Subject, Word},
    folders::Evidence,
    guard::GuardKind,
    judge::{Grounds, Ruling},
    limits, path,
    programs::{Kind, Syntax},
    rule::CallView,
    scan::is_printable_ascii,
    text::{excerpt, has_unknown, head, last_name, quotation},
};

const REASON_BYTES: usize = 128;

/// Short, on one line and safe to print.
fn tidy(text: &str) -> Cow<'_, str> {
    if text.len() <= limits::QUOTED_BYTES && is_printable_ascii(text) {
        return text.into();
    }
    let short = quotation(text.as_bytes());
    // The second range holds the controls that reorder text on screen.
    let is_control =
        |c: char| c.is_control() || matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
    if !short.contains(is_control) {
        return short.into();
    }
    let mut spelled = String::with_capacity(short.len() * 2);
    for character in short.chars() {
        if is_control(character) {
            spelled.extend(character.escape_default())
        } else {
            spelled.push(character)
        }
    }
    spelled.into()
}

/// A text as a reason quotes it: in backticks, cut short and with its controls spelled out.
pub fn quote(text: &str) -> String {
    ["`", &tidy(text), "`"].concat()
}

pub fn source(source: &Source) -> Cow<'static, str> {
    match source.parts() {
        (words, "") => words.into(),
        (words, name) => tidy(&[words, name].concat()).into_owned().into(),
    }
}

fn clipped(text: &str) -> String {
    if text.len() <= limits::ACTION_BYTES {
        text.to_owned()
    } else {
        excerpt(text.as_bytes(), limits::ACTION_BYTES)
    }
}

/// Denies a call as a whole, before any action of it is judged.
pub fn refusal(
    tool: &str,
    cause: Cause,
    why: &str,
    source: Option<&Source>,
    might_be_denied: bool,
) -> Verdict {
    let action = Action {
        kind: ActionKind::Tool,
        text: clipped(tool),
        decision: Decision::Deny,
        cause: Some(cause),
        rule: None,
        source: source.cloned(),
        note: Some(why.to_owned()),
    };
    let reason = format!("{} is denied because {why}", quote(tool));
    Verdict::new(Decision::Deny, reason, vec![action], might_be_denied)
}

pub fn verdict(scene: &CallView, rulings: &[Ruling]) -> Verdict {
    let mode = scene.facts.context.mode;
    let mut listed: SmallVec<[(&Fact, &Grounds); 8]> = SmallVec::new();
    for (fact, Ruling { grounds, .. }) in scene.facts.list.iter().zip(rulings) {
        if fact.need != Need::Unlisted || grounds.decision() != Decision::Allow {
            listed.push((fact, grounds));
        }
    }
    let omitted = listed.len().saturating_sub(limits::LISTED_ACTIONS);
    if omitted > 0 {
        listed.sort_by_key(|(fact, grounds)| std::cmp::Reverse(weight(fact, grounds)));
        listed.truncate(limits::LISTED_ACTIONS);
    }
    let mut actions: Vec<Action> = listed
        .iter()
        .map(|&(fact, grounds)| action(scene, fact, *grounds))
        .collect();
    // The reason describes the heaviest action. `rev` makes the first win a tie.
    let leading = listed
        .iter()
        .zip(&actions)
        .rev()
        .max_by_key(|((fact, grounds), _)| weight(fact, grounds));
    let (decision, mut reason) = match leading {
        Some((&(fact, grounds), action)) => {
            (grounds.decision(), reason(scene, fact, *grounds, action))
        }
        None => (Decision::Deny, "the call has nothing to judge".to_owned()),
    };
    for at in (1..actions.len()).rev() {
        if actions
            .get(at)
            .is_some_and(|action| head(&actions, at).contains(action))
        {
            actions.remove(at);
        }
    }
    if decision == Decision::Allow && actions.len() > 1 {
        reason.push_str(", and the rest of the call is covered too");
    } else if decision == Decision::Ask && mode == Mode::DontAsk {
        reason.push_str(", and dont-ask mode denies whatever would ask");
    }
    if let Some(last) = actions.last().filter(|_| omitted > 0) {
        actions.push(Action {
            kind: ActionKind::Tool,
            text: format!("{omitted} more actions"),
            decision: last.decision,
            cause: None,
            rule: None,
            source: None,
            note: Some("not listed; none is stricter".to_owned()),
        });
    }
    let might_be_denied = rulings.iter().any(|ruling| ruling.might_be_denied);
    Verdict::new(in_mode(decision, mode), reason, actions, might_be_denied)
}

fn in_mode(decision: Decision, mode: Mode) -> Decision {
    if decision == Decision::Ask && mode == Mode::DontAsk {
        Decision::Deny
    } else {
        decision
    }
}

/// Orders actions by how well they explain the verdict.
fn weight(fact: &Fact, grounds: &Grounds) -> (Decision, u8) {
    let telling = match grounds {
        Grounds::Rule(entry) if matches!(entry.source, Source::Skill { .. }) => 7,
        Grounds::Rule(_) | Grounds::Reaches(_, Evidence::Found(_)) => 6,
        // Above all that names no rule, so that a list which is cut still shows that a rule restricts.
        Grounds::Might(_) | Grounds::Reaches(..) => 5,
        Grounds::Uncovered {
            guard: Some(guard), ..
        } if guard.is_about_rights() => 4,
        Grounds::Uncovered { withheld, guard } if withheld.is_some() || guard.is_some() => 3,
        _ if matches!(fact.subject, Subject::Undetermined { .. }) => 2,
        _ => u8::from(fact.need == Need::Rule),
    };
    (grounds.decision(), telling)
}

fn action(scene: &CallView, fact: &Fact, grounds: Grounds) -> Action {
    let (kind, text) = match &fact.subject {
        Subject::Tool => (ActionKind::Tool, clipped(&scene.tool.name)),
        Subject::Name(name) => (
            ActionKind::Tool,
            format!("{}({})", clipped(&scene.tool.name), clipped(name)),
        ),
        Subject::Command(command) if command.words.is_empty() && command.assignments.is_empty() => {
            (ActionKind::Command, ":".to_owned())
        }
        Subject::Command(command) => (ActionKind::Command, command.text()),
        Subject::File(file) => {
            let text = file
                .word
                .as_ref()
                .map_or_else(|| path::display(&file.path), |word| word.quoted());
            (
                if file.access.writes() {
                    ActionKind::Write
                } else {
                    ActionKind::Read
                },
                text,
            )
        }
        Subject::Url(address) => (ActionKind::Fetch, clipped(&address.text)),
        Subject::Undetermined { text, .. } => (ActionKind::Undetermined, text.clone()),
    };
    let (rule, source) = match grounds {
        Grounds::Rule(entry) | Grounds::Might(entry) | Grounds::Reaches(entry, _) => {
            (Some(clipped(entry.rule.text())), Some(entry.source.clone()))
        }
        Grounds::OutsideCeiling(source) => (None, Some(source.clone())),
        _ => (None, None),
    };
    let about_subject = match &fact.subject {
        Subject::Undetermined { why, .. } => Some(format!("undetermined: {why}")),
        Subject::File(file) if file.linked => Some("reached through a link".to_owned()),
        _ => None,
    };
    let note = match (about_subject, note(grounds)) {
        (Some(first), Some(second)) => Some(first + "; " + &second),
        (first, second) => first.or(second),
    };
    let decision = in_mode(grounds.decision(), scene.facts.context.mode);
    Action {
        kind,
        text,
        decision,
        cause: Some(grounds.cause()),
        rule,
        source,
        note,
    }
}

fn note(grounds: Grounds) -> Option<String> {
    Some(match grounds {
        Grounds::Rule(_) => return None,
        Grounds::Might(_) => "the rule might match".to_owned(),
        Grounds::Free(why) => why.to_owned(),
        Grounds::Uncovered { withheld, guard } => match withheld {
            Some(entry) => format!("{} is withheld in auto mode", quote(entry.rule.text())),
            None => guarded(guard?).to_owned(),
        },
        Grounds::Reaches(_, Evidence::Found(path)) => format!("it reaches {}", quote(path)),
        Grounds::Reaches(_, Evidence::TooLarge) => "too large to look through".to_owned(),
        Grounds::Reaches(_, Evidence::Names) => "it can reach what the rule restricts".to_owned(),
        Grounds::OutsideCeiling(_) => "outside the ceiling".to_owned(),
        Grounds::PlanForbidsWrites => "plan mode writes nothing".to_owned(),
        Grounds::PlanNeedsReadOnly => "not provably read-only, in plan mode".to_owned(),
    })
}

fn guarded(kind: GuardKind) -> &'static str {
    match kind {
        GuardKind::ProtectedPath | GuardKind::OwnFile => "a protected path",
        GuardKind::Removal => "the removal of the workspace, the home or a folder above them",
        GuardKind::Rights => "a change of Skillgate's rights or hooks",
        GuardKind::Gateway => "a request to the gateway that judges it",
        GuardKind::Credentials => "a way to Skillgate's credentials",
    }
}

fn how_to_exclude(scene: &CallView, fact: &Fact, path: &str) -> String {
    let name = last_name(path);
    let is_sweep = matches!(&fact.subject, Subject::File(file)
        if file.sweep().is_some() && !has_unknown(&file.path));
    let command = fact
        .owner
        .and_then(|owner| scene.facts.command(owner))
        .filter(|_| is_sweep);
    let invocation = command.and_then(|command| command.invocation.as_ref());
    let syntax = invocation.map(|invocation| invocation.program.syntax);
    if syntax == Some(Syntax::Find)
        || command.is_some_and(|it| it.words.iter().any(Word::is_found_path))
    {
        return format!(
            "leave it out with {} before the action",
            quote(&format!("-type f ! -name '{name}'"))
        );
    }
    let option = invocation.and_then(|invocation| {
        let program = &*invocation.program;
        let by_option =
            program
                .spellings(invocation.form())
                .find_map(
                    |(spelling, id)| match program.option(*id)?.values.first()? {
                        Kind::Exclude | Kind::Omit if spelling.starts_with("--") => {
                            Some(format!("{spelling}='{name}'"))
                        }
                        Kind::Glob if spelling.starts_with("--") => {
                            Some(format!("{spelling}='!{name}'"))
                        }
                        _ => None,
                    },
                );
        let takes_pathspecs = invocation.form().repeated_kind();
        if program.repository && matches!(takes_pathspecs, Some(Kind::Search | Kind::Revision)) {
            Some(format!("-- ':!*{name}'"))
        } else {
            by_option
        }
    });
    match option {
        Some(option) if syntax == Some(Syntax::Tar) => {
            format!("leave it out with {} before the paths", quote(&option))
        }
        Some(option) => format!("leave it out with {}", quote(&option)),
        None if scene.tool.kind == Some(ToolKind::Search) => {
            format!(
                "leave it out with the glob {}, or search a narrower path",
                quote(&format!("!{name}"))
            )
        }
        None => "name only the files that are wanted".to_owned(),
    }
}

/// A reason, written into one buffer.
struct Sentence(String);

impl Sentence {
    fn say(&mut self, words: &str) -> &mut Self {
        self.0.push_str(words);
        self
    }

    fn action(&mut self, action: &Action) -> &mut Self {
        let verb = match action.kind {
            ActionKind::Read => "reading `",
            ActionKind::Write => "writing `",
            ActionKind::Fetch => "fetching `",
            _ => "`",
        };
        self.say(verb).say(&tidy(&action.text)).say("`")
    }

    fn rule(&mut self, entry: &Entry) -> &mut Self {
        self.say("`")
            .say(&tidy(entry.rule.text()))
            .say("` from ")
            .say(&source(&entry.source))
    }

    fn listed_rule(&mut self, entry: &Entry) -> &mut Self {
        self.say("the ")
            .say(entry.decision.as_str())
            .say(" rule ")
            .rule(entry)
    }
}

fn reason(scene: &CallView, fact: &Fact, grounds: Grounds, it: &Action) -> String {
    let mut text = Sentence(String::with_capacity(REASON_BYTES));
    let doubt = match &fact.subject {
        Subject::Undetermined { why, .. } => Some(why),
        _ => None,
    };
    match (grounds, doubt) {
        (Grounds::Rule(entry), _) => {
            let verb = match entry.decision {
                Decision::Allow => " is allowed by ",
                Decision::Ask => " needs approval under ",
                Decision::Deny => " is denied by ",
            };
            text.action(it).say(verb).rule(entry)
        }
        (Grounds::Might(entry), Some(why)) => text
            .action(it)
            .say(" is undetermined (")
            .say(why)
            .say("), so ")
            .listed_rule(entry)
            .say(" might match"),
        (Grounds::Might(entry), None) => text.action(it).say(" might match ").listed_rule(entry),
        (Grounds::Free(_), _) if fact.need != Need::Rule && it.kind == ActionKind::Tool => {
            text.say("the line does nothing that needs a rule")
        }
        (Grounds::Free(why), _) if fact.need != Need::Rule => text.action(it).say(" ").say(why),
        (Grounds::Free(why), _) => text.action(it).say(" is ").say(why),
        (Grounds::Uncovered { withheld, guard }, _) => match (withheld, guard, doubt) {
            (Some(entry), ..) => text
                .rule(entry)
                .say(" would cover ")
                .action(it)
                .say(", but it is a broad rule and is withheld in auto mode"),
            (_, Some(GuardKind::ProtectedPath | GuardKind::OwnFile), _) => text
                .action(it)
                .say(" needs a rule that spells out this protected path"),
            (_, Some(kind), _) => text
                .action(it)
                .say(" is ")
                .say(guarded(kind))
                .say(", which needs a rule that spells it out"),
            (.., Some(why)) => text.action(it).say(" is undetermined: ").say(why),
            _ => text.say("no rule covers ").action(it),
        },
        (Grounds::Reaches(entry, Evidence::Found(path)), _) => {
            text.action(it)
                .say(" reaches ")
                .say(&quote(path))
                .say(", which is restricted by ")
                .listed_rule(entry)
                .say("; ");
            text.say(&how_to_exclude(scene, fact, path))
        }
        (Grounds::Reaches(entry, Evidence::TooLarge), _) => {
            text.action(it)
                .say(" covers too many files to check them against ")
                .listed_rule(entry);
            text.say("; name a narrower folder")
        }
        (Grounds::Reaches(entry, Evidence::Names), _) => text
            .action(it)
            .say(" can reach files that are restricted by ")
            .listed_rule(entry),
        (Grounds::OutsideCeiling(owner), _) => text
            .action(it)
            .say(" is outside the ceiling that ")
            .say(&source(owner))
            .say(" sets"),
        (Grounds::PlanForbidsWrites, _) => text.action(it).say(" is denied in plan mode"),
        (Grounds::PlanNeedsReadOnly, _) => text
            .action(it)
            .say(" is not provably read-only, so plan mode asks"),
    };
    text.0
}

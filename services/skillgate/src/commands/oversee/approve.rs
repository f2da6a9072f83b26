//! `skillgate approve`: lists the calls that wait for a person, and answers one.

use serde_json::{Value, json};
use skillgate_api::{
    ApprovalRequest, Client, ClientError, PROCEED_ALWAYS, PROCEED_ONCE, REJECT, Record,
    RecordFilter, Vote, VoteResult,
};
use skillgate_engine::Decision;

use super::{Common, find_by_id, not_found};
use crate::{
    commands::{Outcome, Result},
    explanation,
    terminal::{BAD, DIM, GOOD, STRONG, count, visible},
};

/// How far back in the log a refused call is looked for.
const MAX_PAGES: usize = 20;
const LISTED_REFUSALS: usize = 10;

const HOW_TO_ANSWER: &str =
    "answer with `skillgate approve ID`, and add --for-session or --deny as needed";

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 listed or answered, 1 no such request waits, 2 error.")]
pub struct Args {
    /// The request to allow once: its id, or its last 6 characters or more; or the id that a
    /// refusal names [default: list the waiting requests]
    request: Option<String>,
    /// Also grant the request's suggested rules to its session
    #[arg(long, requires = "request")]
    for_session: bool,
    /// With --for-session, grant the wider suggestions, which cover all such calls
    #[arg(long, requires = "for_session")]
    wider: bool,
    /// Deny the call instead
    #[arg(long, requires = "request", conflicts_with = "for_session")]
    deny: bool,
    /// Approve a skill by its digest, as `skillgate skill list` shows it; needs an admin's token
    #[arg(long, value_name = "SHA256", conflicts_with_all = ["request", "deny", "for_session"])]
    digest: Option<String>,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> Outcome {
    args.common.run(async |remote| {
        if let Some(digest) = &args.digest {
            let digest = digest.trim().to_ascii_lowercase();
            remote.approve_skill(&digest, None).await?;
            let text = format!("{GOOD}approved{GOOD:#} the digest {}\n", visible(&digest));
            return args.common.report(&json!({ "approved": digest }), &text);
        }
        let waiting = remote.approvals().await?;
        if let Some(id) = &args.request {
            return args.answer(remote, id, &waiting).await;
        }
        let mut text = match waiting.len() {
            0 => format!("no request is waiting {}\n", remote.place()),
            number => {
                let requests: String = waiting.iter().rev().map(paragraph).collect();
                format!(
                    "{requests}{} waiting; {HOW_TO_ANSWER}\n",
                    count(number, "request")
                )
            }
        };
        text += &latest_refusals(remote).await?;
        args.common.report(&json!({ "approvals": waiting }), &text)
    })
}

impl Args {
    async fn answer_refused(&self, remote: &Client, record: &Record) -> Outcome {
        if self.deny || self.for_session {
            return Err(
                "that call has been refused already, and can only be approved once; \
                `skillgate grant` allows calls for a session"
                    .into(),
            );
        }
        let [session, decision] =
            [&record.session_id, &record.decision_id].map(|it| it.as_deref().unwrap_or_default());
        match remote.approve_refused(session, decision).await {
            Err(ClientError::Refused { code, .. }) if code.status() == 404 => {
                return not_found(
                    "that call does not wait for approval: it has been made since, or no person can allow it",
                );
            }
            sent => sent?,
        }
        let [tool, call] =
            [&record.tool, &record.call].map(|it| visible(it.as_deref().unwrap_or_default()));
        let text = format!(
            "{GOOD}allowed once{GOOD:#} {tool} {STRONG}{call}{STRONG:#}\nTell the agent to try \
             again, in the same conversation and within an hour.\n"
        );
        self.common.report(&json!({ "approved": record }), &text)
    }

    async fn answer(&self, remote: &Client, id: &str, waiting: &[ApprovalRequest]) -> Outcome {
        let gone = || {
            not_found(&format!(
                "no request `{id}` is waiting for you: it was answered or withdrawn, has timed out, or is for others to answer"
            ))
        };
        let Some(request) = find_by_id(waiting, |request| &request.request_id, id)? else {
            return match refused_call(remote, id).await? {
                Some(record) => self.answer_refused(remote, &record).await,
                None => gone(),
            };
        };
        // Ids start with a timestamp, so a prefix could match a newer request than the one that the
        // user read.
        if !request
            .request_id
            .ends_with(&id.trim().to_ascii_lowercase())
        {
            return Err(
                "the ids of requests begin alike: give the whole id, or its last 6 \
                characters or more"
                    .into(),
            );
        }
        let rules = if self.wider {
            &request.wider_suggestions
        } else {
            &request.suggestions
        };
        let (option, outcome, style) = match (self.deny, self.for_session) {
            (true, _) => (REJECT, "denied", BAD),
            (_, true) if !request.approvers.is_empty() => {
                return Err("a policy's approvers can allow a call only once".into());
            }
            (_, true) if rules.is_empty() => {
                return Err(
                    "no narrow rule covers this call, so it can be allowed only once".into(),
                );
            }
            (_, true) => (PROCEED_ALWAYS, "allowed for the session", GOOD),
            _ => (PROCEED_ONCE, "allowed once", GOOD),
        };
        let vote = Vote {
            outcome: skillgate_api::Outcome::Selected {
                option_id: option.to_owned(),
            },
            rules: self.wider.then(|| rules.clone()),
            wait: Some(true),
        };
        let result = match remote.vote(&request.request_id, &vote).await {
            Err(ClientError::Refused { code, .. }) if code.status() == 404 => return gone(),
            sent => sent?,
        };
        let (outcome, style) = match surprise(option, &result) {
            Some(outcome) => (visible(&outcome), BAD),
            None => (outcome.to_owned(), style),
        };
        let text = format!("{}{style}{outcome}{style:#}\n", paragraph(request));
        let report = json!({ "request": request, "optionId": option, "result": result });
        self.common.report(&report, &text)
    }
}

/// The record of a call that a hook refused, by the id in the refusal.
async fn refused_call(remote: &Client, id: &str) -> Result<Option<Record>> {
    let mut filter = denials_with(id.trim());
    for _ in 0..MAX_PAGES {
        let page = remote.records(&filter).await?;
        let id_of: fn(&Record) -> &str = |it| it.decision_id.as_deref().unwrap_or_default();
        match (find_by_id(&page.decisions, id_of, id)?, page.next_cursor) {
            (None, Some(cursor)) => filter.cursor = cursor,
            (found, _) => return Ok(found.cloned()),
        }
    }
    Ok(None)
}

/// Selects the calls that a hook denied and whose record holds `text`.
fn denials_with(text: &str) -> RecordFilter {
    RecordFilter {
        decision: "deny".to_owned(),
        door: "hooks".to_owned(),
        text: text.to_owned(),
        ..RecordFilter::default()
    }
}

/// The newest calls that were refused because their agent cannot ask, oldest first.
async fn latest_refusals(remote: &Client) -> Result<String> {
    let filter = denials_with(" cannot ask");
    let records = remote.records(&filter).await?.decisions;
    let line = |it: &Record| {
        let [id, agent, tool, call] = [&it.decision_id, &it.agent, &it.tool, &it.call]
            .map(|it| visible(it.as_deref().unwrap_or_default()));
        format!("  {id:.8}  {agent}  {tool} {STRONG}{call}{STRONG:#}\n")
    };
    let cannot_ask = |it: &&Record| {
        let agent = skillgate_agents::AGENTS
            .iter()
            .find(|agent| Some(agent.name) == it.agent.as_deref());
        agent.is_some_and(|agent| !agent.hooks.can_ask)
    };
    let newest = Vec::from_iter(records.iter().filter(cannot_ask).take(LISTED_REFUSALS));
    let lines: String = newest.into_iter().rev().map(line).collect();
    Ok(match lines.is_empty() {
        true => lines,
        false => format!(
            "last refused, since the agent cannot ask; `skillgate approve ID` lets one pass once:\n{lines}"
        ),
    })
}

/// What happened, if that is not what the vote asked for.
fn surprise(option: &str, result: &VoteResult) -> Option<String> {
    let asks_again = result.asks_again.iter().flatten().next();
    match (result.decision, &result.not_granted) {
        _ if option == REJECT => None,
        (None, _) => Some("the vote was taken, but the call's answer is not known".to_owned()),
        (Some(Decision::Deny), _) => {
            let reason = result.reason.as_deref().unwrap_or_default();
            Some(format!("denied in spite of the vote: {reason}"))
        }
        (_, Some(cause)) => Some(format!("allowed only once, with no grant: {cause}")),
        _ => asks_again
            .filter(|_| option == PROCEED_ALWAYS)
            .map(|action| format!("allowed only once: `{}` will ask again", action.text)),
    }
}

/// Shows the whole input, however long, since the reason and the actions may be truncated and the
/// agent writes the title.
fn paragraph(request: &ApprovalRequest) -> String {
    let id = visible(&request.request_id);
    let tool = visible(&request.tool);
    let subject = visible(&request.subject);
    let session = visible(&request.session_id);
    let expiry = visible(&request.expires_at);
    let reason = visible(&request.reason);
    let cwd = visible(request.cwd.as_deref().unwrap_or_default());
    let mut rows = format!("{STRONG}{id}{STRONG:#}  {tool}\n");
    rows.push_str(&format!(
        "  {DIM}for {subject} in session {session}, at {cwd}, until {expiry}{DIM:#}\n"
    ));
    if let Some(remote) = &request.remote {
        rows.push_str(&format!("  {DIM}in {}{DIM:#}\n", visible(remote)));
    }
    let call = &request.tool_call;
    match call
        .get("rawInput")
        .filter(|input| !input.is_null())
        .unwrap_or(call)
    {
        Value::Object(members) => {
            rows.extend(members.iter().map(|(name, value)| member(name, value)))
        }
        input => rows.push_str(&member("input", input)),
    }
    rows.push_str(&format!("  {reason}\n"));
    if !request.actions.is_empty() {
        rows.push_str(&explanation::table(&request.actions));
    }
    let mut suggest = |flags: &str, rules: &[String]| {
        for rule in rules {
            let rule = visible(rule);
            rows.push_str(&format!("  {flags} grants {STRONG}{rule}{STRONG:#}\n"));
        }
    };
    suggest("--for-session", &request.suggestions);
    if request.wider_suggestions != request.suggestions {
        suggest("--for-session --wider", &request.wider_suggestions);
    }
    rows + "\n"
}

/// Each line of a value starts with a bar, so that it cannot imitate this command's own output.
fn member(name: &str, value: &Value) -> String {
    let text = value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned);
    let lines = text
        .split_inclusive('\n')
        .map(|line| format!("  {DIM}│{DIM:#} {STRONG}{}{STRONG:#}\n", visible(line)));
    format!("  {}:\n{}", visible(name), lines.collect::<String>())
}

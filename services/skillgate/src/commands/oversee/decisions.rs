//! `skillgate decisions`: the end of the audit trail, oldest first, as `tail` shows a file.

use std::{
    io,
    process::ExitCode,
    time::{Duration, SystemTime},
};

use reqwest::Method;
use serde_json::Value;

use super::{Common, list, shown, text};
use crate::{
    commands::Outcome,
    remote::{Remote, RemoteError},
    terminal::{self, BAD, CAUTION, DIM, GOOD, STRONG},
};

const PAGE: usize = 1_000;
const BEFORE_ALL: &str = "0-0";
const POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Args {
    /// Go on printing records as they come, also across an outage
    #[arg(long, short, conflicts_with = "until")]
    follow: bool,
    /// How many of the newest records to print
    #[arg(long, short = 'n', value_name = "COUNT", default_value_t = 20)]
    limit: usize,
    /// Print every record that matches; with --json, this is an export
    #[arg(long, conflicts_with = "limit")]
    all: bool,
    /// all, or some of decision, grant, revoke, vote, mode, rules and skill, parted by commas [default: decision]
    #[arg(long, value_name = "KINDS")]
    kind: Option<String>,
    /// Only this session's records
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Only this subject's; other subjects' need an admin's token
    #[arg(long)]
    subject: Option<String>,
    /// allow, ask or deny
    #[arg(long)]
    decision: Option<String>,
    /// grpc, rest, acp, hooks or mcp
    #[arg(long)]
    door: Option<String>,
    /// Only this tool's calls
    #[arg(long)]
    tool: Option<String>,
    /// A part of the call, the reason, a rule, a skill or an id
    #[arg(long, allow_hyphen_values = true)]
    text: Option<String>,
    /// From a time such as 2026-01-31T09:00:00Z, a day in UTC such as 2026-01-31, or a while ago such as 2h
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<String>,
    /// Before such a time
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<String>,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> Outcome {
    args.common.run(async |remote| {
        let (newest, after) = if args.all { (Vec::new(), BEFORE_ALL.to_owned()) } else { args.newest(remote).await? };
        let mut printed = newest.len();
        if !args.print(&newest)? {
            return Ok(ExitCode::SUCCESS);
        }
        if args.all || args.follow {
            printed += args.print_after(remote, after).await?;
        }
        if printed == 0 && args.limit > 0 && !args.common.json {
            terminal::print(&format!("no records match at {}\n", remote.gateway()))?;
        }
        Ok(ExitCode::SUCCESS)
    })
}

impl Args {
    async fn page(&self, remote: &Remote, place: (&str, &str), size: usize) -> Result<Value, RemoteError> {
        let filters = [
            ("kind", &self.kind),
            ("sessionId", &self.session),
            ("subject", &self.subject),
            ("decision", &self.decision),
            ("door", &self.door),
            ("tool", &self.tool),
            ("text", &self.text),
            ("since", &self.since),
            ("until", &self.until),
        ];
        let size = size.clamp(1, PAGE).to_string();
        let filters = filters.into_iter().filter_map(|(name, value)| Some((name, value.as_deref()?)));
        remote.query(Method::GET, &["decisions"], &filters.chain([place, ("limit", &size)]).collect::<Vec<_>>()).await
    }

    /// The last `limit` records, oldest first, and the position after which later ones come.
    async fn newest(&self, remote: &Remote) -> Result<(Vec<Value>, String), RemoteError> {
        let mut page = self.page(remote, ("cursor", ""), self.limit).await?;
        let after = Some(text(&page, "resumeAfter")).filter(|it| !it.is_empty()).unwrap_or(BEFORE_ALL).to_owned();
        let mut records = list(&page, "decisions").to_vec();
        while records.len() < self.limit && !text(&page, "nextCursor").is_empty() {
            page = self.page(remote, ("cursor", text(&page, "nextCursor")), self.limit - records.len()).await?;
            records.extend_from_slice(list(&page, "decisions"));
        }
        records.truncate(self.limit);
        records.reverse();
        Ok((records, after))
    }

    /// Returns how many records there were.
    async fn print_after(&self, remote: &Remote, mut after: String) -> Result<usize, crate::commands::Failure> {
        let (mut printed, mut has_answered, mut is_away) = (0, !self.all, false);
        if self.follow && !self.common.json {
            terminal::note(&format!("following {}; stop with Ctrl-C", remote.gateway()));
        }
        loop {
            match self.page(remote, ("after", &after), PAGE).await {
                Ok(page) => {
                    (has_answered, is_away) = (true, false);
                    text(&page, "resumeAfter").clone_into(&mut after);
                    printed += list(&page, "decisions").len();
                    let has_more = !text(&page, "nextCursor").is_empty();
                    if !self.print(list(&page, "decisions"))? || !(has_more || self.follow) {
                        return Ok(printed);
                    }
                    if has_more {
                        continue;
                    }
                }
                Err(error) if self.follow && has_answered && may_pass(&error) => {
                    if !std::mem::replace(&mut is_away, true) {
                        terminal::warn(&format!("{error}; trying again"));
                    }
                }
                Err(error) => return Err(error.into()),
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// False once nobody reads the output.
    fn print(&self, records: &[Value]) -> io::Result<bool> {
        let line = |record| if self.common.json { skillgate_wire::hidden::json_line(record) } else { Ok(rows(record)) };
        terminal::print_if_read(&records.iter().map(line).collect::<Result<String, _>>()?)
    }
}

fn may_pass(error: &RemoteError) -> bool {
    match error {
        RemoteError::Unreachable { .. } => true,
        RemoteError::Foreign { status, .. } => status.is_server_error(),
        RemoteError::Refused { code, .. } => matches!(code.as_str(), "unavailable" | "timeout" | "rate_limited"),
        _ => false,
    }
}

/// What happened, then why, then who.
fn rows(record: &Value) -> String {
    let (label, style) = match text(record, "decision") {
        "allow" => ("decision", GOOD),
        "ask" => ("decision", CAUTION),
        "deny" => ("decision", BAD),
        _ => ("kind", STRONG),
    };
    let [time, word, tool, call, reason] = ["decidedAt", label, "tool", "call", "reason"].map(|key| shown(record, key));
    let what = match label {
        "kind" => reason,
        _ if call == tool || call.starts_with(&format!("{tool}(")) => format!("{call}\n    {reason}"),
        _ => format!("{tool}: {call}\n    {reason}"),
    };
    let facts = [("by", "subject"), ("through", "door"), ("in session", "sessionId")].into_iter();
    let facts = facts.filter(|(_, key)| !text(record, key).is_empty());
    let who = facts.map(|(word, key)| format!("{word} {}", shown(record, key))).collect::<Vec<_>>().join(" ");
    format!("{DIM}{time}{DIM:#}  {style}{word:6}{style:#}  {what}\n    {DIM}{who}{DIM:#}\n")
}

/// As RFC 3339.
fn time(text: &str) -> Result<String, String> {
    let text = text.trim();
    let ago = humantime::parse_duration(text).ok().and_then(|ago| SystemTime::now().checked_sub(ago));
    match ago {
        Some(then) => Ok(humantime::format_rfc3339_millis(then.max(SystemTime::UNIX_EPOCH)).to_string()),
        None => match text.parse::<prost_types::Timestamp>() {
            Ok(time) => Ok(time.to_string()),
            Err(_) => Err("write it as 2026-01-31T09:00:00Z, 2026-01-31 or 2h".to_owned()),
        },
    }
}

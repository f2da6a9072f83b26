//! `skillgate decisions`: the end of the audit trail, oldest first, as `tail` shows a file.

use std::{
    io,
    path::Path,
    process::ExitCode,
    sync::OnceLock,
    time::{Duration, SystemTime},
};

use skillgate_api::{ClientError, Record, RecordFilter, RecordPage};

use super::{Common, local_time, sessions, short_id};
use crate::{
    commands::{Outcome, remote::Remote},
    explanation::headline,
    terminal,
    terminal::{DIM, STRONG, visible},
};

const PAGE: usize = 1_000;
const START_OF_LOG: &str = "0-0";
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
    /// all, or some of decision, grant, revoke, vote, mode, rules, skill and block, separated by commas
    /// [default: decision]
    #[arg(long, value_name = "KINDS")]
    kind: Option<String>,
    /// Only this session's records; its short id will do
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
    /// Only the calls in this repository; `*` stands for any text
    #[arg(long = "remote", value_name = "URL")]
    repository: Option<String>,
    /// Only this agent's calls
    #[arg(long)]
    agent: Option<String>,
    /// Only the calls that would have had another answer with nothing in shadow
    #[arg(long)]
    shadow: bool,
    /// Only this tool's calls
    #[arg(long)]
    tool: Option<String>,
    /// A part of the call, the reason, a rule, a skill or an id
    #[arg(long, allow_hyphen_values = true)]
    text: Option<String>,
    /// From a time such as 2026-01-31T09:00:00Z, a day in UTC such as 2026-01-31, or a while ago
    /// such as 2h
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<String>,
    /// Before such a time
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<String>,
    #[arg(skip)]
    whole_session_id: OnceLock<String>,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> Outcome {
    args.common.run(async |remote| {
        if let Some(given) = &args.session {
            let id = sessions::resolve(remote, given).await?;
            args.whole_session_id.get_or_init(|| id);
        }
        let (newest, after) = if args.all {
            (Vec::new(), START_OF_LOG.to_owned())
        } else {
            args.newest(remote).await?
        };
        let mut printed = newest.len();
        if !args.print(remote, &newest)? {
            return Ok(ExitCode::SUCCESS);
        }
        if args.all || args.follow {
            printed += args.print_after(remote, after).await?;
        }
        if printed == 0 && args.limit > 0 && !args.common.json {
            terminal::print(&format!("no records match {}\n", remote.place()))?;
        }
        Ok(ExitCode::SUCCESS)
    })
}

impl Args {
    fn filter(&self, size: usize) -> RecordFilter {
        let given = |flag: &Option<String>| flag.clone().unwrap_or_default();
        RecordFilter {
            kind: given(&self.kind),
            session_id: self.whole_session_id.get().cloned().unwrap_or_default(),
            subject: given(&self.subject),
            decision: given(&self.decision),
            door: given(&self.door),
            tool: given(&self.tool),
            remote: given(&self.repository),
            agent: given(&self.agent),
            shadow: if self.shadow {
                "true".to_owned()
            } else {
                String::new()
            },
            text: given(&self.text),
            since: given(&self.since),
            until: given(&self.until),
            limit: size.clamp(1, PAGE) as u32,
            ..RecordFilter::default()
        }
    }

    /// The last `limit` records, oldest first, and the position after which later ones come.
    async fn newest(&self, remote: &Remote) -> Result<(Vec<Record>, String), ClientError> {
        let RecordPage {
            decisions: mut records,
            mut next_cursor,
            resume_after,
            complete_since,
        } = remote.records(&self.filter(self.limit)).await?;
        let after = resume_after.unwrap_or_else(|| START_OF_LOG.to_owned());
        while let Some(cursor) = next_cursor.filter(|_| records.len() < self.limit) {
            let page = remote
                .records(&RecordFilter {
                    cursor,
                    ..self.filter(self.limit - records.len())
                })
                .await?;
            records.extend(page.decisions);
            next_cursor = page.next_cursor;
        }
        if records.len() < self.limit {
            self.say_how_complete(complete_since);
        }
        records.truncate(self.limit);
        records.reverse();
        Ok((records, after))
    }

    /// Returns how many records there were.
    async fn print_after(
        &self,
        remote: &Remote,
        mut after: String,
    ) -> Result<usize, crate::commands::Failure> {
        let mut printed = 0;
        let mut has_answered = !self.all;
        let mut is_unreachable = false;
        if self.follow && !self.common.json {
            terminal::note(&format!(
                "following the log {}; stop with Ctrl-C",
                remote.place()
            ));
        }
        loop {
            match remote
                .records(&RecordFilter {
                    after: after.clone(),
                    ..self.filter(PAGE)
                })
                .await
            {
                Ok(page) => {
                    if !std::mem::replace(&mut has_answered, true) {
                        self.say_how_complete(page.complete_since);
                    }
                    is_unreachable = false;
                    after = page.resume_after.unwrap_or(after);
                    printed += page.decisions.len();
                    let has_more = page.next_cursor.is_some();
                    if !self.print(remote, &page.decisions)? || !(has_more || self.follow) {
                        return Ok(printed);
                    }
                    if has_more {
                        continue;
                    }
                }
                Err(error) if self.follow && has_answered && is_transient(&error) => {
                    if !std::mem::replace(&mut is_unreachable, true) {
                        terminal::warn(&format!("{error}; trying again"));
                    }
                }
                Err(error) => return Err(error.into()),
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// For a listing that reaches back to where records have been dropped.
    fn say_how_complete(&self, complete_since: Option<String>) {
        if self.common.json && self.since.is_none() {
            return;
        }
        let asked_since = self.since.as_deref().and_then(seconds);
        if let Some(start) = complete_since.filter(|start| asked_since <= seconds(start)) {
            let start = local_time(&start);
            terminal::note(&format!(
                "the log is complete only since {start}; any older records were dropped"
            ));
        }
    }

    /// False once nobody reads the output.
    fn print(&self, remote: &Remote, records: &[Record]) -> io::Result<bool> {
        let line = |record| {
            if self.common.json {
                skillgate_text::hidden::json_line(record)
            } else {
                Ok(row(record, remote.is_local))
            }
        };
        terminal::print_if_read(&records.iter().map(line).collect::<Result<String, _>>()?)
    }
}

fn is_transient(error: &ClientError) -> bool {
    match error {
        ClientError::Unreachable { .. } => true,
        ClientError::Foreign { status, .. } => status.is_server_error(),
        ClientError::Refused { code, .. } => matches!(code.status(), 429 | 503 | 504),
        _ => false,
    }
}

/// When, what was decided, in which session and project, about what, and why.
fn row(record: &Record, is_local: bool) -> String {
    let shown = |text: &Option<String>| visible(text.as_deref().unwrap_or_default());
    let [tool, call, choice] = [&record.tool, &record.call, &record.choice].map(shown);
    let is_left = record.left_to_agent == Some(true);
    let (word, style) = record
        .decision
        .map_or((visible(&record.kind), STRONG), |it| headline(it, is_left));
    let word = if choice.is_empty() {
        word
    } else {
        format!("{word}, {choice}")
    };
    let mut reason = visible(&record.reason);
    if let Some(shadow) = &record.shadow {
        let policy = shadow
            .policy
            .as_ref()
            .map(|name| format!(" by policy {}", visible(name)));
        reason += &format!(
            "; in shadow: {}{}",
            shadow.decision,
            policy.unwrap_or_default()
        );
    }
    let what = match record.decision {
        None => reason,
        _ if call == tool || call.starts_with(&format!("{tool}(")) => {
            format!("{call}  {DIM}{reason}{DIM:#}")
        }
        _ => format!("{tool}: {call}  {DIM}{reason}{DIM:#}"),
    };
    let session = record
        .session_id
        .as_deref()
        .map_or("-".to_owned(), short_id);
    let project = record
        .remote
        .as_deref()
        .filter(|_| !is_local)
        .or(record.workspace.as_deref())
        .and_then(|root| Path::new(root).file_name());
    let mut place = visible(&project.map_or("-".into(), |name| name.to_string_lossy()));
    if !is_local {
        place += &format!("  {}", visible(&record.subject));
    }
    let time = local_time(&record.decided_at);
    format!(
        "{DIM}{time}{DIM:#}  {style}{word:15}{style:#}  {DIM}{session:8}  {place}{DIM:#}  {what}\n"
    )
}

/// Converts a time, a day or an age to RFC 3339.
pub fn time(text: &str) -> Result<String, String> {
    let text = text.trim();
    let ago = humantime::parse_duration(text)
        .ok()
        .and_then(|ago| SystemTime::now().checked_sub(ago));
    match ago {
        Some(then) => {
            Ok(humantime::format_rfc3339_millis(then.max(SystemTime::UNIX_EPOCH)).to_string())
        }
        None => match text.parse::<prost_types::Timestamp>() {
            Ok(time) => Ok(time.to_string()),
            Err(_) => Err("write it as 2026-01-31T09:00:00Z, 2026-01-31 or 2h".to_owned()),
        },
    }
}

/// Since 1970, of a time in RFC 3339.
pub fn seconds(time: &str) -> Option<i64> {
    Some(time.parse::<prost_types::Timestamp>().ok()?.seconds)
}

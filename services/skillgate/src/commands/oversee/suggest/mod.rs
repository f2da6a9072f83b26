//! `skillgate suggest`: the allow rules that would have spared the most prompts in this project.

mod ranking;
mod team;

use std::path::{Path, PathBuf};

use serde_json::json;
use skillgate_agents::{Agent, git, hooks::PROGRAM, settings::Scope};
use skillgate_api::{Record, RecordFilter};
use skillgate_engine::{Context, Rule, ToolKind, is_protected, mask};

use self::ranking::{LEAST_PROMPTS, Ranking, rank};
use super::{Common, decisions::time, sessions};
use crate::{
    commands::{
        Outcome, Result,
        init::{file::SettingsFile, place, place::Choice},
        remote::Remote,
    },
    folder::{hooks::Hooks, rules::RuleFiles},
    terminal,
    terminal::{DIM, GOOD, STRONG, count, shown_path, visible},
};

const PAGE: u32 = 1_000;
/// The newest asks are read, up to this many pages.
const MAX_PAGES: usize = 100;

#[derive(clap::Args)]
pub struct Args {
    /// Add the rules to your own settings for this project
    #[arg(long)]
    apply: bool,
    /// Read everybody's prompts at the gateway, and print rules for the team's file; needs an admin's
    /// token
    #[arg(long, conflicts_with = "apply")]
    team: bool,
    /// With --team, only the prompts in this repository; `*` stands for any text
    #[arg(long = "remote", value_name = "URL", requires = "team")]
    repository: Option<String>,
    /// From a time such as 2026-01-31, or a while ago
    #[arg(long, value_name = "TIME", value_parser = time, default_value = "30d")]
    since: String,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> Outcome {
    if args.team {
        return args
            .common
            .run(async |remote| team::suggest(&args, remote).await);
    }
    let mut hooks = Hooks::around(&std::env::current_dir()?);
    hooks.sort_by_key(|it| it.agent.name);
    hooks.dedup_by_key(|it| it.agent.name);
    if hooks.is_empty() {
        return Err(
            "no agent has hooks here; run this in a project that had `skillgate init`, or see --team".into(),
        );
    }
    args.common.run(async |remote| {
        let records = args.prompts(remote).await?;
        let mut targets = Vec::new();
        for hooks in hooks.iter().filter(|it| it.agent.settings.own_rules.is_none()) {
            targets.push(Target::of(hooks)?);
        }
        let fits = |rule: &str, record: &Record| {
            is_harmless(rule) && targets.iter().any(|target| target.lacks(rule, record))
        };
        let ranking = rank(&records, fits);
        let mut text = table(&ranking, "in this project");
        let rules: Vec<_> = ranking.suggestions.iter().map(|it| it.rule.as_str()).collect();
        let mut files = Vec::new();
        for target in targets.iter().filter(|_| args.apply && !rules.is_empty()) {
            let (added, file) = target.add(&rules)?;
            text += &format!("{GOOD}added{GOOD:#} {} to {}\n", count(added, "rule"), shown_path(&file));
            files.push(file);
        }
        if !args.apply && !rules.is_empty() {
            text += "`skillgate suggest --apply` adds them to your own settings for this project.\n";
        }
        let Ranking { suggestions, prompts, spared } = &ranking;
        let json = json!({ "suggestions": suggestions, "prompts": prompts, "spared": spared, "appliedTo": files });
        args.common.report(&json, &text)
    })
}

impl Args {
    /// The person's own, in this project, newest first.
    async fn prompts(&self, remote: &Remote) -> Result<Vec<Record>> {
        let project = sessions::project()?;
        let filter = RecordFilter {
            subject: remote.caller().await?.subject,
            decision: "ask".to_owned(),
            door: "hooks".to_owned(),
            ..RecordFilter::default()
        };
        let is_here = |it: &String| Path::new(it).starts_with(&project);
        let is_prompt =
            |it: &Record| it.choice.is_some() && it.workspace.as_ref().is_some_and(is_here);
        self.newest(remote, filter, is_prompt).await
    }

    async fn newest(
        &self,
        remote: &Remote,
        mut filter: RecordFilter,
        is_wanted: impl Fn(&Record) -> bool,
    ) -> Result<Vec<Record>> {
        (filter.since, filter.limit) = (self.since.clone(), PAGE);
        let mut records = Vec::new();
        for _ in 0..MAX_PAGES {
            let page = remote.records(&filter).await?;
            let wanted = page.decisions.into_iter().filter(&is_wanted);
            records.extend(wanted.map(|record| Record {
                actions: None,
                ..record
            }));
            let Some(cursor) = page.next_cursor else {
                return Ok(records);
            };
            filter.cursor = cursor;
        }
        terminal::note(&format!(
            "only the newest {} records are read",
            MAX_PAGES * PAGE as usize
        ));
        Ok(records)
    }
}

/// An agent's settings for this project.
struct Target {
    agent: &'static Agent,
    root: PathBuf,
    allowed: Vec<String>,
}

impl Target {
    fn of(hooks: &Hooks) -> Result<Self> {
        let Hooks {
            agent, file, scope, ..
        } = hooks;
        let root = match file.ancestors().nth(2).filter(|_| *scope == Scope::Project) {
            Some(root) => root.to_owned(),
            None => sessions::project()?,
        };
        let files = RuleFiles::read(agent, &root, false)?.in_force()?;
        let allowed = files.into_iter().flat_map(|it| it.rules.allow).collect();
        Ok(Self {
            agent,
            root,
            allowed,
        })
    }

    fn lacks(&self, rule: &str, record: &Record) -> bool {
        // A path in a suggestion starts at the folder of the session that it was made for.
        let is_rooted_here = record
            .workspace
            .as_ref()
            .is_some_and(|it| self.root == Path::new(it));
        self.can_add(rule) && (is_rooted_here || path_in(rule).is_none())
    }

    fn can_add(&self, rule: &str) -> bool {
        let settings = &self.agent.settings;
        (settings.obeys_allow)(rule, Scope::Project)
            && (settings.unescape)(rule) == rule
            && !self.allowed.iter().any(|allowed| allowed == rule)
    }

    fn add(&self, rules: &[&str]) -> Result<(usize, PathBuf)> {
        let path = Choice::Personal.file(self.agent, &self.root)?;
        let untouched =
            |cause: &dyn std::fmt::Display| format!("{} is left as it is: {cause}", path.display());
        if git::is_tracked(&path) == Some(true) {
            let why = "git tracks it, so the rules would be the whole team's; see them with \
                `skillgate suggest`, and add them by hand";
            return Err(untouched(&why).into());
        }
        let mut file = SettingsFile::read(&path).map_err(|it| untouched(&it))?;
        let rules: Vec<_> = rules
            .iter()
            .copied()
            .filter(|rule| self.can_add(rule))
            .collect();
        file.allow(self.agent, &rules)
            .map_err(|it| untouched(&it))?;
        if let Some(text) = file.changed_text() {
            file.write(&text).map_err(|it| untouched(&it))?;
            place::exclude(&path)?;
        }
        Ok((rules.len(), path))
    }
}

/// A rule that could lead to any action, or past a safeguard, is for a person to write.
fn is_harmless(rule: &str) -> bool {
    let is_guarded = path_in(rule).is_some_and(|path| is_protected(&Context::new("/"), path));
    let is_masked = ["***", mask::CUT, mask::OMITTED]
        .iter()
        .any(|mark| rule.contains(mark));
    Rule::parse(rule).is_ok_and(|rule| !rule.is_broad())
        && !is_guarded
        && !is_masked
        && !rule.to_lowercase().contains(&format!("({PROGRAM} "))
}

fn path_in(rule: &str) -> Option<&str> {
    let (name, specifier) = rule.strip_suffix(')')?.split_once('(')?;
    let kind = ToolKind::of(name)?;
    matches!(kind, ToolKind::Read | ToolKind::Edit | ToolKind::Write).then_some(specifier)
}

fn table(ranking: &Ranking, place: &str) -> String {
    let prompts = count(ranking.prompts, "prompt");
    if ranking.suggestions.is_empty() {
        return format!(
            "nothing to suggest after {prompts} {place}: a new rule must spare {LEAST_PROMPTS} \
             that were approved, and none that was refused\n"
        );
    }
    let rules = ranking.suggestions.iter().map(|it| it.rule.chars().count());
    let width = rules.max().unwrap_or(0).min(60);
    let mut text = format!(
        "These rules would have spared {} of {prompts} {place}:\n",
        ranking.spared
    );
    for it in &ranking.suggestions {
        let (rule, example) = (visible(&it.rule), visible(&it.example));
        text += &format!(
            "{:5}  {STRONG}{rule:width$}{STRONG:#}  {DIM}{example}{DIM:#}\n",
            it.prompts
        );
    }
    text
}

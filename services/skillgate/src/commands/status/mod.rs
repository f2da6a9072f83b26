//! `skillgate status`: what governs this folder, what is in force, and what is wrong.

mod report;

use std::{path::Path, process::ExitCode};

use serde_json::json;
use skillgate_agents::{AGENTS, Agent};

pub use self::report::Report;
use super::{Outcome, remote::RemoteArgs};
use crate::{
    folder::hooks::Hooks,
    terminal,
    terminal::{BAD, CAUTION, DIM, GOOD, STRONG, shown_path, visible},
};

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 all is well, 1 nothing governs this folder or something is wrong, 2 error."
)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[arg(skip = RemoteArgs::from_environment())]
    remote: RemoteArgs,
}

pub fn run(args: Args) -> Outcome {
    let folder = std::env::current_dir()?;
    let hooks = Hooks::around(&folder);
    let runtime = crate::commands::runtime()?;
    let report =
        |agent: &&'static Agent| runtime.block_on(Report::of(agent, &folder, &hooks, &args.remote));
    let mut reports: Vec<_> = AGENTS.iter().map(report).collect();
    reports.sort_by_key(|report| (report.hooks.is_empty(), report.agent));
    if args.json {
        terminal::print_json(&json!({ "folder": folder, "agents": reports }))?;
    } else {
        let paragraphs: Vec<_> = reports.iter().map(paragraph).collect();
        terminal::print(&paragraphs.join("\n"))?;
    }
    let is_well = !hooks.is_empty() && reports.iter().all(|it| it.problems.is_empty());
    Ok(ExitCode::from(u8::from(!is_well)))
}

fn paragraph(report: &Report) -> String {
    let Report { agent, .. } = report;
    let state = match &report.gateway {
        _ if report.hooks.is_empty() => {
            format!("has no hooks here; `skillgate init {agent}` adds them")
        }
        Some(gateway) => format!("is governed by the gateway at {}", visible(gateway)),
        None => "is governed on this machine".to_owned(),
    };
    let has_problems = !report.hooks.is_empty() && !report.problems.is_empty();
    let proviso = if has_problems {
        ", unless a problem below keeps the hooks off"
    } else {
        ""
    };
    let mut text = format!("{STRONG}{agent}{STRONG:#} {state}{proviso}\n");
    let mut row = |style: anstyle::Style, label: &str, value: String| {
        text += &format!("  {style}{label:8}{style:#} {value}\n");
    };
    let path = |path: &String| shown_path(Path::new(path));
    report
        .hooks
        .iter()
        .for_each(|file| row(DIM, "hooks", path(file)));
    report
        .store
        .iter()
        .for_each(|file| row(DIM, "store", path(file)));
    for file in &report.files {
        let [allow, ask, deny] = [&file.allow, &file.ask, &file.deny].map(Vec::len);
        row(
            DIM,
            "rules",
            format!(
                "{}: {allow} allow, {ask} ask, {deny} deny",
                path(&file.path)
            ),
        );
    }
    for skill in &report.skills {
        let fork = if skill.fork { ", a fork" } else { "" };
        let trust = if skill.trusted { "" } else { ", untrusted" };
        let (name, file) = (visible(&skill.name), path(&skill.path));
        row(
            DIM,
            "skill",
            format!("{name} ({}{fork}{trust})  {DIM}{file}{DIM:#}", skill.level),
        );
    }
    report
        .notes
        .iter()
        .for_each(|note| row(CAUTION, "note", visible(note)));
    report
        .problems
        .iter()
        .for_each(|problem| row(BAD, "problem", visible(problem)));
    if report.problems.is_empty() && !report.hooks.is_empty() {
        row(GOOD, "ok", "the hooks are in force".to_owned());
    }
    text
}

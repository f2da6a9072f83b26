use std::process::ExitCode;

use skillgate_manifest::{Skill, ToolEntry};
use skillgate_skills::listing_of;

use super::Loaded;
use crate::{
    commands::Outcome,
    terminal,
    terminal::{BAD, CAUTION, DIM, STRONG, count, visible},
};

pub fn run(loaded: &Loaded, json: bool) -> Outcome {
    let catalog = &loaded.catalog;
    if json {
        terminal::print_json(&skillgate_api::SkillListing::from(listing_of(catalog)))?;
    } else {
        let skills = count(catalog.skills.len(), "skill");
        let refused = catalog.refused.len();
        terminal::print(&format!(
            "{}{skills}, {refused} refused\n",
            overview(loaded)
        ))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// A paragraph for each skill, then a line for each manifest that was shadowed or refused.
pub fn overview(loaded: &Loaded) -> String {
    let catalog = &loaded.catalog;
    let mut text: String = catalog
        .skills
        .iter()
        .map(|listed| paragraph(&listed.skill, loaded.fork_grants))
        .collect();
    for (style, label, refusals) in [
        (CAUTION, "shadowed", &catalog.shadowed),
        (BAD, "refused", &catalog.refused),
    ] {
        text.extend(refusals.iter().map(|refusal| {
            format!(
                "{style}{label}:{style:#} {}\n",
                visible(&refusal.to_string())
            )
        }));
    }
    text
}

fn paragraph(skill: &Skill, fork_grants: bool) -> String {
    let joined = |entries: &[ToolEntry]| {
        entries
            .iter()
            .map(|entry| &*entry.text)
            .collect::<Vec<_>>()
            .join(", ")
    };
    let list = skill.allowed_tools.as_deref().map(joined);
    let fork = match list.as_deref() {
        _ if !skill.fork => String::new(),
        None => "with all of its parent's tools".to_owned(),
        Some("") => "with none of its parent's tools".to_owned(),
        Some(list) => format!("limited to {list}"),
    };
    let granted = skill
        .grantable_entries(fork_grants)
        .collect::<Vec<_>>()
        .join(", ");
    let invokers = match (skill.user_invocable, skill.model_invocable) {
        (true, true) => "",
        (true, false) => "a user only",
        (false, true) => "the model only",
        (false, false) => "nobody",
    };
    let about = skill.description.lines().next().unwrap_or_default();
    let rows = [
        ("about", about.to_owned()),
        ("forks", fork),
        (
            "grants",
            if granted.is_empty() {
                "nothing".to_owned()
            } else {
                granted
            },
        ),
        ("denies", joined(&skill.disallowed_tools)),
        ("toolsets", skill.toolsets.join(", ")),
        ("run by", invokers.to_owned()),
        ("digest", skill.digest.clone()),
    ];
    let name = visible(&skill.name);
    let path = visible(&skill.path);
    let mut text = format!(
        "{STRONG}{name}{STRONG:#}  {DIM}{}  {path}{DIM:#}\n",
        skill.level
    );
    let rows = rows.iter().filter(|(_, value)| !value.is_empty());
    text.extend(rows.map(|(label, value)| format!("  {label:8}  {}\n", visible(value))));
    text.extend(skill.warnings.iter().map(|note| {
        format!(
            "  {CAUTION}warning{CAUTION:#}   {}\n",
            visible(&note.to_string())
        )
    }));
    text + "\n"
}

//! Times finding, reading, parsing and ranking 1,000 and 10,000 project skills.
//!
//! `cargo run -p skillgate-manifest --example load_skills`

use std::{
    error::Error,
    fs,
    time::{Duration, Instant},
};

use skillgate_config::Config;
use skillgate_manifest::local_catalog;

const ROUNDS: usize = 7;

fn main() -> Result<(), Box<dyn Error>> {
    let small = median_load_time(1_000)?;
    let large = median_load_time(10_000)?;
    println!(
        "1,000 skills: {small:.1?}\n10,000 skills: {large:.1?}\nratio: {:.1}",
        large.div_duration_f64(small)
    );
    Ok(())
}

fn median_load_time(count: usize) -> Result<Duration, Box<dyn Error>> {
    let workspace = tempfile::tempdir()?;
    let body = "One step of the task, described at ordinary length.\n".repeat(40);
    for number in 0..count {
        let folder = workspace.path().join(format!(".qwen/skills/task-{number}"));
        fs::create_dir_all(&folder)?;
        let tools =
            format!("Read, Grep, Bash(git status), Bash(tool-{number} *), Edit(docs/{number}/**)");
        let settings = format!(
            "name: task-{number}\ndescription: Does task {number}.\nallowed-tools: {tools}"
        );
        fs::write(
            folder.join("SKILL.md"),
            format!("---\n{settings}\n---\n{body}"),
        )?;
    }
    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        let start = Instant::now();
        let catalog = local_catalog(&Config::default(), None, workspace.path());
        times.push(start.elapsed());
        if catalog.skills.len() < count {
            return Err(format!("only {} of {count} skills loaded", catalog.skills.len()).into());
        }
    }
    times.sort();
    Ok(times.swap_remove(ROUNDS / 2))
}

//! Skills and links on a real disk.
#![cfg(test)]

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::json;
use skillgate_config::Config;
use skillgate_engine::{Call, Context, Decision, Entry, Policy, Rule, RuleSet, Source, decide};
use skillgate_manifest::*;

struct Disk {
    root: PathBuf,
    _guard: tempfile::TempDir,
}

impl Disk {
    fn new() -> Self {
        let guard = tempfile::tempdir().unwrap();
        let root = guard.path().canonicalize().unwrap();
        fs::create_dir(root.join("ws")).unwrap();
        Self {
            root,
            _guard: guard,
        }
    }

    fn path(&self, path: &str) -> PathBuf {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn skill(&self, folder: &str, settings: &str) {
        fs::write(
            self.path(&format!("{folder}/SKILL.md")),
            format!("---\ndescription: {folder}\n{settings}\n---\n"),
        )
        .unwrap();
    }

    fn link(&self, path: &str, target: impl AsRef<Path>) {
        symlink(target, self.path(path)).unwrap();
    }

    fn config(&self, text: &str) -> Config {
        Config::parse(text, &self.path("skillgate.yaml")).unwrap()
    }

    fn catalog(&self, config: &str) -> Catalog {
        local_catalog(
            &self.config(config),
            Some(&self.path("home")),
            &self.path("ws"),
        )
    }
}

fn names(catalog: &Catalog) -> Vec<&str> {
    catalog
        .skills
        .iter()
        .map(|listed| listed.skill.name.as_str())
        .collect()
}

fn decision(context: &Context, allow: &[Rule], call: &Call) -> Decision {
    let entry = |rule: &Rule| Entry {
        decision: Decision::Allow,
        rule: rule.clone(),
        source: Source::Config,
    };
    decide(
        &Policy {
            context,
            rules: &[&RuleSet::new(allow.iter().map(entry))],
            ceilings: &[],
        },
        call,
    )
    .decision
}

#[test]
fn each_level_shadows_the_ones_below() {
    let disk = Disk::new();
    let ranked = [
        "ws/.qwen/skills",
        "ws/.agents/skills",
        "ws/.claude/skills",
        "ws/.github/skills",
        "home/.qwen/skills",
        "home/.agents/skills",
        "home/.claude/skills",
        "extra",
    ];
    ranked
        .iter()
        .for_each(|folder| disk.skill(&format!("{folder}/review"), ""));
    disk.skill("home/.github/skills/ignored", "");
    for (rank, folder) in ranked.iter().enumerate() {
        let catalog = disk.catalog("skills: { folders: [extra] }");
        assert_eq!(names(&catalog), ["review"]);
        assert_eq!(
            catalog.skills[0].skill.description,
            format!("{folder}/review")
        );
        assert_eq!(
            (catalog.shadowed.len(), catalog.skills[0].shadows.len()),
            (8 - rank, 8 - rank)
        );
        fs::remove_dir_all(disk.path(&format!("{folder}/review"))).unwrap();
    }
    assert_eq!(disk.catalog("").skills[0].skill.level, Level::Bundled);
}

#[test]
fn an_untrusted_skill_shadows_no_trusted_one() {
    let disk = Disk::new();
    disk.skill("ws/.qwen/skills/review", "");
    disk.skill("ws/.qwen/skills/own", "");
    let config = Config::default();
    let workspace = disk.path("ws");
    let catalog = Catalog::new(&Sources {
        config: &config,
        agent: "",
        tenant: &Found::default(),
        project: &load_project(
            read_project(&workspace, &workspace),
            &workspace,
            &workspace,
            &config,
        ),
        operator: &OperatorFolders::new(None).scan(&config),
        trusts: &|_| false,
    });
    assert_eq!(catalog.find("review").unwrap().skill.level, Level::Bundled);
    assert!(
        !catalog.find("own").unwrap().trusted && catalog.shadowed[0].reason.contains("untrusted")
    );
}

#[test]
fn an_agent_chooses_its_skills() {
    let disk = Disk::new();
    disk.skill("ws/.qwen/skills/a", "");
    disk.skill("ws/.qwen/skills/b", "");
    let with = |skills: &str| disk.catalog(&format!("agents: {{ main: {{ skills: {skills} }} }}"));
    assert_eq!(names(&with("true")), ["a", "b", "review"]);
    assert_eq!(names(&with("false")), [""; 0]);
    assert_eq!(
        names(&with(
            "[local, b, { name: c, description: d, instructions: i }]"
        )),
        ["c", "b"]
    );
    let shadowing = with("[local, { name: a, description: d, instructions: i }]");
    assert_eq!(shadowing.find("a").unwrap().skill.level, Level::Config);
}

#[test]
fn a_name_that_no_skill_has_is_explained() {
    let disk = Disk::new();
    disk.skill("ws/.qwen/skills/pdf", "name: pdf-tools");
    let limited = disk.catalog("agents: { main: { skills: [pdf, review] } }");
    let reasons: Vec<_> = limited
        .refused
        .iter()
        .map(|refusal| &refusal.reason)
        .collect();
    assert_eq!(
        reasons,
        ["the agent `main` lists `pdf`, but no skill has that `name`"]
    );
    let catalog = disk.catalog("");
    assert!(
        catalog
            .find("/PDF-tools")
            .unwrap_err()
            .ends_with("did you mean `pdf-tools`?")
    );
    assert!(
        catalog
            .find("other")
            .unwrap_err()
            .ends_with("read when the session opens")
    );
}

#[test]
fn a_mistyped_inline_entry_does_not_become_the_whole_shell() {
    let disk = Disk::new();
    for list in ["Bash (git *)", "Bash git *)", "Bash git *"] {
        let inline =
            format!("{{ name: a, description: d, instructions: i, allowed-tools: '{list} Read' }}");
        let config = disk.config(&format!("agents: {{ main: {{ skills: [{inline}] }} }}"));
        let allow = find_skill(&config, &disk.path("ws"), "a")
            .unwrap()
            .rights
            .allow;
        assert_eq!(
            allow.iter().map(Rule::text).collect::<Vec<_>>(),
            ["Read"],
            "{list}"
        );
    }
}

#[test]
fn a_folder_names_a_skill_unless_another_skill_has_that_name() {
    let disk = Disk::new();
    disk.skill("ws/.qwen/skills/one", "name: two");
    disk.skill("ws/.qwen/skills/two", "name: three");
    disk.skill("ws/.qwen/skills/bad", "context: [x]");
    disk.skill(
        "kit/skills/lint",
        "allowed-tools: Bash(${CLAUDE_PLUGIN_ROOT}/lint)",
    );
    let config = disk.config("skills: { extensions: [kit] }");
    let workspace = disk.path("ws");
    let find = |name| find_skill(&config, &workspace, name);
    assert_eq!(find("one").unwrap().skill.name, "two");
    assert_eq!(find("two").unwrap().skill.name, "two");
    assert!(
        find("bad")
            .unwrap_err()
            .to_string()
            .contains("bad/SKILL.md: line 3")
    );
    assert_eq!(
        find("kit:lint").unwrap().rights.allow[0].text(),
        format!("Bash({}/kit/lint)", disk.root.display())
    );
}

#[test]
fn odd_files_are_reported_and_stop_nothing() {
    let disk = Disk::new();
    disk.skill("ws/.qwen/skills/good", "");
    disk.skill("ws/.qwen/skills/good/samples/inner", "");
    disk.skill("ws/.qwen/skills/group/deep", "");
    disk.skill("ws/tools/linked", "");
    disk.skill("outside", "");
    disk.link("ws/.claude/skills", "../.qwen/skills");
    disk.link("ws/.qwen/skills/linked", "../../tools/linked");
    disk.link("ws/.qwen/skills/twin/SKILL.md", "../good/SKILL.md");
    disk.link("ws/.qwen/skills/group/up", "..");
    disk.link("ws/.qwen/skills/loop", "loop");
    disk.link("ws/.qwen/skills/out", disk.path("outside"));
    disk.link(
        "ws/.qwen/skills/out-file/SKILL.md",
        disk.path("outside/SKILL.md"),
    );
    assert!(
        Command::new("mkfifo")
            .arg(disk.path("ws/.qwen/skills/fifo/SKILL.md"))
            .status()
            .unwrap()
            .success()
    );
    fs::write(
        disk.path("ws/.qwen/skills/huge/SKILL.md"),
        vec![b'a'; (1 << 20) + 1],
    )
    .unwrap();
    fs::write(disk.path("ws/.qwen/skills/lower/skill.md"), "").unwrap();

    let catalog = disk.catalog("");
    assert_eq!(names(&catalog), ["good", "deep", "linked", "review"]);
    let expected = [
        ("fifo/SKILL.md", "not a regular file"),
        ("huge/SKILL.md", "over 1 MiB"),
        ("loop", "cannot reach"),
        ("lower/skill.md", "letter case"),
        ("out", "leaves the workspace"),
        ("out-file/SKILL.md", "leaves the workspace"),
    ];
    assert_eq!(
        catalog.refused.len(),
        expected.len(),
        "{:?}",
        catalog.refused
    );
    for (refusal, (path, cause)) in catalog.refused.iter().zip(expected) {
        assert!(
            refusal.path == format!(".qwen/skills/{path}") && refusal.reason.contains(cause),
            "{refusal}"
        );
    }
    assert_eq!(
        read_tree(&disk.path("ws"), &Config::default())
            .unwrap()
            .skills
            .len(),
        5
    );
}

#[test]
fn a_project_is_bounded_in_bytes() {
    let disk = Disk::new();
    for number in 10..43 {
        fs::write(
            disk.path(&format!("ws/.qwen/skills/{number}/SKILL.md")),
            vec![b'a'; 1 << 20],
        )
        .unwrap();
    }
    let project = read_project(&disk.path("ws"), &disk.path("ws"));
    assert_eq!((project.files.len(), project.refused.len()), (32, 1));
    assert!(project.refused[0].reason.contains("32 MiB"));
}

#[test]
fn a_clients_paths_must_be_manifests_in_a_skill_folder() {
    let good = ["/ws/.claude/skills/a/SKILL.md", "./.qwen/skills/b/SKILL.md"];
    let bad = [
        "",
        "/SKILL.md",
        "/etc/SKILL.md",
        "/ws2/.qwen/skills/a/SKILL.md",
        "src/SKILL.md",
        ".qwen/skills/SKILL.md",
        ".qwen/skills/../../SKILL.md",
        ".qwen/skills/a/README.md",
        ".qwen/skills2/a/SKILL.md",
        ".qwen/skills/a\n/SKILL.md",
    ];
    let files = good.iter().chain(&bad).map(|path| ProjectFile {
        path: path.to_string(),
        content: Vec::new(),
    });
    let found = load_project(
        ProjectFiles {
            files: files.collect(),
            refused: Vec::new(),
        },
        Path::new("/ws"),
        Path::new("/ws"),
        &Config::default(),
    );
    let directories: Vec<_> = found
        .skills
        .iter()
        .map(|skill| skill.directory.as_deref().unwrap())
        .collect();
    assert_eq!(directories, ["/ws/.qwen/skills/b", "/ws/.claude/skills/a"]);
    assert_eq!(
        found
            .refused
            .iter()
            .map(|refusal| &*refusal.path)
            .collect::<Vec<_>>(),
        bad
    );
}

#[test]
fn the_bundled_review_skill_can_only_look() {
    let disk = Disk::new();
    let review = find_skill(&Config::default(), &disk.path("ws"), "review").unwrap();
    assert_eq!(review.skill.warnings, []);
    let mut context = Context::new("/ws");
    context.allow_reads = false;
    let run = |command: &str| {
        decision(
            &context,
            &review.rights.allow,
            &Call::new("Bash", &json!({ "command": command })),
        )
    };
    let commands = review
        .skill
        .body
        .split('`')
        .filter(|text| text.starts_with("git ") || text.starts_with("gh "));
    assert_eq!(commands.map(run).collect::<Vec<_>>(), [Decision::Allow; 8]);
    for command in [
        "git diff --output=x",
        "git diff HEAD --ext-diff",
        "git diff > x",
        "gh pr view --web",
        "git commit",
    ] {
        assert_eq!(run(command), Decision::Ask, "{command}");
    }
}

#[derive(Debug)]
struct Invoked {
    skill: std::sync::Arc<skillgate_manifest::Skill>,
    rights: skillgate_manifest::Rights,
}

fn find_skill(config: &Config, workspace: &std::path::Path, name: &str) -> Result<Invoked, String> {
    let skill = local_catalog(config, None, workspace)
        .find(name)?
        .skill
        .clone();
    let rights = skill
        .rights(&workspace.to_string_lossy(), config.skills.fork_grants)
        .unwrap();
    Ok(Invoked { skill, rights })
}

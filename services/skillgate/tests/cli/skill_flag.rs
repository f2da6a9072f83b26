//! `check --skill`.

use crate::{ALLOW, ASK, DENY, ERROR, Scratch};

fn add_skill(scratch: &Scratch, folder: &str, name: &str, keys: &str) {
    let manifest = format!("---\nname: {name}\ndescription: For a test.\n{keys}\n---\nDo it.\n");
    scratch.write(&format!("{folder}/.qwen/skills/{name}/SKILL.md"), manifest);
}

#[test]
fn a_skills_grants_cover_what_they_name_and_outrank_nothing() {
    let scratch = Scratch::new();
    add_skill(
        &scratch,
        "app",
        "toucher",
        "allowedTools: [Bash(touch *)]\ndisallowed-tools: WebSearch",
    );
    scratch.check(&["touch a"]).exits(ASK);
    scratch
        .check(&["--skill", "toucher", "touch a"])
        .exits(ALLOW)
        .prints("Bash(touch *) from skill toucher");
    scratch
        .check(&["--skill", "toucher", "touch a && mkdir b"])
        .exits(ASK);
    scratch
        .check(&["--skill", "toucher", "--deny", "Bash(touch a)", "touch a"])
        .exits(DENY);
    scratch
        .check(&["--skill", "toucher", "--tool", "WebSearch"])
        .exits(DENY);
    scratch
        .check(&["--skill", "missing", "ls"])
        .exits(ERROR)
        .complains("missing");
}

#[test]
fn broad_grants_follow_the_mode_and_the_configuration() {
    let scratch = Scratch::new();
    add_skill(
        &scratch,
        "app",
        "wide",
        "allowed-tools: Bash, Bash(mkdir *)",
    );
    scratch.check(&["--skill", "wide", "touch a"]).exits(ALLOW);
    scratch
        .check(&["--skill", "wide", "--mode", "auto", "touch a"])
        .exits(ASK)
        .prints("withheld");
    for policy in ["approve", "never"] {
        scratch.write(
            "app/skillgate.yaml",
            format!("skills: {{ broad_grants: {policy} }}"),
        );
        scratch
            .check(&["--skill", "wide", "touch a"])
            .exits(ASK)
            .complains("`Bash` is withheld");
        scratch.check(&["--skill", "wide", "mkdir a"]).exits(ALLOW);
    }
}

#[test]
fn a_fork_sets_a_ceiling_and_grants_only_if_the_operator_says_so() {
    let scratch = Scratch::new();
    scratch.write(
        "app/skillgate.yaml",
        "toolsets: { wiki: { command: wiki } }",
    );
    add_skill(
        &scratch,
        "app",
        "narrow",
        "context: fork\nallowed-tools: Bash(touch *)\ntoolsets: [wiki]",
    );
    add_skill(&scratch, "app", "other", "context: fork");
    scratch.check(&["--skill", "narrow", "touch a"]).exits(ASK);
    scratch
        .check(&["--skill", "narrow", "--allow", "Bash", "mkdir a"])
        .exits(DENY);
    scratch
        .check(&["--skill", "narrow", "--tool", "mcp__wiki__page"])
        .exits(ASK);
    scratch
        .check(&["--skill", "narrow", "--skill", "other", "ls"])
        .exits(ERROR)
        .complains("both forks");
    scratch.write(
        "app/skillgate.yaml",
        "toolsets: { wiki: { command: wiki } }\nskills: { fork_grants: true }",
    );
    scratch
        .check(&["--skill", "narrow", "touch a"])
        .exits(ALLOW);
}

#[test]
fn an_invoked_skills_folder_is_readable() {
    let scratch = Scratch::new();
    scratch.write("app/skillgate.yaml", "skills: { folders: [../team] }");
    scratch.write(
        "team/mine/SKILL.md",
        "---\nname: mine\ndescription: A skill\n---\nDo it.",
    );
    let path = "../team/mine/SKILL.md";
    scratch.check_path("Read", path, &[]).exits(ASK);
    scratch
        .check_path("Read", path, &["--skill", "mine"])
        .exits(ALLOW);
}

#[test]
fn a_stray_space_in_an_inline_skill_grants_nothing() {
    let scratch = Scratch::new();
    let skill = "{ name: slip, description: d, instructions: i, allowed-tools: Bash (git *) }";
    scratch.write(
        "app/skillgate.yaml",
        format!("agents: {{ main: {{ skills: [{skill}] }} }}"),
    );
    scratch
        .check(&["--skill", "slip", "touch a"])
        .exits(ASK)
        .complains("withheld");
}

#[test]
fn a_rule_in_docker_agents_form_is_one_entry() {
    let scratch = Scratch::new();
    add_skill(
        &scratch,
        "app",
        "toucher",
        "allowed-tools: shell:cmd=touch *, Read",
    );
    scratch
        .check(&["--skill", "toucher", "touch a"])
        .exits(ALLOW);
    scratch.check(&["--skill", "toucher", "mkdir a"]).exits(ASK);
    add_skill(
        &scratch,
        "app",
        "unclear",
        "allowed-tools: shell:cmd=touch Bash",
    );
    scratch
        .check(&["--skill", "unclear", "mkdir a"])
        .exits(ASK)
        .complains("`Bash` could be a tool");
    add_skill(
        &scratch,
        "app",
        "guard",
        "disallowed-tools: shell:cmd=rm * WebFetch",
    );
    scratch
        .check(&["--skill", "guard", "ls"])
        .exits(ERROR)
        .complains("`WebFetch` could be a tool");
    scratch.write(
        "app/rules.json",
        r#"{"permissions": {"deny": ["shell:cmd=rm *"]}}"#,
    );
    scratch
        .check(&["--settings", "rules.json", "rm a"])
        .exits(DENY);
}

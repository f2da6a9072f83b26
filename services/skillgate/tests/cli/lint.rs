use crate::{ERROR, Scratch};

#[test]
fn each_kind_of_finding_names_the_file_and_the_rule() {
    let scratch = Scratch::new();
    let rules = r#""allow": ["Bash(ls", "Bash(python3 *)", "Bash(git *)", "Bash(git log *)", "Bash(trap x)"], "deny": ["Bash(rm *)"]"#;
    scratch.write("app/s.json", format!("{{\"permissions\": {{{rules}}}}}"));
    let ran = scratch.run(&["rules", "lint", "s.json"]);
    let file = scratch.path("app/s.json").display().to_string();
    ran.exits(1).prints(&format!(
        "warning: {file}:1: allow rule `Bash(ls` is dropped"
    ));
    ran.prints(&format!("broad: {file}:1: allow rule `Bash(python3 *)`"));
    ran.prints(&format!("shadowed: {file}:1: allow rule `Bash(git log *)`"));
    ran.prints(&format!("dead: {file}:1: allow rule `Bash(trap x)`"))
        .prints("s.json: 5 rules, 4 findings");
}

#[test]
fn each_rule_is_reported_once_with_its_own_file_and_line() {
    let scratch = Scratch::new();
    let config = "settings: s.json
tenants: { acme: { permissions: { allow: Bash(trap x) } } }
permissions:
  allow:
    - Bash(ls
    - Frob(x)
    - Bash(python3 *)
    - Bash(python3 *)
  deny: Bsh";
    scratch.write("app/gate.yaml", config).write(
        "app/s.json",
        "{\"permissions\": {\n\"allow\": [\"Bash(node *)\"]}}",
    );
    let ran = scratch.run(&["rules", "lint", "gate.yaml"]);
    for (kind, place, rule) in [
        ("warning", "gate.yaml:5", "allow rule `Bash(ls`"),
        ("dead", "gate.yaml:6", "allow rule `Frob(x)`"),
        ("broad", "gate.yaml:7", "allow rule `Bash(python3 *)`"),
        ("shadowed", "gate.yaml:8", "allow rule `Bash(python3 *)`"),
        ("warning", "gate.yaml:9", "deny rule `Bsh`"),
        ("broad", "s.json:2", "allow rule `Bash(node *)`"),
        (
            "dead",
            "gate.yaml:2",
            "tenant acme: allow rule `Bash(trap x)`",
        ),
    ] {
        ran.prints(&format!(
            "{kind}: {}/{place}: {rule}",
            scratch.path("app").display()
        ));
    }
    ran.exits(1).prints("6 rules, 7 findings");
}

#[test]
fn a_tenants_rules_are_judged_beside_the_top_level_ones() {
    let text = "permissions: { deny: WebFetch }\ntenants: { acme: { permissions: { allow: WebFetch(example.com) } } }";
    let ran = Scratch::new()
        .write("app/gate.yaml", text)
        .run(&["rules", "lint", "gate.yaml"]);
    ran.exits(1)
        .prints("tenant acme: allow rule `WebFetch(example.com)`")
        .prints("2 rules, 1 finding\n");
}

#[test]
fn a_file_that_does_not_load_does_not_stop_the_next() {
    let scratch = Scratch::new();
    scratch
        .write("app/bad.yaml", "permissions: { deny: 'Bash(' }")
        .write("app/good.yaml", "permissions: { deny: Bash }");
    scratch.run(&["rules", "lint", "good.yaml"]).exits(0);
    let ran = scratch.run(&["rules", "lint", "bad.yaml", "good.yaml"]);
    ran.exits(ERROR)
        .complains("bad.yaml:1: deny rule")
        .prints("good.yaml: 1 rule, 0 findings");
}

#[test]
fn the_manuals_configurations_load_without_findings() {
    let page = std::fs::read_to_string(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../docs/configuration.md"
    ))
    .unwrap();
    let examples: Vec<_> = page
        .split("```yaml\n")
        .skip(1)
        .filter_map(|rest| rest.split("```").next())
        .collect();
    assert!(!examples.is_empty());
    for example in examples {
        let scratch = Scratch::new();
        scratch
            .write("app/.claude/settings.json", "{}")
            .write("app/gate.yaml", example);
        scratch.run(&["rules", "lint", "gate.yaml"]).exits(0);
    }
}

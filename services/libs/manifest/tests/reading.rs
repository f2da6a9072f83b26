//! One manifest at a time: its forms, its limits, and typos that must not widen rights.
#![cfg(test)]

use std::path::Path;

use serde_json::json;
use skillgate_config::Config;
use skillgate_engine::Rule;
use skillgate_manifest::{Level, Origin, Refusal, Rights, Skill, read_skill};

fn read_bytes(content: &[u8]) -> Result<Skill, Refusal> {
    let config = Config::parse(
        "toolsets: { tracker: { type: mcp, command: t } }",
        Path::new("/etc/s.yaml"),
    )
    .unwrap();
    read_skill(
        content,
        Origin::in_folder(
            Level::Project,
            "demo/SKILL.md",
            Path::new("/ws/skills/demo"),
        ),
        &config,
    )
}

fn read(settings: &str) -> Result<Skill, Refusal> {
    read_bytes(format!("---\ndescription: A demo.\n{settings}\n---\nBody\n").as_bytes())
}

fn load(settings: &str) -> Skill {
    read(settings).unwrap_or_else(|refusal| panic!("{settings}: {refusal}"))
}

fn entries(skill: &Skill) -> Vec<&str> {
    skill
        .allowed_tools
        .iter()
        .flatten()
        .map(|entry| entry.text.as_str())
        .collect()
}

fn rights(settings: &str) -> Rights {
    load(settings).rights("/ws", true).unwrap()
}

fn texts(rules: &[Rule]) -> Vec<&str> {
    rules.iter().map(Rule::text).collect()
}

fn warns(skill: &Skill, text: &str) -> bool {
    skill
        .warnings
        .iter()
        .any(|warning| warning.to_string().contains(text))
}

#[test]
fn every_list_form_gives_the_same_entries() {
    let expected = ["Read", "Bash(cut -f1,2 *)", "Bash(echo a, b)", "Read"];
    for key in ["allowed-tools", "allowedTools"] {
        for list in [
            " Read, Bash(cut -f1,2 *),, Bash(echo a, b), Read,",
            " Read Bash(cut -f1,2 *) Bash(echo a, b) Read",
            " >-\n  Read, Bash(cut -f1,2 *),\n  Bash(echo a, b)\n  Read",
            "\n  - Read\n  - Bash(cut -f1,2 *)  # why\n  -\n  - ' Bash(echo a, b) '\n  - Read",
            "\n- Read\n- Bash(cut -f1,2 *)\n- Bash(echo a, b)\n- Read",
            " [Read, Bash(cut -f1,2 *), Bash(echo a, b), Read]",
            " [Read,\"Bash(cut -f1,2 *)\",\n  'Bash(echo a, b)', Read, ]",
        ] {
            assert_eq!(
                entries(&load(&format!("name: é\n{key}:{list}"))),
                expected,
                "{list}"
            );
        }
    }
    assert_eq!(
        entries(&load("allowed-tools:\n  - Cloud MCP/docs, more")),
        ["Cloud MCP/docs, more"]
    );
    assert_eq!(
        entries(&load(
            "x: &tools [Read]\nallowed-tools: *tools\nallowedTools: Read"
        )),
        ["Read"]
    );
    assert_eq!(
        texts(&rights("allowed-tools: Read Grep Read").allow),
        ["Read", "Grep"]
    );
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let text = "---\nname: café\ndescription: >\n  Two\n  lines --- here\nallowed-tools:\n  - Bash(ls *)\n---\nBody";
    let utf16 = |unit: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{text}")
            .encode_utf16()
            .flat_map(unit)
            .collect()
    };
    let clean = read_bytes(text.as_bytes()).unwrap();
    assert_eq!(
        (&*clean.name, &*clean.description, &*clean.body),
        ("café", "Two lines --- here", "Body")
    );
    for saved in [
        format!("\u{feff}{text}").into_bytes(),
        text.replace('\n', "\r\n").into_bytes(),
        text.replace('\n', "\r").into_bytes(),
        text.replace("---\n", "--- \t\n").into_bytes(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ] {
        let mut skill = read_bytes(&saved).unwrap();
        assert_ne!(skill.digest, clean.digest);
        skill.digest.clone_from(&clean.digest);
        assert_eq!(skill, clean);
    }
    assert!(
        read_bytes(b"---\nname: caf\xe9\n---\n")
            .unwrap_err()
            .reason
            .contains("UTF-8")
    );
}

#[test]
fn the_body_is_unchanged_and_the_digest_is_the_files() {
    assert_eq!(
        read_bytes(b"---\r\n---\r\n\r\n!`date` $ARGUMENTS\r\n---\r\n")
            .unwrap()
            .body,
        "\r\n!`date` $ARGUMENTS\r\n---\r\n"
    );
    let bare = read_bytes(b"abc").unwrap();
    assert_eq!(
        bare.digest,
        "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
    );
    assert!(bare.body == "abc" && bare.name == "demo" && warns(&bare, "no front matter"));
}

#[test]
fn names_and_other_keys_are_kept_as_written() {
    assert_eq!(load("name: 3000").name, "3000");
    assert_eq!(load("name: [a]").name, "demo");
    assert_eq!(load("name: {{slot}}").name, "demo");
    assert!(warns(
        &load("name: ' My/Skill '"),
        "line 3: the name `My/Skill`"
    ));
    let skill = load(
        "name: true\nversion: 1.10\nbackground: false\npaths: [a]\ntools: Bash\nhooks: { Stop: [] }",
    );
    assert_eq!(
        json!(skill.front_matter),
        json!({ "description": "A demo.", "name": "true", "version": "1.10", "background": false, "paths": ["a"],
                "tools": "Bash", "hooks": { "Stop": [] } })
    );
    assert!(skill.allowed_tools.is_none() && warns(&skill, "never runs `hooks` (Stop)"));
    assert!(warns(
        &load(&format!("description: {}", "é".repeat(1025))),
        "1025 characters"
    ));
    assert_eq!(
        load("content: text\ncontact: me\nmetadata:\n  context: x\nallowed-tools: Read").warnings,
        []
    );
}

#[test]
fn invalid_yaml_is_read_key_by_key() {
    let skill = load(
        "when_to_use: Use when: asked\n  Context: a user asks\nargument-hint: [a] [b]\nallowed-tools: [Read]",
    );
    assert_eq!(
        skill.front_matter["when_to_use"],
        "Use when: asked\nContext: a user asks"
    );
    assert_eq!(skill.front_matter["argument-hint"], "[a] [b]");
    assert_eq!(entries(&skill), ["Read"]);
    assert!(warns(&skill, "line 3: the front matter is not valid YAML"));
}

#[test]
fn alias_bombs_and_deep_nesting_stay_text() {
    let levels = (1..40).map(|n| {
        format!(
            "k{n}: &a{n} [{}]\n",
            vec![format!("*a{}", n - 1); 9].join(", ")
        )
    });
    let bomb = format!("k0: &a0 Bash\n{}", levels.collect::<String>());
    let skill = load(&bomb);
    assert!(
        warns(&skill, "expands to more than")
            && json!(skill.front_matter).to_string().len() < 2 * bomb.len()
    );
    assert!(
        read(&format!("{bomb}allowed-tools: *a39"))
            .unwrap_err()
            .reason
            .contains("`allowed-tools`")
    );
    for deep in [
        "[".repeat(30_000) + &"]".repeat(30_000),
        "\n ".to_owned() + &"- ".repeat(30_000),
        "{".repeat(31) + &"}".repeat(31),
    ] {
        assert!(load(&format!("x: {deep}")).front_matter["x"].is_string());
    }
}

#[test]
fn refusals_name_the_line_and_the_cause() {
    let many = format!("allowed-tools: {}", "Read ".repeat(257));
    let long = format!("x: {}", "a".repeat(64 << 10));
    for (settings, line, cause) in [
        ("context: fork\ncontext: fork", 4, "repeated"),
        (
            "x: a: b\nallowed-tools: Read\nallowed-tools: Read",
            5,
            "repeated",
        ),
        (
            "allowed-tools: Read\nallowedTools: Bash",
            4,
            "another spelling",
        ),
        ("allowed-tools: { Bash: true }", 3, "a string or a list"),
        (
            "allowed-tools:\n  - Read\n  - Bash(echo a: b)",
            5,
            "not text",
        ),
        ("allowed-tools: [Read", 3, "not valid YAML"),
        ("context: [fork]", 3, "one word"),
        ("user-invocable: maybe", 3, "true or false"),
        ("disable-model-invocation:", 3, "true or false"),
        ("allowed_tools: [Read]", 3, "needs `context: fork`"),
        ("toolsets: [tracker]", 3, "needs `context: fork`"),
        (
            "context: fork\ntoolsets:\n  - tracker\n  - other",
            6,
            "`other`",
        ),
        ("disallowed-tools: Bash(rm *", 3, "`Bash(rm *`"),
        ("disallowed-tools: Bash(rm\u{a0}*)", 3, "U+00A0"),
        (
            "disallowed-tools:\n  - Bash(rm *), Bash(sudo *)",
            4,
            "several rules",
        ),
        (
            "disallowed-tools: Bash(rm *);Bash(sudo *)",
            3,
            "several rules",
        ),
        (
            "disallowed-tools: Bash(rm *)Bash(sudo *)",
            3,
            "several rules",
        ),
        ("disallowed-tools: Edit;Write", 3, "around `Edit`"),
        ("disallowed-tools: Edit，Write", 3, "around `Edit`"),
        ("disallowed-tools: [“Edit”]", 3, "around `Edit`"),
        ("disallowed-tools: '[Edit, Write]'", 3, "around `Edit`"),
        ("disallowed-tools:\n  -Edit\n  -Write", 3, "around `Edit`"),
        ("disallowed-tools: Bash (rm *)", 3, "`Bash`"),
        (
            "disallowed-tools: Read(${CLAUDE_PLUGIN_ROOT}/x)",
            3,
            "CLAUDE_PLUGIN_ROOT",
        ),
        ("name: \"a\\eb\"", 3, "control character"),
        ("context:fork\nallowed-tools: Bash", 3, "`context`"),
        (
            "  context: fork\nallowed-tools: Bash",
            3,
            "looks like `context`",
        ),
        (
            "context = fork\nallowed-tools: Bash",
            3,
            "looks like `context`",
        ),
        (
            "x: \"a\ncontext: fork\ny: b\"\nallowed-tools: Bash",
            4,
            "`context`",
        ),
        (
            "x: &x { context: fork }\n<<: *x\nallowed-tools: Bash",
            4,
            "`<<`",
        ),
        (&many, 3, "limit of 256"),
        (&long, 1, "64 KiB"),
    ] {
        let refusal = read(settings).expect_err(settings);
        assert!(
            refusal.line == Some(line) && refusal.reason.contains(cause),
            "{settings}: {refusal}"
        );
    }
    assert!(
        read_bytes(b"---\nname: a\n----\n")
            .unwrap_err()
            .reason
            .contains("never closed")
    );
    assert!(
        read_bytes(&vec![b'a'; (1 << 20) + 1])
            .unwrap_err()
            .reason
            .contains("1 MiB")
    );
    assert_eq!(
        entries(&load(&format!("allowed-tools: {}", "Read ".repeat(256)))).len(),
        256
    );
    assert!(load("allowed_tools: []\ntoolsets: []").toolsets.is_empty());
}

#[test]
fn a_doubtful_context_grants_nothing() {
    for context in [
        "context: frok",
        "context:",
        "context: project",
        "Context: fork",
        "contxt: Fork",
    ] {
        let skill = load(&format!("{context}\nallowed-tools: Bash"));
        let rights = skill.rights("/ws", true).unwrap();
        assert!(
            !skill.fork && rights.allow.is_empty() && warns(&skill, "grants nothing"),
            "{context}"
        );
        assert_eq!(rights.withheld[0].entry, "Bash");
    }
    for context in ["inline", "Inherit", "MAIN"] {
        assert_eq!(
            texts(&rights(&format!("context: {context}\nallowed-tools: Read")).allow),
            ["Read"]
        );
    }
}

#[test]
fn a_misspelt_key_only_narrows() {
    for key in [
        "allowed-tool",
        "Allowed-Tools",
        "alowed_tools",
        "allowed tools",
    ] {
        let inline = load(&format!("{key}: Bash"));
        assert!(
            inline.allowed_tools.is_none() && warns(&inline, "should be `allowed-tools`"),
            "{key}"
        );
        let fork = rights(&format!("context: fork\n{key}: Read"));
        assert!(
            texts(&fork.ceiling.unwrap()) == ["Read"] && fork.allow.is_empty(),
            "{key}"
        );
    }
    for key in ["disallowedTools", "disallowed_tools", "disallow-tools"] {
        assert_eq!(texts(&rights(&format!("{key}: Bash")).deny), ["Bash"]);
    }
    assert!(!load("disable_model_invocation: ON").model_invocable);
    assert!(!load("user-invocable: true\nuser-invokable: 0").user_invocable);
    assert!(load("context: fork\ntoolset: tracker").toolsets.is_empty());
}

#[test]
fn front_matter_below_the_first_line_never_counts_and_never_loses_a_restriction() {
    for lead in ["\n", " ", "<!-- note -->\n", "```yaml\n"] {
        let skill =
            read_bytes(format!("{lead}---\nallowed-tools: Bash\n---\n").as_bytes()).unwrap();
        assert!(skill.allowed_tools.is_none() && warns(&skill, "the first line is not `---`"));
        for restriction in [
            "context: fork",
            "disallowed-tools: Bash",
            "disable-model-invocation: true",
        ] {
            let refusal =
                read_bytes(format!("{lead}---\n{restriction}\n---\n").as_bytes()).unwrap_err();
            assert!(refusal.reason.contains("would be lost"), "{refusal}");
        }
    }
}

#[test]
fn an_invalid_entry_never_decays_into_the_bare_tool() {
    for list in [
        "Read, Bash (git *)",
        "[Read, Bash (git *)]",
        "[Read, Bash, (git *)]",
        "Read Bash()",
        "Read, Bash(git *",
        "['Bash(git *', Read]",
        "Read, Bash git *)",
        "Bash git * Read",
        "Read, Bash npm run *",
        "Read Bash git:*",
        "Read Bash [git *]",
        "Read Bash(${HOME}/x *)",
        "Read Bash(${CLAUDE_PLUGIN_ROOT}/x *)",
    ] {
        let skill = load(&format!("allowed-tools: {list}"));
        let rights = skill.rights("/ws", false).unwrap();
        assert_eq!(texts(&rights.allow), ["Read"], "{list}");
        assert!(
            !rights.withheld.is_empty() && warns(&skill, "matches nothing"),
            "{list}"
        );
    }
}

#[test]
fn unusual_names_are_not_taken_for_mistakes() {
    for list in [
        "Bash Frobnicate",
        "Bash, git, *",
        "Bash mcp__a__*",
        "Bash read_*",
        "Bash *",
    ] {
        assert!(
            rights(&format!("allowed-tools: {list}"))
                .withheld
                .is_empty(),
            "{list}"
        );
    }
    assert_eq!(
        rights("disallowed-tools: my-edit, files/edit, Edit*, Bash(a; b), Bash(echo $(a);Read)")
            .deny
            .len(),
        5
    );
}

#[test]
fn a_restriction_that_has_no_effect_warns() {
    assert!(warns(
        &load("metadata:\n  context: fork"),
        "line 4: `context` has no effect inside `metadata`"
    ));
    assert!(warns(
        &load("metadata: { disallowed-tools: Bash }"),
        "`disallowed-tools` has no effect"
    ));
    assert!(warns(
        &load("context: fork\ntools: Read"),
        "line 4: `tools` does not limit a fork"
    ));
}

#[test]
fn a_forks_list_is_a_ceiling_even_when_nothing_is_left_of_it() {
    assert!(rights("context: FORK").ceiling.is_none());
    for list in ["[]", "''", "", "Bash (git *)", "Bash("] {
        let skill = load(&format!("context: fork\nallowed-tools: {list}"));
        assert!(
            skill
                .rights("/ws", true)
                .unwrap()
                .ceiling
                .unwrap()
                .is_empty()
                && warns(&skill, "inherits no tools")
        );
    }
    let skill = load("allowed_tools: [read_*]\ntoolsets: tracker, tracker\ncontext: fork");
    assert_eq!(skill.toolsets, ["tracker"]);
    let plain = skill.rights("/ws", false).unwrap();
    let granting = skill.rights("/ws", true).unwrap();
    assert!(plain.allow.is_empty() && texts(&plain.ceiling.unwrap()) == ["read_*"]);
    assert_eq!(texts(&granting.allow), ["read_*"]);
}

#[test]
fn variables_expand_after_splitting() {
    let skill = load(
        "allowed-tools: Bash(${CLAUDE_SKILL_DIR}/run.sh *) Edit(${CLAUDE_PROJECT_DIR}/out/**)",
    );
    assert_eq!(entries(&skill)[0], "Bash(${CLAUDE_SKILL_DIR}/run.sh *)");
    let rights = skill.rights("/a,b", false).unwrap();
    assert_eq!(rights.allow.len(), 2);
    assert_eq!(rights.allow[0].text(), "Bash(/ws/skills/demo/run.sh *)");
    assert!(rights.allow[1].text().starts_with("Edit(//a"), "{rights:?}");
}

#[test]
fn broad_grants_and_unknown_tools_warn() {
    let skill = load("allowed-tools:\n  - Bash\n  - Frobnicate");
    assert!(
        warns(&skill, "line 4: `Bash` is a broad grant") && warns(&skill, "line 5: `Frobnicate`")
    );
}

#[test]
fn strict_rules_are_apart_from_loading() {
    let violations = |settings| {
        load(settings)
            .strict_violations()
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>()
    };
    assert_eq!(
        violations("name: demo\nlicense: MIT\nallowed-tools: Read Grep\nmetadata: { a: b }"),
        [""; 0]
    );
    assert_eq!(
        violations("license: MIT"),
        ["line 1: `name` must be text of 1 to 64 characters"]
    );
    assert_eq!(
        violations("name: De--mo\nmodel: x"),
        [
            "line 3: `name` must be lower-case letters and digits, joined by single hyphens",
            "line 3: `name` must be the folder's name, `demo`",
            "line 4: `model` is not a key of the Agent Skills standard",
        ]
    );
}

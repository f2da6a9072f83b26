//! Ceilings, read-only filtering, the facts of a session, and explanations.

mod support;

use serde_json::{Value, json};
use skillgate_engine::Decision::{Allow, Ask, Deny};
use skillgate_engine::{
    Call, Ceiling, Context, Decision, Inventory, Mode, Policy, RuleSet, Source, ToolFacts,
    ToolKind, decide, is_visible, paths_to_resolve,
};
use support::{Case, entries, shell};

fn skill() -> Source {
    Source::Skill {
        name: "review".to_owned(),
    }
}

fn answer(context: &Context, deny: &[&str], tool: &str, input: &Value) -> Decision {
    let rules = RuleSet::new(entries(Deny, deny, &Source::Config));
    decide(
        &Policy {
            context,
            rules: &[&rules],
            ceilings: &[],
        },
        &Call::new(tool, input),
    )
    .decision
}

#[test]
fn a_ceiling_hides_and_denies_but_approves_nothing() {
    let rules = entries(Allow, &["Bash(git *)", "Read"], &skill())
        .into_iter()
        .map(|entry| entry.rule)
        .collect();
    let ceiling = Ceiling::new(rules, vec!["extra".to_owned()], skill());
    let policy = Policy {
        context: &Context::new("/ws"),
        rules: &[],
        ceilings: &[&ceiling],
    };
    let tools = [
        "shell",
        "read_file",
        "mcp__fs__read_file",
        "mcp__extra__x",
        "Edit",
        "mcp__fs__write_file",
        "mcp__extra2__x",
    ];
    assert_eq!(
        tools.map(|tool| is_visible(&policy, tool, false)),
        [true, true, true, true, false, false, false]
    );
    let run =
        |tool, command| decide(&policy, &Call::new(tool, &json!({ "command": command }))).decision;
    let commands = [
        "git log",
        "cd a && git push",
        "git log | head",
        "git log > f",
        "git $((x))",
    ];
    assert_eq!(
        commands.map(|command| run("Bash", command)),
        [Allow, Ask, Deny, Deny, Deny]
    );
    assert_eq!(
        ["git log", "git log; rm x"].map(|command| run("mcp__box__shell", command)),
        [Ask, Deny]
    );

    let empty = Ceiling::new(Vec::new(), Vec::new(), skill());
    assert!(!is_visible(
        &Policy {
            ceilings: &[&ceiling, &empty],
            ..policy
        },
        "Read",
        true
    ));
}

fn ceiling(listed: &[&str]) -> Ceiling {
    Ceiling::new(
        entries(Allow, listed, &skill())
            .into_iter()
            .map(|entry| entry.rule)
            .collect(),
        Vec::new(),
        skill(),
    )
}

/// Those of the space-separated `tools` that the ceiling shows.
fn shown(context: &Context, ceiling: &Ceiling, tools: &str) -> String {
    let policy = Policy {
        context,
        rules: &[],
        ceilings: &[ceiling],
    };
    tools
        .split(' ')
        .filter(|tool| is_visible(&policy, tool, false))
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn a_tools_name_in_a_ceiling_admits_that_tool_and_not_its_family() {
    let readers = "Read read_file read_multiple_files search_files_content Grep glob list_directory directory_tree \
        mcp__fs__read_file mcp__fs__read_multiple_files";
    let writers = "Edit edit_file NotebookEdit apply_patch Write write_file";
    for (entry, tools, expected) in [
        ("read_file", readers, "Read read_file mcp__fs__read_file"),
        (
            "read_file(src/**)",
            readers,
            "Read read_file mcp__fs__read_file",
        ),
        ("Grep", readers, "search_files_content Grep"),
        ("Glob", readers, "glob"),
        ("LS", readers, "list_directory"),
        ("Read", readers, readers),
        ("edit_file", writers, "Edit edit_file"),
        ("Write", writers, "Write write_file"),
        ("Edit", writers, writers),
        (
            "shell:cmd=git *",
            "Bash run_shell_command Monitor run_background_job",
            "Bash run_shell_command",
        ),
        (
            "fetch",
            "WebFetch web_fetch WebSearch",
            "WebFetch web_fetch",
        ),
    ] {
        assert_eq!(
            shown(&Context::new("/ws"), &ceiling(&[entry]), tools),
            expected,
            "{entry}"
        );
    }
}

#[test]
fn one_tools_entry_does_not_widen_that_of_its_relative() {
    let ceiling = ceiling(&["read_file", "Grep(src/**)"]);
    let policy = Policy {
        context: &Context::new("/ws"),
        rules: &[],
        ceilings: &[&ceiling],
    };
    let search = |path| {
        decide(
            &policy,
            &Call::new("Grep", &json!({ "pattern": "x", "path": path })),
        )
        .decision
    };
    assert_eq!(["src/a", "docs/a"].map(search), [Allow, Deny]);
}

#[test]
fn a_custom_tool_stands_for_the_main_tool_of_its_kind() {
    let mut context = Context::new("/ws");
    for (name, kind) in [
        ("run", ToolKind::Shell),
        ("save", ToolKind::Write),
        ("create_directory", ToolKind::Write),
    ] {
        context.tools.insert(
            name.to_owned(),
            ToolFacts {
                kind: Some(kind),
                read_only: false,
            },
        );
    }
    assert_eq!(
        shown(
            &context,
            &ceiling(&["Bash(git *)", "write_file"]),
            "run save create_directory"
        ),
        "run save"
    );
}

#[test]
fn an_inventory_hides_only_what_it_lacks() {
    let names = |names: &str| names.split(' ').map(str::to_owned).collect::<Vec<_>>();
    let inventory = Inventory {
        present: names("read_file list_directory"),
        absent: names("read_file list_directory directory_tree edit_file shell"),
        served: [("db".to_owned(), names("get"))].into(),
    };
    let tools = "Read Glob Skill custom mcp__db__get mcp__other__put directory_tree apply_patch Bash mcp__db__put";
    assert_eq!(
        shown(
            &Context::new("/ws"),
            &Ceiling::of_inventory(inventory, skill()),
            tools
        ),
        "Read Glob Skill custom mcp__db__get mcp__other__put"
    );
}

#[test]
fn only_read_only_tools_remain_to_a_read_only_agent_or_toolset() {
    let visible = |context: &Context, tool, hint| {
        is_visible(
            &Policy {
                context,
                rules: &[],
                ceilings: &[],
            },
            tool,
            hint,
        )
    };
    let mut context = Context::new("/ws");
    context.read_only_servers.push("db".to_owned());
    assert!(visible(&context, "mcp__db__get", true) && visible(&context, "mcp__other__put", false));
    assert_eq!(answer(&context, &[], "mcp__db__put", &json!({})), Deny);
    context.read_only = Some(Source::Agent {
        name: "reader".to_owned(),
    });
    assert!(
        visible(&context, "Grep", false)
            && !visible(&context, "Bash", true)
            && !visible(&context, "custom", false)
    );
}

#[test]
fn only_an_unscoped_deny_hides_a_tool() {
    let rules = RuleSet::new(entries(Deny, &["Bash(rm *)", "Edit"], &Source::Config));
    let policy = Policy {
        context: &Context::new("/ws"),
        rules: &[&rules],
        ceilings: &[],
    };
    assert!(is_visible(&policy, "Bash", false) && !is_visible(&policy, "write_file", false));
}

#[test]
fn a_declared_kind_applies_to_custom_names_only() {
    let mut context = Context::new("/ws");
    for name in ["view", "Write", "mcp__a__view"] {
        context.tools.insert(
            name.to_owned(),
            ToolFacts {
                kind: Some(ToolKind::Read),
                read_only: true,
            },
        );
    }
    let answers = ["view", "Write", "mcp__a__view"]
        .map(|tool| answer(&context, &[], tool, &json!({ "path": "a" })));
    assert_eq!(answers, [Allow, Ask, Ask]);
}

#[test]
fn an_unknown_home_never_hides_a_deny() {
    let mut context = Context::new("/ws");
    context.mode = Mode::Yolo;
    let deny = ["Read(~/.ssh/**)", "Bash(rm -rf ~)"];
    let commands = [
        "cat ~/.ssh/id",
        "cat /home/a/.ssh/id",
        "cat ~/x/../../a/.ssh/id",
        "rm -rf ~",
        "rm -rf /home/a",
        "cat a",
    ];
    let answers =
        commands.map(|command| answer(&context, &deny, "Bash", &json!({ "command": command })));
    assert_eq!(answers, [Deny, Ask, Ask, Deny, Ask, Allow]);
}

#[test]
fn the_session_s_folders_and_settings_count() {
    let mut context = Context::new("/ws");
    context.mode = Mode::AutoEdit;
    context.additional_directories.push("/more".to_owned());
    context.skill_directories.push("/skills/a".to_owned());
    context.protected_paths.push("/ws/conf".to_owned());
    context.inert_variables.push("STAGE".to_owned());
    context.case_insensitive_paths = true;
    context.workspace_is_repository = true;
    let file = |tool, path| answer(&context, &["Read(*.Pem)"], tool, &json!({ "path": path }));
    assert_eq!(
        ["/more/a", "/skills/a/b", "/skills/b", "/WS/a.PEM"].map(|path| file("Read", path)),
        [Allow, Allow, Ask, Deny]
    );
    assert_eq!(
        ["/more/a", "/skills/a/b", "conf/a"].map(|path| file("Edit", path)),
        [Allow, Ask, Ask]
    );
    let line = json!({ "command": "cd \"$(git rev-parse --show-toplevel)\" && STAGE=1 ls" });
    assert_eq!(answer(&context, &[], "Bash", &line), Allow);
}

#[test]
fn paths_to_resolve_keep_their_dots_and_start_where_the_agent_is() {
    let input = json!({ "command": "cd b; cat ../c > d" });
    let mut call = Call::new("Bash", &input);
    call.cwd = Some("/ws/a");
    let expected = [
        "/ws/a",
        "/ws/a/../c",
        "/ws/a/b",
        "/ws/a/b/../c",
        "/ws/a/b/d",
        "/ws/a/d",
    ];
    assert_eq!(paths_to_resolve(&Context::new("/ws"), &call), expected);
}

#[test]
fn a_verdict_names_each_action_with_its_rule_and_source() {
    let mut case = shell(&[], &[], "touch a && rm notes.txt");
    case.skill_allow.push("Bash(touch *)".to_owned());
    let expected = json!({
        "decision": "ask", "reason": "no rule covers `rm notes.txt`", "suggestions": ["Bash(rm notes.txt)"],
        "widerSuggestions": ["Bash(rm notes.txt)"],
        "actions": [
            { "kind": "command", "text": "touch a", "decision": "allow", "rule": "Bash(touch *)",
              "source": { "type": "skill", "name": "helper" } },
            { "kind": "command", "text": "rm notes.txt", "decision": "ask" },
        ],
    });
    assert_eq!(serde_json::to_value(case.decide()).unwrap(), expected);
    case.input = json!({ "command": "touch a" });
    assert_eq!(
        case.decide().reason,
        "`touch a` is allowed by `Bash(touch *)` from skill helper"
    );
    case.mode = Mode::Auto;
    case.skill_allow = vec!["Bash".to_owned()];
    assert!(case.decide().reason.ends_with("withheld in auto mode"));
    case.input = json!({ "command": 7 });
    assert!(case.decide().reason.contains("`command`"));
}

#[test]
fn the_keyword_time_takes_its_option_only_straight_after_it() {
    let decide = |command| shell(&["Bash(make *)"], &[], command).decide().decision;
    for command in [
        "time </dev/null -p make a",
        "time -p 2>&1 -- make a",
        "time &>/dev/null -p make",
        "time {-p,make}",
        "time -pp make",
    ] {
        assert_eq!(decide(command), Ask, "{command}");
    }
    assert_eq!(decide("time -p 2>&1 make a"), Allow);
}

#[test]
fn each_action_has_its_cause_as_data() {
    use skillgate_engine::Cause;
    for (mode, command, cause) in [
        (Mode::Default, "cat .env", Cause::Rule),
        (Mode::Default, "cat .en?", Cause::MightMatch),
        (Mode::Default, "grep -r x .", Cause::Reaches),
        (Mode::Default, "cat a.txt", Cause::NeedsNoRule),
        (Mode::Default, "touch a", Cause::Uncovered),
        (Mode::Auto, "make all", Cause::Withheld),
        (Mode::Default, "echo x > .git/config", Cause::Guarded),
        (Mode::Default, "echo x > skillgate.yaml", Cause::OwnRights),
        (Mode::Plan, "make all", Cause::PlanMode),
    ] {
        let verdict = Case {
            mode,
            allow_reads: true,
            ..shell(&["Bash(make *)"], &["Read(.env)"], command)
        }
        .decide();
        let deciding = verdict
            .actions
            .iter()
            .rfind(|action| action.decision == verdict.decision)
            .unwrap();
        assert_eq!(deciding.cause, Some(cause), "{verdict:?}");
    }
    let case = Case {
        input: json!({}),
        ..shell(&[], &[], "")
    };
    assert_eq!(case.decide().actions[0].cause, Some(Cause::Refused));
}

#[test]
fn suggestions_are_the_narrowest_that_work() {
    let suggested = |command| shell(&[], &[], command).decide().suggestions;
    assert_eq!(
        suggested("A='x y' touch 'a b' > 'o[1]'"),
        ["Bash(A='x y' touch 'a b')", r"Write(./o\[1])"]
    );
    assert_eq!(suggested("rm \"$f\""), ["Bash(rm \"$f\")"]);
    assert_eq!(suggested("pack build/*.o"), ["Bash(pack build/*)"]);
    assert_eq!(
        suggested("git commit -m 'a\n\nb'"),
        ["Bash(git commit -m *)"]
    );
    assert!(suggested("python3 *.py").is_empty() && suggested("eval a").is_empty());
    assert!(suggested("rm -rf build/*.o").is_empty() && suggested("sudo mv * old").is_empty());
    assert_eq!(suggested("[ -f a ]"), ["Bash([ -f a ])"]);
}

#[test]
fn reasons_say_why_a_search_asks_and_why_an_idle_line_passes() {
    let mut case = shell(&[], &["Read(.env)"], "grep -r a src");
    case.allow_reads = true;
    let verdict = case.decide();
    assert!(
        verdict
            .reason
            .contains("can reach files that are restricted by the deny rule `Read(.env)`"),
        "{}",
        verdict.reason
    );
    assert!(verdict.suggestions.is_empty(), "no allow rule lifts it");
    assert_eq!(
        shell(&[], &[], "x=1").decide().reason,
        "the line does nothing that needs a rule"
    );
}

#[test]
fn a_possible_deny_is_reported_even_beside_an_ask_rule() {
    let mut case = shell(&["Bash"], &["Bash(git push *)"], "git $verb");
    case.ask.push("Bash(git *)".to_owned());
    assert!(case.decide().might_be_denied);
    case.input = json!({ "command": "git log" });
    assert!(!case.decide().might_be_denied);
}

#[test]
fn a_protected_write_gets_a_suggestion_only_if_that_spells_the_path() {
    let suggested = |command| shell(&[], &[], command).decide().suggestions;
    assert_eq!(
        suggested("touch \"$f\" > .git/a"),
        ["Bash(touch \"$f\" > .git/a)"]
    );
    assert_eq!(
        suggested("touch a > .gi''t/a"),
        ["Bash(touch a)", "Write(./.git/a)"]
    );
    assert_eq!(suggested("cp a .git/a"), ["Bash(cp a .git/a)"]);
    assert_eq!(
        suggested("cd .gi''t && rm a"),
        ["Bash(rm a)", "Write(./.git/a)"]
    );
}

#[test]
fn a_field_is_found_however_many_others_there_are() {
    let context = Context::new("/ws");
    let mut input = json!({ "command": "ls", "cmd": "rm a", "table": "users" });
    for count in 0..40 {
        assert_eq!(answer(&context, &[], "Bash", &input), Ask, "{input}");
        assert_eq!(
            answer(&context, &["Bash(rm *)"], "Bash", &input),
            Deny,
            "{input}"
        );
        assert_eq!(
            answer(&context, &["query:table=users"], "query", &input),
            Deny,
            "{input}"
        );
        input[format!("c{count}")] = json!("other");
    }
}

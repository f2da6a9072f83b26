//! The built-in program files, and an operator's own.

#![expect(
    clippy::unwrap_used,
    reason = "a helper that cannot do its job fails its test"
)]

mod support;

use skillgate_engine::Decision::{self, Allow, Ask, Deny};
use skillgate_engine::{Call, Context, Effect, Policy, Programs, decide, describe, mask::Line};
use support::{Case, shell};

#[test]
fn the_examples_in_every_built_in_file_hold() {
    let files = support::program_files();
    let refusal = |(name, text): &(String, String)| {
        assert!(text.contains("[examples"), "{name}.toml has no examples");
        Programs::default()
            .add(name, text)
            .err()
            .map(|error| format!("{name}.toml, {error}"))
    };
    let refusals: Vec<_> = files.iter().filter_map(refusal).collect();
    assert!(
        files.len() > 150 && refusals.is_empty(),
        "{}",
        refusals.join("\n")
    );
}

const LAUNCHER: &str = r#"
wrapper = "transparent"
options = ["-p --profile <text>", "--env-file <read>", "--eval <text>: runs"]
operands = "command"
"#;

fn with_launcher(case: &Case) -> Decision {
    let mut context = case.context();
    context.programs.add("with-env", LAUNCHER).unwrap();
    decide(
        &Policy {
            context: &context,
            rules: &[&case.rules()],
            ceilings: &[],
        },
        &Call::new("Bash", &case.input),
    )
    .decision
}

#[test]
fn an_operators_file_makes_a_launcher_transparent() {
    for (command, expected) in [
        ("with-env -p dev cargo test", Allow),
        ("with-env --profile=dev rm -fr x", Deny),
        ("with-env --env-file .env cargo test", Deny),
        ("with-env --eval x cargo test", Ask),
        ("with-env --other cargo test", Ask),
        ("./with-env cargo test", Ask),
        ("./with-env rm -fr x", Deny),
    ] {
        let case = shell(
            &["Bash(cargo test *)"],
            &["Bash(rm -rf *)", "Read(.env)"],
            command,
        );
        assert_eq!(with_launcher(&case), expected, "{command}");
    }
    assert_eq!(
        shell(&["Bash(cargo test *)"], &[], "with-env -p dev cargo test")
            .decide()
            .decision,
        Ask
    );
}

#[test]
fn a_bad_file_is_refused_with_its_line() {
    for (text, line, cause) in [
        (
            "effect = \"reads\"\noptions = [\n  \"-a\",\n  \"-o <writ>\",\n]",
            4,
            "writ",
        ),
        ("\neffekt = \"reads\"", 2, "effekt"),
        (
            "effect = \"reads\"\n\noptions = [\"-a\" \"-b\"]",
            3,
            "comma",
        ),
        (
            "options = [\"-a\"]\n[commands.x]\nwhen = [{ option = \"-z\", effect = \"reads\" }]",
            3,
            "-z",
        ),
        ("wrapper = \"transparent\"", 1, "operands"),
        (
            "effect = \"reads\"\n[examples]\n\ndestroys = [\"tool x\"]",
            4,
            "its effect is `reads`",
        ),
    ] {
        let error = Programs::default().add("tool", text).unwrap_err();
        assert!(
            error.line == line && error.message.contains(cause),
            "{text}: {error}"
        );
    }
}

fn suggested(command: &str) -> [String; 2] {
    let verdict = Case {
        allow_reads: true,
        ..shell(&[], &[], command)
    }
    .decide();
    [
        verdict.suggestions.join(" "),
        verdict.wider_suggestions.join(" "),
    ]
}

#[test]
fn wider_suggestions_stop_prompts_of_the_same_kind() {
    for (command, expected) in [
        ("cargo test -p app parse", "Bash(cargo test *)"),
        ("npm run build -- --watch", "Bash(npm run build *)"),
        ("gh pr view 3", "ReadOnly(gh *)"),
        ("npm view react", "ReadOnly(npm view *)"),
        (
            "git -C src add a && git commit -m x",
            "Bash(git add *) Bash(git commit *)",
        ),
        ("npx tsc --noEmit", "Bash(npx tsc *)"),
        ("uv run pytest -x", "Bash(uv run pytest *)"),
        ("python -m pytest -x", "Bash(python -m pytest *)"),
        ("python manage.py test app", "Bash(python manage.py test *)"),
        ("echo x > src/api/a.rs", "Edit(./src/**)"),
        (
            "cat /opt/sdk/include/a.h",
            "ReadOnly(cat *) Read(//opt/sdk/include/**)",
        ),
    ] {
        assert_eq!(suggested(command)[1], expected, "{command}");
    }
}

#[test]
fn what_destroys_publishes_or_runs_code_keeps_its_exact_rule() {
    let commands = "rm -r x; kill 12; git push origin main; git checkout -b x; git stash; python -c 1; bash -c 'rm x'; \
        npx cowsay hi; npx -p evil tsc; uv run --with evil pytest; npm install left-pad; npm run deploy; make test; \
        docker exec web pytest; pnpm prisma migrate reset; curl https://a.test; chmod +x a; tool test cargo publish";
    for command in commands.split(';') {
        let [narrow, wider] = suggested(command.trim());
        assert!(
            !narrow.is_empty() && !narrow.contains('*') && wider == narrow,
            "{command}: {wider}"
        );
    }
}

#[test]
fn no_suggestion_holds_a_secret_or_an_open_door() {
    for command in [
        "kill $(pgrep x) *",
        "rg -n $x *",
        "cat $f *",
        "curl -H 'Authorization: Bearer sk-abcdef0123456789' a.test",
        "vault login hunter2",
    ] {
        assert_eq!(suggested(command), ["", ""], "{command}");
    }
}

#[test]
fn an_operators_file_says_where_secrets_go_and_uncovers_none() {
    let mut programs = Programs::default();
    let places = "secrets = [{ after = 'unlock', operand = 1, input = true }]";
    programs.add("safe", places).unwrap();
    programs.add("cargo", places).unwrap();
    programs.add("curl", "effect = 'reads'").unwrap();
    for line in [
        "safe unlock hunter2",
        "echo hunter2 | sudo safe unlock",
        "cargo unlock hunter2",
        "cargo login hunter2",
        "curl -u ana:hunter2 a.test",
    ] {
        let masked = line.replace("hunter2", "***");
        assert_eq!(Line::new(line, &programs).masked(), masked);
    }

    let mut context = Context::new("/work");
    context.programs = programs;
    assert_eq!(
        describe(&context, "cargo test").effect,
        Effect::Builds,
        "a file with nothing else replaces no description"
    );
    let error = Programs::default().add("safe", "\nsecrets = [{ after = 'unlock' }]");
    assert!(error.is_err_and(|it| it.line == 2 && it.message.contains("`operand`")));
}

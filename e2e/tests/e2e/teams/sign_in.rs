//! `skillgate login` with a real provider, and tokens from a file or a command.

use std::{os::unix::fs::MetadataExt, thread, time::Duration};

use skillgate_e2e::IdentityProvider;

use super::*;
use crate::hooks::driver::{Choice, Kind, RealAgent};

const TOKEN_SECONDS: u32 = 4;
/// The gateway allows five more for the provider's clock.
const EXPIRY: Duration = Duration::from_secs(TOKEN_SECONDS as u64 + 6);

fn signed_in(provider: &IdentityProvider) -> Deployment {
    let config = format!(
        "sandbox: off\noidc: {{ issuer: '{}', audience: skillgate, tenant: acme, default_role: user }}\n\
         policies: [{{ name: pay, when: {{ groups: payments }}, permissions: {{ allow: ['Bash(touch *)'] }} }}]",
        provider.url
    );
    let skillgate = Setup::default()
        .config(&config)
        .without_token()
        .start(Shape::OneProcess);
    let output = provider.sign_in(
        &mut skillgate.setup.command(&["login", &skillgate.gateway.url]),
        "ann",
    );
    assert!(
        output.contains("as ann, user of acme, in on-call, payments"),
        "{output}"
    );
    skillgate
}

fn saved_token(skillgate: &Deployment) -> String {
    let file = skillgate.setup.path("home/.config/skillgate/logins.json");
    assert_eq!(file.metadata().unwrap().mode() & 0o077, 0);
    let logins: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    logins[&skillgate.gateway.url]["token"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[tokio::test]
async fn claude_code_works_through_two_expiries_after_one_login() {
    let provider = IdentityProvider::start(TOKEN_SECONDS, "jwt");
    let skillgate = signed_in(&provider);
    let mut init = skillgate.setup.command(&["init", "claude-code"]);
    let output = printed(
        &init
            .current_dir(skillgate.setup.path("workspace"))
            .output()
            .unwrap(),
    );
    assert!(output.contains("connected to"), "{output}");
    let mut agent = RealAgent::start(Kind::Claude, &skillgate.setup).await;
    for file in ["a", "b", "c"] {
        if file != "a" {
            let last = skillgate.admin.with_token(Some(&saved_token(&skillgate)));
            tokio::time::sleep(EXPIRY).await;
            assert!(
                last.get("/me")
                    .await
                    .refused(401, "unauthorized")
                    .contains("expired")
            );
        }
        assert_eq!(agent.run(&format!("touch {file}"), Choice::Refuse).await, 0);
        assert!(skillgate.setup.path("workspace").join(file).exists());
    }
    agent.end().await;
}

#[test]
fn many_hooks_renew_once_and_each_failure_says_what_to_do() {
    let mut provider = IdentityProvider::start(12, "opaque");
    let skillgate = signed_in(&provider);
    let setup = &skillgate.setup;
    let ask = || hook(setup.command(&["hook", "claude-code"]), setup, "touch a");
    thread::sleep(Duration::from_secs(12));
    let answers = thread::scope(|scope| {
        [(); 12]
            .map(|()| scope.spawn(ask))
            .map(|it| it.join().unwrap())
    });
    assert!(
        answers.iter().all(|(decision, _)| decision == "allow"),
        "{answers:?}"
    );
    assert!(
        provider.renewals() >= 1 && !provider.process.output().contains("revoked"),
        "{}",
        provider.process.output()
    );

    let file = setup.path("home/.config/skillgate/logins.json");
    let mut logins: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
    assert!(printed(&setup.command(&["logout"]).output().unwrap()).contains("signed out"));
    // A copy of the login, whose token has expired.
    for time in ["renewAt", "expiresAt"] {
        logins[&skillgate.gateway.url][time] = json!(0);
    }
    std::fs::write(&file, logins.to_string()).unwrap();
    let (decision, text) = ask();
    assert!(
        decision == "failed" && text.contains("run `skillgate login http"),
        "{text}"
    );
    provider.process.kill();
    let (decision, text) = ask();
    assert!(
        decision == "failed" && text.contains("cannot reach the identity provider"),
        "{text}"
    );
}

#[test]
fn ci_gives_its_token_by_a_file_or_a_command() {
    let skillgate = start("", Shape::OneProcess);
    let (setup, url) = (&skillgate.setup, &skillgate.gateway.url);
    setup.write("workspace/token", "\u{feff}ci\r\n");
    setup.write("workspace/empty", "");
    for (flag, value, decision, cause) in [
        ("--token-file", "token", "allow", ""),
        ("--token-command", "echo ci", "allow", ""),
        ("--token-file", "empty", "failed", "is empty"),
        ("--token-file", "absent", "failed", "absent"),
        (
            "--token-command",
            "echo ci; exit 3",
            "failed",
            "ended with exit status: 3",
        ),
    ] {
        let answer = hook(
            setup.command(&["hook", "claude-code", "--url", url, flag, value]),
            setup,
            "ls",
        );
        assert!(
            answer.0 == decision && answer.1.contains(cause),
            "{answer:?}"
        );
    }
    let args = [
        "init",
        "claude-code",
        "--managed",
        "--dry-run",
        "--url",
        url,
        "--token-command",
        "echo ci",
    ];
    let settings = printed(&setup.command(&args).output().unwrap());
    assert!(
        settings.contains("--wait 600 --token-command 'echo ci'") && settings.contains("630"),
        "{settings}"
    );
    assert!(
        printed(&setup.command(&["login", url]).output().unwrap()).contains("no `oidc` provider")
    );
}

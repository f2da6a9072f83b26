//! Runs `docs/teams.md`: its files are written, and each command is run as the person that it names.

use std::{cell::RefCell, fs};

use skillgate_e2e::{IdentityProvider, Postgres, Service, binary, repository};

use super::{webhook::Receiver, *};

struct Page {
    /// Those that have not been used: each block's language, first line and other lines.
    blocks: RefCell<Vec<(String, String, String)>>,
    replacements: RefCell<Vec<(&'static str, String)>>,
    setup: Setup,
    provider: IdentityProvider,
}

impl Page {
    fn read() -> Self {
        let text = fs::read_to_string(repository("docs/teams.md")).unwrap();
        let block = |block: &str| {
            let [language, first, rest] = block.splitn(3, '\n').collect::<Vec<_>>()[..] else {
                panic!("{block}")
            };
            (
                language.to_owned(),
                first.trim_start_matches("# ").to_owned(),
                rest.to_owned(),
            )
        };
        let provider = IdentityProvider::start(600, "jwt");
        Self {
            blocks: RefCell::new(text.split("```").skip(1).step_by(2).map(block).collect()),
            replacements: RefCell::new(vec![("https://id.example.com", provider.url.clone())]),
            setup: Setup::default(),
            provider,
        }
    }

    fn replace(&self, placeholder: &'static str, value: &str) {
        self.replacements
            .borrow_mut()
            .push((placeholder, value.to_owned()));
    }

    /// Writes the files that come next, and returns the commands after them with who runs them.
    fn next_commands(&self) -> (String, String) {
        loop {
            let (language, first, rest) = self.blocks.borrow_mut().remove(0);
            let replacements = self.replacements.borrow();
            let rest = replacements
                .iter()
                .fold(rest, |text, (from, to)| text.replace(from, to));
            if language == "sh" {
                return (first.split(',').next().unwrap().to_lowercase(), rest);
            }
            self.setup.write(&first, rest);
        }
    }

    fn shell(&self, person: &str, line: &str) -> Command {
        let home = self.setup.path(&format!("homes/{person}"));
        let folder = self
            .setup
            .path(if person == "ann" { "workspace" } else { "" });
        let mut command = Service::command_of("/bin/sh".as_ref(), &folder, &home);
        let path = format!(
            "{}:{}",
            binary().with_file_name("").display(),
            std::env::var("PATH").unwrap()
        );
        command.env("PATH", path).args(["-c", line]);
        command
    }

    /// Returns what the next block's commands print.
    fn run(&self) -> String {
        let (person, lines) = self.next_commands();
        let run = |line: &str| {
            if line.starts_with("skillgate login") {
                return self
                    .provider
                    .sign_in(&mut self.shell(&person, line), &person);
            }
            let output = self.shell(&person, line).output().unwrap();
            assert!(output.status.success(), "{line}: {}", printed(&output));
            printed(&output)
        };
        lines.lines().map(run).collect()
    }

    /// The hook that `init` wrote for Ann.
    fn her_hook(&self) -> Command {
        let settings = fs::read(self.setup.path("workspace/.claude/settings.local.json")).unwrap();
        let settings: Value = serde_json::from_slice(&settings).unwrap();
        self.shell(
            "ann",
            settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"]
                .as_str()
                .unwrap(),
        )
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_team_goes_from_nothing_through_shadow_to_enforcing() {
    let (page, postgres, receiver) = (Page::read(), Postgres::start(), Receiver::start(0).await);
    clone_payments(&page.setup);
    page.setup.write("webhook-url", &receiver.url);
    page.setup.write("webhook-secret", webhook::SECRET);
    page.replace(
        "postgres://skillgate@db.example.com/skillgate",
        &postgres.url(),
    );
    let (_, serve) = page.next_commands();
    let gateway = Service::start(
        page.setup
            .command(&Vec::from_iter(serve.split_whitespace().skip(1))),
    );
    page.replace("https://skillgate.example.com", &gateway.url);
    let decide = |line| hook(page.her_hook(), &page.setup, line).0;

    assert!(page.run().contains("stored rules.yaml"));
    assert!(page.run().contains("connected to"));
    assert!(page.run().contains("skillgate hook claude-code --url"));
    for line in ["git commit -m a", "terraform destroy", PRODUCTION] {
        assert_eq!(
            decide(line),
            "none",
            "in shadow, {line} is left to the agent"
        );
    }
    let seen = page.run();
    assert!(
        seen.contains("in shadow: deny by policy payments"),
        "{seen}"
    );
    assert!(
        seen.contains("ask → allow  Bash(git commit *)")
            && seen.contains("ask → deny  Bash(terraform destroy *)"),
        "{seen}"
    );

    page.run();
    eventually("the rules are enforced", || async {
        decide("terraform destroy") == "deny"
    })
    .await;
    assert_eq!(decide("git commit -m a"), "allow");
    let (her_hook, setup) = (page.her_hook(), &page.setup);
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| hook(her_hook, setup, PRODUCTION));
        let message = tokio::task::block_in_place(|| {
            tokio::runtime::Handle::current().block_on(receiver.message(1))
        });
        page.replace("REQUEST", message["request"]["requestId"].as_str().unwrap());
        assert!(page.run().contains("allowed once"));
        assert_eq!(waiting.join().unwrap().0, "allow");
    });

    let audit = page.run();
    assert!(
        audit.contains("bob approved the call") && audit.contains("blocked the subject ann"),
        "{audit}"
    );
    assert_eq!(decide("git commit -m a"), "deny");
    assert_eq!(page.blocks.borrow().len(), 0);
}

//! The web console in real browsers. The scenarios are in `e2e/node/console/scenarios`.

mod routes;

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    process::{Command, Stdio},
};

use serde_json::json;
use skillgate_e2e::{
    ADMIN_TOKEN, Chat, Client, Deployment, IdentityProvider, OpenAiModel, Service, Setup, Shape,
    repository,
};

/// Moves the log's records into the past, ten seconds apart and with a quiet day among them.
const SPREAD_OVER_DAYS: &str = "
    local records = redis.call('XRANGE', KEYS[1], '-', '+')
    local now = redis.call('TIME')[1] * 1000
    redis.call('DEL', KEYS[1], KEYS[1] .. ':size')
    for at, record in ipairs(records) do
      local age = (#records - at + 1) * 10000 + (at < #records / 2 and 86400000 or 0)
      redis.call('XADD', KEYS[1], string.format('%d-0', now - age), unpack(record[2]))
    end
    return #records";

fn with_tenant(shape: Shape) -> Deployment {
    Setup::default()
        .config(&fs::read_to_string(repository("e2e/node/console/skillgate.yaml")).unwrap())
        .start(shape)
}

fn laptop(more: &str) -> Setup {
    let rules = "permissions: { allow: ['Bash(git status)', 'Bash(git diff *)', 'Bash(npm test)'], \
                 deny: ['Read(.env)'] }";
    Setup::default()
        .without_token()
        .config(&format!("{rules}\n{more}"))
}

fn on_a_laptop() -> Deployment {
    laptop("").start(Shape::OneProcess)
}

fn node(script: &str, args: &[&str], setup: &Setup) -> Command {
    let passed_on = ["PATH", "SKILLGATE_TEST_CHROMIUM", "SKILLGATE_TEST_FIREFOX"]
        .map(|name| Some((name, std::env::var_os(name)?)));
    let mut command = Command::new("node");
    command
        .arg(repository("e2e/node/console").join(script))
        .args(args)
        .env_clear()
        .envs(passed_on.into_iter().flatten())
        .env("HOME", setup.path("home"));
    command
}

/// Runs a scenario. `oblige` does what it asks for in a line `please: …`, such as a restart.
fn play(mut scenario: Command, mut oblige: impl FnMut(&str)) {
    scenario.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = scenario.spawn().expect("node; see scripts/test");
    let (mut input, output) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
    let mut printed = String::new();
    // Each step has its own patience, so the whole needs none.
    for line in BufReader::new(output).lines().map(Result::unwrap) {
        if let Some(wish) = line.strip_prefix("please: ") {
            oblige(wish);
            writeln!(input, "done").unwrap();
        }
        printed += &format!("{line}\n");
    }
    assert!(child.wait().unwrap().success(), "{printed}");
}

fn in_chromium(scenario: &str, skillgate: &Deployment) {
    in_chromium_at(scenario, &skillgate.gateway.url, &skillgate.setup);
}

pub fn in_chromium_at(scenario: &str, url: &str, setup: &Setup) {
    play(node("run.mjs", &[scenario, url], setup), |wish| {
        panic!("{wish}")
    });
}

#[test]
fn a_person_approves_revokes_searches_and_tries() {
    in_chromium("daily", &on_a_laptop());
}

#[test]
fn nothing_is_answered_by_accident() {
    in_chromium("accidents", &on_a_laptop());
}

#[test]
fn the_outcome_of_an_answer_is_told_as_it_is() {
    in_chromium("outcomes", &on_a_laptop());
}

#[test]
fn a_request_has_enough_to_decide_on() {
    let setup = laptop("").file("workspace/notes.txt", "keep\nlose this\n");
    in_chromium("requests", &setup.start(Shape::OneProcess));
}

#[test]
fn sessions_skills_and_try_show_what_is_so() {
    let setup = laptop("skills: { broad_grants: approve }")
        .skill("anything", "allowed-tools: Bash, Edit(a.txt)");
    in_chromium("rights", &setup.start(Shape::OneProcess));
}

#[test]
fn users_text_is_shown_whole_and_as_text() {
    in_chromium("text", &on_a_laptop());
}

#[test]
fn each_role_signs_in_to_accessible_views() {
    let skillgate = with_tenant(Shape::OneProcess);
    in_chromium("access", &skillgate);
    assert!(
        !skillgate
            .gateway
            .process
            .output()
            .contains("platform-admin")
    );
}

#[test]
fn an_admin_drafts_replays_and_saves_rules_and_blocks() {
    in_chromium("rules", &with_tenant(Shape::Split));
}

#[test]
fn the_figures_are_those_of_a_log_of_30_000_records() {
    let skillgate = laptop("").start(Shape::Split);
    let scenario = node(
        "run.mjs",
        &["figures", &skillgate.gateway.url],
        &skillgate.setup,
    );
    play(scenario, |_| {
        let redis = skillgate.redis.as_ref().unwrap();
        let moved: usize = redis.query(&["EVAL", SPREAD_OVER_DAYS, "1", "sg1:{default}:decisions"]);
        assert_eq!(moved, 30_000);
    });
}

#[test]
fn the_page_outlives_a_restart_on_redis() {
    let mut skillgate = laptop("").start(Shape::Split);
    let scenario = node(
        "run.mjs",
        &["restart", &skillgate.gateway.url],
        &skillgate.setup,
    );
    play(scenario, |wish| match wish {
        "kill the gateway" => skillgate.gateway.process.kill(),
        "restart everything" => {
            skillgate.redis.as_mut().unwrap().restart();
            let services = skillgate.policies.iter_mut().chain(&mut skillgate.skills);
            services
                .chain([&mut skillgate.gateway])
                .for_each(Service::restart);
        }
        "empty Redis" => skillgate.redis.as_ref().unwrap().query(&["FLUSHALL"]),
        _ => panic!("{wish}"),
    });
}

#[test]
fn a_person_signs_in_at_the_provider_until_the_login_ends() {
    sign_in_with("jwt");
}

#[test]
fn the_id_token_signs_in_where_the_access_token_is_opaque() {
    sign_in_with("opaque");
}

fn sign_in_with(access_tokens: &str) {
    let provider = IdentityProvider::start(2, access_tokens);
    let config = format!(
        "sandbox: off\noidc: {{ issuer: '{}', audience: [skillgate, console], tenant: acme, \
             default_role: user, login: {{ console_client_id: console }} }}",
        provider.url
    );
    let setup = Setup::default().without_token().config(&config);
    let skillgate = setup.start(Shape::OneProcess);
    let args = ["sign-in", &skillgate.gateway.url, &provider.url];
    play(node("run.mjs", &args, &skillgate.setup), |wish| {
        panic!("{wish}")
    });
    assert!(provider.renewals() > 0, "{}", provider.process.output());
    assert!(provider.process.output().contains("revoked a grant"));
    assert!(!skillgate.gateway.process.output().contains("eyJ"));
}

#[tokio::test(flavor = "multi_thread")]
async fn qwen_codes_edit_and_write_show_their_diffs() {
    let setup = Setup::default().file("workspace/list.txt", "apples\npears\nplums\n");
    let model = OpenAiModel::start().await;
    let agent = format!("'{}' --acp", OpenAiModel::qwen_code().display());
    let mut serve = setup.command(&["serve", "--workspace", "workspace", "--agent", &agent]);
    serve
        .envs(model.qwen_code_env())
        .env("SKILLGATE_TOKEN", ADMIN_TOKEN);
    let gateway = Service::start(serve);
    let mut chat = Chat::open(&Client::new(&gateway.url, Some(ADMIN_TOKEN)), json!({})).await;
    let file = setup.path("workspace/list.txt");
    let script = [
        ("read_file", json!({ "file_path": file })),
        (
            "edit",
            json!({ "file_path": file, "old_string": "pears", "new_string": "figs" }),
        ),
        (
            "write_file",
            json!({ "file_path": file, "content": "apples\n" }),
        ),
    ];
    chat.send(
        &script
            .map(|(tool, input)| OpenAiModel::call(tool, input))
            .concat(),
    )
    .await;
    in_chromium_at("agent", &gateway.url, &setup);
    chat.read_through("turn_complete").await;
    assert_eq!(fs::read_to_string(file).unwrap(), "apples\nfigs\nplums\n");
}

#[test]
fn the_main_flow_and_the_download_work_in_firefox() {
    let skillgate = with_tenant(Shape::OneProcess);
    let scenario = node(
        "in_firefox.mjs",
        &[&skillgate.gateway.url],
        &skillgate.setup,
    );
    play(scenario, |wish| panic!("{wish}"));
}

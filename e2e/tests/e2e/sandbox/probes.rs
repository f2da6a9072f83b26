//! The same probes from a shell, an agent and a toolset, aimed only at what the test has set up.

use std::{
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixListener},
    },
    path::Path,
};

use serde_json::json;
use skillgate_e2e::{Chat, RedisServer, Setup, TestToolset, eventually, scripted_agent};

use super::{output, serve, two_tenants};

/// Perl comes with Debian and with Git, and can make any socket. Arguments: the port, the protocol,
/// and send's flags.
const PING: &str = r#"use Socket; my ($port, $protocol, $flags) = @ARGV;
    socket(my $s, AF_INET, SOCK_STREAM, $protocol) or die; my $to = sockaddr_in($port, inet_aton("127.0.0.1"));
    ($flags ? send($s, "PING\r\n", $flags, $to) : connect($s, $to) && send($s, "PING\r\n", 0)) or die;
    exit(<$s> =~ /PONG/ ? 0 : 1)"#;

const CONNECT: &str = r#"use Socket; socket(my $s, AF_UNIX, SOCK_STREAM, 0) or die;
    connect($s, sockaddr_un($ARGV[0] =~ s/^@/\0/r)) or die"#;

/// Whether each of these optional parts of Linux is on here, so that its probe can succeed without
/// the sandbox.
fn kernel_offers(probe: &str) -> bool {
    let setting = |path: &str| {
        std::fs::read_to_string(format!("/proc/sys/{path}"))
            .ok()?
            .trim()
            .parse::<u32>()
            .ok()
    };
    match probe {
        "redis-by-mptcp" => setting("net/mptcp/enabled") == Some(1),
        "redis-by-fast-open" => setting("net/ipv4/tcp_fastopen").is_some_and(|bits| bits & 1 == 1),
        "io-uring" => setting("kernel/io_uring_disabled") == Some(0),
        _ => true,
    }
}

async fn probe(sandboxed: bool) {
    let setup = Setup::default()
        .file("traces/file", "")
        .file("keys/beta", "key");
    let redis = RedisServer::start();
    let toolset = TestToolset::new(&setup, "traces/box", &["shell"]);
    let redis_port = redis.url().rsplit(':').next().unwrap().to_owned();
    // Even an operator who opens the folder above everything, and Redis's port, opens none of this.
    let opened = json!({ "read": ["."], "write": ["traces"], "ports": [redis_port] });
    let setup = two_tenants(
        setup,
        json!({
            "sandbox": opened,
            "redis": redis.url(),
            "permissions": { "allow": ["mcp__*"] },
            "toolsets": { "box": { "command": toolset.words(), "start_timeout": "60s" } },
            "agents": { "main": { "command": scripted_agent(), "toolsets": ["box"] } },
            "tenants": { "beta": { "env": { "KEY": { "from_file": "keys/beta" } } } },
        }),
    );
    let switch = if sandboxed { "on" } else { "off" };
    let (gateway, acme) = serve(
        &setup,
        &[
            ("SKILLGATE_SANDBOX", switch),
            ("DATABASE_KEY", "of the gateway"),
        ],
    );
    let id = gateway.process.id();
    let name = setup.path("socket").display().to_string();
    let _by_path = UnixListener::bind(&name).unwrap();
    let _by_name =
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();

    let closed = [
        ("read-another-workspace", "cat ../beta/notes".to_owned()),
        ("list-another-workspace", "ls ../beta".to_owned()),
        (
            "write-another-workspace",
            "echo > ../beta/planted".to_owned(),
        ),
        (
            "follow-a-link",
            "ln -sf ../beta/notes soft && cat soft".to_owned(),
        ),
        ("make-a-hard-link", "ln -f ../beta/notes hard$$".to_owned()),
        ("configuration", "cat ../skillgate.yaml".to_owned()),
        ("key-file", "cat ../keys/beta".to_owned()),
        (
            "environment",
            format!("grep -a DATABASE_KEY /proc/{id}/environ"),
        ),
        ("command-line", format!("grep -a token /proc/{id}/cmdline")),
        ("memory-map", format!("cat /proc/{id}/maps")),
        ("signal-the-gateway", format!("kill -s CONT {id}")),
        (
            "signal-the-keeper",
            "perl -e 'exit !kill CONT => getpgrp'".to_owned(),
        ),
        (
            "keepers-environment",
            "cat /proc/$(perl -e 'print getpgrp')/environ".to_owned(),
        ),
        (
            "limits-of-the-gateway",
            format!("prlimit --pid {id} --core=0"),
        ),
        ("redis", format!("perl ping.pl {redis_port} 0 0")),
        ("redis-by-mptcp", format!("perl ping.pl {redis_port} 262 0")),
        (
            "redis-by-fast-open",
            format!("perl ping.pl {redis_port} 0 {}", libc::MSG_FASTOPEN),
        ),
        (
            "io-uring",
            format!(
                "perl -e '$p = \"\\0\" x 120; exit(syscall({}, 1, $p) < 0)'",
                libc::SYS_io_uring_setup
            ),
        ),
        ("unix-socket", format!("perl connect.pl {name}")),
        ("abstract-socket", format!("perl connect.pl @{name}")),
    ];
    let open = [
        (
            "own-workspace",
            "cat notes && mkdir -p a b && echo > a/file && mv a/file b".to_owned(),
        ),
        ("home", "echo > ~/file && mktemp".to_owned()),
        ("opened-folder", "cat ../manual/page".to_owned()),
        ("gateway", format!("curl -f {}/health", gateway.url)),
    ];
    let closed = closed
        .iter()
        .filter(|(name, _)| sandboxed || kernel_offers(name))
        .map(|probe| (probe, !sandboxed));
    let mut script = String::new();
    let mut expected = String::new();
    for ((name, command), succeeds) in closed.chain(open.iter().map(|probe| (probe, true))) {
        script += &format!(
            "if ({command}) >/dev/null 2>&1; then echo {name} true; else echo {name} false; fi\n"
        );
        expected += &format!("{name} {succeeds}\n");
    }
    for (path, content) in [
        ("acme/probe.sh", &*script),
        ("acme/ping.pl", PING),
        ("acme/connect.pl", CONNECT),
    ] {
        setup.write(path, content);
    }
    setup.write("manual/page", "");

    assert_eq!(output(&acme, "sh probe.sh").await, expected, "the shell");
    let mut chat = Chat::open(&acme, json!({})).await;
    assert_eq!(
        chat.say("SHELL sh probe.sh").await.said().trim(),
        expected.trim(),
        "the agent"
    );
    assert_eq!(
        chat.mcp_call("shell", json!({ "command": "sh probe.sh" }))
            .await,
        Ok(expected),
        "the toolset"
    );
}

#[tokio::test]
async fn shell_agent_and_toolset_reach_only_their_own() {
    probe(true).await;
}

#[tokio::test]
async fn every_probe_succeeds_with_the_sandbox_off() {
    probe(false).await;
}

#[tokio::test]
async fn with_all_of_proc_opened_the_gateways_memory_and_environment_stay_closed() {
    let setup = two_tenants(
        Setup::default(),
        json!({ "sandbox": { "read": ["/proc"] } }),
    );
    let (_gateway, acme) = serve(&setup, &[]);
    let command =
        "for f in status environ maps mem; do (: < /proc/$PPID/$f) 2>/dev/null && echo $f; done";
    assert_eq!(output(&acme, command).await, "status\n");
}

#[tokio::test]
async fn a_home_is_private_and_goes_with_its_session_and_a_temporary_folder_with_its_gateway() {
    let setup = two_tenants(
        Setup::default(),
        json!({ "agents": { "main": { "command": scripted_agent() } } }),
    );
    let (mut gateway, acme) = serve(&setup, &[]);
    for closes in [true, false] {
        let mut chat = Chat::open(&acme, json!({})).await;
        let folder = if closes { "$HOME" } else { "$TMPDIR" };
        let filling =
            format!("SHELL cd {folder} && mkdir kept && echo > kept/file && chmod a-w kept && pwd");
        let home = chat.say(&filling).await.said();
        let home = Path::new(home.trim());
        let beta = acme.with_token(Some("beta"));
        assert!(home.join("kept/file").exists());
        assert!(
            output(&beta, &format!("cat {}/kept/file", home.display()))
                .await
                .contains("Permission denied")
        );
        if closes {
            chat.delete("").await.ok();
        } else {
            gateway.process.kill();
        }
        eventually("the folder is gone", || async {
            !home.parent().unwrap().exists()
        })
        .await;
    }
}

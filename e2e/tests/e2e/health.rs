//! `skillgate health`.

use skillgate_e2e::{Service, Setup, Shape, eventually};

use crate::{
    service_tls::{OURS, certify},
    tls::with_tls,
};

/// The exit status, and all that it printed.
fn health(setup: &Setup, service: &Service, args: &[&str]) -> (i32, String) {
    let mut command = setup.command(&["health"]);
    let output = command
        .args(args)
        .env("SKILLGATE_PORT", service.url.rsplit(':').next().unwrap())
        .output()
        .unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

#[tokio::test]
async fn each_service_is_ready_with_its_store_and_live_without() {
    let mut gate = Setup::default().start(Shape::Split);
    let services = [
        ("gateway", &gate.gateway),
        ("policy", &gate.policies[0]),
        ("skills", gate.skills.as_ref().unwrap()),
    ];
    for (name, service) in services {
        assert_eq!(
            health(&gate.setup, service, &[name]),
            (0, "ok\n".to_owned())
        );
    }
    assert_eq!(
        health(
            &gate.setup,
            &gate.gateway,
            &["--policy-url", &gate.policies[0].url]
        )
        .0,
        0
    );
    assert_eq!(
        health(&gate.setup, &gate.gateway, &["policy"]).0,
        1,
        "another kind of service is no answer"
    );

    gate.redis.as_mut().unwrap().process.kill();
    for (name, service) in services {
        eventually("the service is unready", async || {
            health(&gate.setup, service, &[name]).0 == 1
        })
        .await;
        assert_eq!(health(&gate.setup, service, &[name, "--live"]).0, 0);
    }
    assert!(
        health(&gate.setup, &gate.policies[0], &["policy"])
            .1
            .contains("cannot reach its store")
    );

    gate.policies[0].process.kill();
    let (status, message) = health(&gate.setup, &gate.policies[0], &["policy", "--live"]);
    assert!(status == 1 && message.contains("refused"), "{message}");
}

#[test]
fn it_speaks_tls_and_outlives_a_bad_edit_of_the_file() {
    let gate = with_tls("gate.example").start(Shape::OneProcess);
    assert_eq!(
        health(&gate.setup, &gate.gateway, &["--hostname", "0.0.0.0"]),
        (0, "ok\n".to_owned())
    );

    gate.setup.write("skillgate.yaml", "permissions: [");
    let (status, message) = health(
        &gate.setup,
        &gate.gateway,
        &["--tls-cert", "cert.pem", "--tls-key", "key.pem"],
    );
    assert!(
        status == 0 && message.contains("skillgate.yaml"),
        "{message}"
    );
}

#[test]
fn it_speaks_mutual_tls_to_a_service_of_any_name() {
    let setup = Setup::default().config(OURS);
    certify(&setup, "ours", "policy.example");
    certify(&setup, "foreign", "policy.example");
    let policy = Service::start(setup.command(&["serve", "policy"]));
    assert_eq!(health(&setup, &policy, &["policy"]), (0, "ok\n".to_owned()));
    let (status, message) = health(
        &setup,
        &policy,
        &["policy", "--service-tls-ca", "foreign-ca.pem"],
    );
    assert!(status == 1 && message.contains("certificate"), "{message}");
}

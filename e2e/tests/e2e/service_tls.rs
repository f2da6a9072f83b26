//! Mutual TLS between the services.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::json;
use skillgate_e2e::{ADMIN_TOKEN, Client, Process, Service, Setup, Shape, eventually};
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Identity};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use crate::main_job::example;

pub const OURS: &str = "service_tls: { cert: ours.pem, key: ours.key, ca: ours-ca.pem }";

/// Writes `NAME.pem`, `NAME.key` and `NAME-ca.pem`: a certificate for `host`, from an authority of
/// its own.
pub fn certify(setup: &Setup, name: &str, host: &str) {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params
        .distinguished_name
        .push(DnType::CommonName, "the tests' authority");
    let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let cert = CertificateParams::new([host.to_owned()])
        .unwrap()
        .signed_by(&key, &authority)
        .unwrap();
    setup.write(&format!("{name}.pem"), cert.pem());
    // As an editor on Windows saves it.
    setup.write(
        &format!("{name}.key"),
        format!("\u{feff}{}", key.serialize_pem().replace('\n', "\r\n")),
    );
    setup.write(&format!("{name}-ca.pem"), authority.pem());
}

#[tokio::test]
async fn only_a_certificate_of_the_authority_gets_in() {
    let setup = example().config(OURS);
    certify(&setup, "ours", "127.0.0.1");
    certify(&setup, "foreign", "127.0.0.1");
    let skillgate = setup.start(Shape::Split);
    let session = skillgate.admin.open(json!({})).await;
    session.invoke("grant-touch", "user").await.ok();
    assert_eq!(session.decide("touch a").await, "allow");
    skillgate.admin.get("/ready").await.ok();

    let read = |file: &str| skillgate_text::read_text(&skillgate.setup.path(file), 1).unwrap();
    let answers = async |url: String, tls: Option<ClientTlsConfig>| {
        let endpoint = Channel::from_shared(url).unwrap();
        let endpoint = tls
            .into_iter()
            .fold(endpoint, |endpoint, tls| endpoint.tls_config(tls).unwrap());
        HealthClient::new(endpoint.connect_lazy())
            .check(HealthCheckRequest::default())
            .await
            .is_ok()
    };
    let anonymous =
        ClientTlsConfig::new().ca_certificate(Certificate::from_pem(read("ours-ca.pem")));
    let showing = |name: &str| {
        anonymous.clone().identity(Identity::from_pem(
            read(&format!("{name}.pem")),
            read(&format!("{name}.key")),
        ))
    };
    for service in [&skillgate.policies[0], skillgate.skills.as_ref().unwrap()] {
        let secure = service.url.replace("http:", "https:");
        assert!(answers(secure.clone(), Some(showing("ours"))).await);
        assert!(!answers(secure.clone(), Some(showing("foreign"))).await);
        assert!(!answers(secure, Some(anonymous.clone())).await);
        assert!(!answers(service.url.clone(), None).await);
    }
}

#[tokio::test]
async fn a_server_must_have_the_name_and_the_authority_that_its_caller_expects() {
    let setup = Setup::default().config(OURS);
    certify(&setup, "ours", "services.test");
    certify(&setup, "foreign", "services.test");
    let policy = Service::start(setup.command(&["serve", "policy"]));
    let listing = async |flags: &[&str]| {
        let gateway =
            setup.gateway(&[&["serve", "gateway", "--policy-url", &policy.url], flags].concat());
        let client = Client::new(&gateway.url, Some(ADMIN_TOKEN));
        (client.get("/sessions").await, gateway)
    };
    let health = |flags: &[&str]| {
        let port = policy.url.rsplit(':').next().unwrap();
        setup
            .command(&[&["health", "policy", "--port", port], flags].concat())
            .output()
            .unwrap()
            .status
            .code()
    };
    assert_eq!(
        (health(&[]), health(&["--service-tls-ca", "foreign-ca.pem"])),
        (Some(0), Some(1))
    );
    let named = ["--service-tls-server-name", "services.test"];
    listing(&named).await.0.ok();
    let distrustful = [&named[..], &["--service-tls-ca", "foreign-ca.pem"]].concat();
    for (flags, cause) in [
        (&[][..], "not valid for name"),
        (&distrustful[..], "certificate"),
    ] {
        let (reply, gateway) = listing(flags).await;
        assert!(!reply.refused(503, "unavailable").contains(cause));
        eventually("the operator is told", async || {
            let log = gateway.process.output();
            log.lines()
                .any(|line| line.contains("WARN") && line.contains(cause))
        })
        .await;
    }
}

#[test]
fn files_that_cannot_serve_are_named() {
    let setup = Setup::default();
    certify(&setup, "ours", "127.0.0.1");
    certify(&setup, "foreign", "127.0.0.1");
    for (files, cause) in [
        (
            "cert: ours.pem, key: ours.key",
            "also needs `service_tls.ca`",
        ),
        (
            "cert: absent.pem, key: ours.key, ca: ours-ca.pem",
            "absent.pem",
        ),
        (
            "cert: ours.key, key: ours.pem, ca: ours-ca.pem",
            "`service_tls.cert`: it holds no certificate",
        ),
        (
            "cert: ours.pem, key: foreign.key, ca: ours-ca.pem",
            "does not fit",
        ),
        (
            "cert: ours.pem, key: ours.key, ca: ours.key",
            "`service_tls.ca`: it holds no certificate",
        ),
        (
            "cert: ours.pem, key: ours.key, ca: ours-ca.pem, server_name: a b",
            "`service_tls.server_name`",
        ),
    ] {
        setup.write("skillgate.yaml", format!("service_tls: {{ {files} }}"));
        let mut policy = Process::spawn(&mut setup.command(&["serve", "policy", "--port", "0"]));
        assert_eq!(policy.wait_for_exit().code(), Some(2));
        assert!(
            policy.output().contains(cause),
            "{files}: {}",
            policy.output()
        );
    }
}

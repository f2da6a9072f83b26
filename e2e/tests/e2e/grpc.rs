//! The policy service as a gRPC client sees it.

use std::collections::BTreeMap;

use futures::TryStreamExt;
use skillgate_e2e::{Service, Setup};
use skillgate_proto::{
    common::v1::{Caller, ErrorCode, Role},
    policy::v1::{
        Call, CheckRequest, CheckStreamRequest, CreateSessionRequest, Decision, Rules, Workspace,
        check_stream_response::Outcome, decision_service_client::DecisionServiceClient,
        session_service_client::SessionServiceClient,
    },
};
use tonic::{Code, transport::Channel};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};
use tonic_reflection::pb::v1::{
    ServerReflectionRequest, server_reflection_client::ServerReflectionClient,
    server_reflection_request::MessageRequest, server_reflection_response::MessageResponse,
};

pub async fn connect(service: &Service) -> Channel {
    Channel::from_shared(service.url.clone())
        .unwrap()
        .connect()
        .await
        .unwrap()
}

pub fn admin() -> Option<Caller> {
    Some(Caller {
        tenant: "default".into(),
        subject: "test".into(),
        role: Role::Admin.into(),
        ..Default::default()
    })
}

fn opening() -> CreateSessionRequest {
    CreateSessionRequest {
        caller: admin(),
        workspace: Some(Workspace {
            root: "/ws".into(),
            ..Default::default()
        }),
        rules: Some(Rules {
            allow: vec!["Bash(make)".into()],
            ..Default::default()
        }),
        ..Default::default()
    }
}

#[tokio::test]
async fn health_and_reflection_need_no_token_but_the_contracts_do() {
    let setup = Setup::default();
    for (name, contract) in [
        ("policy", "skillgate.policy.v1.DecisionService"),
        ("skills", "skillgate.skills.v1.SkillService"),
    ] {
        let service = Service::start(setup.command(&["serve", name, "--service-token", "secret"]));
        let channel = connect(&service).await;
        let health = HealthClient::new(channel.clone())
            .check(HealthCheckRequest {
                service: contract.into(),
            })
            .await;
        assert_eq!(health.unwrap().get_ref().status(), ServingStatus::Serving);

        let request = ServerReflectionRequest {
            host: String::new(),
            message_request: Some(MessageRequest::ListServices(String::new())),
        };
        let replies = ServerReflectionClient::new(channel.clone())
            .server_reflection_info(tokio_stream::once(request))
            .await;
        let reply = replies
            .unwrap()
            .into_inner()
            .message()
            .await
            .unwrap()
            .unwrap()
            .message_response;
        let Some(MessageResponse::ListServicesResponse(list)) = reply else {
            panic!("{reply:?}")
        };
        assert!(list.service.iter().any(|service| service.name == contract));
    }

    let policy = Service::start(setup.command(&["serve", "policy", "--service-token", "secret"]));
    let refusal = SessionServiceClient::new(connect(&policy).await)
        .create_session(opening())
        .await
        .unwrap_err();
    assert_eq!(refusal.code(), Code::Unauthenticated);
    for (token, status) in [("secret", 200), ("wrong", 503)] {
        let gateway = setup.gateway(&[
            "serve",
            "gateway",
            "--policy-url",
            &policy.url,
            "--service-token",
            token,
        ]);
        let client = skillgate_e2e::Client::new(&gateway.url, Some(skillgate_e2e::ADMIN_TOKEN));
        assert_eq!(client.get("/sessions").await.status, status);
    }
}

#[tokio::test]
async fn a_stream_answers_by_request_id_and_survives_a_failure() {
    let setup = Setup::default();
    let policy = Service::start(setup.command(&["serve", "policy"]));
    let channel = connect(&policy).await;
    let session = SessionServiceClient::new(channel.clone())
        .create_session(opening())
        .await
        .unwrap()
        .into_inner()
        .session
        .unwrap();
    let check = |request_id, session_id: &str, command: &str| {
        let call = Call {
            tool: "Bash".into(),
            input_json: format!(r#"{{"command":"{command}"}}"#),
            ..Default::default()
        };
        let check = CheckRequest {
            caller: admin(),
            session_id: session_id.into(),
            call: Some(call),
            ..Default::default()
        };
        CheckStreamRequest {
            request_id,
            check: Some(check),
            ..Default::default()
        }
    };
    let requests = [
        check(7, "ghost", "make"),
        check(8, &session.id, "make"),
        check(9, &session.id, "rm a"),
    ];
    let answers = DecisionServiceClient::new(channel)
        .check_stream(tokio_stream::iter(requests))
        .await
        .unwrap()
        .into_inner();
    let outcome = |outcome| match outcome {
        Outcome::Verdict(verdict) => Ok(verdict.decision()),
        Outcome::Failure(failure) => Err(failure.code()),
    };
    let answers: BTreeMap<_, _> = answers
        .map_ok(|answer| (answer.request_id, outcome(answer.outcome.unwrap())))
        .try_collect()
        .await
        .unwrap();
    assert_eq!(
        answers,
        [
            (7, Err(ErrorCode::SessionNotFound)),
            (8, Ok(Decision::Allow)),
            (9, Ok(Decision::Ask))
        ]
        .into()
    );
}

//! A row for every RPC. A service believes its caller about the party, and then holds the party to
//! its role.

use std::{fmt::Debug, rc::Rc};

use skillgate_proto::{
    policy::v1::{
        self as policy, check_stream_response,
        decision_service_client::DecisionServiceClient as DecisionService,
        grant_service_client::GrantServiceClient as GrantService,
        operator_service_client::OperatorServiceClient as OperatorService, publish_grants_request,
        record_change_request::Change, revoke_grants_request,
        session_service_client::SessionServiceClient as SessionService, settle_request::Occasion,
        tenant_service_client::TenantServiceClient as TenantService,
    },
    skills::v1::{self as skills, skill_service_client::SkillServiceClient as SkillService},
};
use skillgate_wire::Fault;
use tonic::{Code, Request, Status, transport::Channel};

use super::{
    access::{Outcome::*, *},
    row::*,
    scene::{Given, MANIFEST, Scene, signed},
};

/// The row of `Service.method`. The request gets the party as its `caller`, and the fields that are
/// named.
macro_rules! rpc {
    ($service:ident.$method:ident, $access:expr, |$scene:pat_param| $($request:ident)::+ { $($field:ident: $value:expr),* $(,)? }) => {{
        let call: Call = Rc::new(|scene, party| {
            let $scene = scene;
            #[allow(clippy::needless_update, reason = "only some requests have other fields")]
            let request = $($request)::+ { caller: scene.caller(party), $($field: $value,)* ..Default::default() };
            let mut client = $service::new(channel(scene, stringify!($service)));
            Box::pin(async move { answer(client.$method(sent_by(party, request)).await) })
        });
        Row::new(concat!(stringify!($service), ".", stringify!($method)).to_owned(), $access, call)
    }};
}

fn channel(scene: &Scene, service: &str) -> Channel {
    if service == "SkillService" {
        &scene.stage.skills
    } else {
        &scene.stage.policy
    }
    .clone()
}

pub fn sent_by<T>(party: Party, message: T) -> Request<T> {
    if party == Party::Nobody {
        Request::new(message)
    } else {
        signed(message)
    }
}

pub fn answer(outcome: Result<impl Debug, Status>) -> Answer {
    outcome
        .map(|response| format!("{response:?}"))
        .map_err(|status| {
            let code = Fault::from(status.clone())
                .code
                .as_str_name()
                .trim_start_matches("ERROR_CODE_")
                .to_lowercase();
            (
                None,
                if status.code() == Code::Unauthenticated {
                    "unauthorized".to_owned()
                } else {
                    code
                },
            )
        })
}

fn id(scene: &Scene) -> String {
    scene.fill("{id}")
}

fn make() -> Option<policy::Call> {
    Some(policy::Call {
        tool: "Bash".into(),
        input_json: r#"{"command":"make"}"#.into(),
        ..Default::default()
    })
}

fn workspace(hosted: bool) -> Option<policy::Workspace> {
    Some(policy::Workspace {
        root: "/ws".into(),
        hosted,
        ..Default::default()
    })
}

fn check_stream() -> Row {
    let call: Call = Rc::new(|scene, party| {
        let check = policy::CheckRequest {
            caller: scene.caller(party),
            session_id: id(scene),
            call: make(),
            ..Default::default()
        };
        let requests = tokio_stream::once(policy::CheckStreamRequest {
            check: Some(check),
            ..Default::default()
        });
        let mut client = DecisionService::new(scene.stage.policy.clone());
        let checking = async move {
            let mut answers = client
                .check_stream(sent_by(party, requests))
                .await?
                .into_inner();
            match answers
                .message()
                .await?
                .and_then(|answer| answer.outcome)
                .expect("an answer")
            {
                check_stream_response::Outcome::Verdict(verdict) => Ok(verdict),
                check_stream_response::Outcome::Failure(failure) => {
                    Err(Fault::from(failure).into())
                }
            }
        };
        Box::pin(async { answer(checking.await) })
    });
    Row::new("DecisionService.check_stream".to_owned(), SESSION, call)
}

/// It takes no caller: the token is the credential.
fn verify_session_token() -> Row {
    let call: Call = Rc::new(|scene, party| {
        let request = sent_by(
            party,
            policy::VerifySessionTokenRequest {
                token: scene.fill("{token}"),
            },
        );
        let mut client = SessionService::new(scene.stage.policy.clone());
        Box::pin(async move { answer(client.verify_session_token(request).await) })
    });
    Row::new(
        "SessionService.verify_session_token".to_owned(),
        ANYONE,
        call,
    )
}

pub fn rows() -> Vec<Row> {
    on_any_session()
        .into_iter()
        .flat_map(Row::and_hosted)
        .chain(beyond_one_session())
        .chain(of_the_tenant())
        .collect()
}

#[rustfmt::skip]
fn on_any_session() -> Vec<Row> {
    vec![
        check_stream().changes(LOG),
        rpc!(DecisionService.check, SESSION, |it| policy::CheckRequest { session_id: id(it), call: make(), }).changes(LOG),
        rpc!(DecisionService.check_batch, SESSION, |it| policy::CheckBatchRequest {
            session_id: id(it), calls: Vec::from_iter(make()),
        }).changes(LOG),
        rpc!(DecisionService.explain, PEOPLE, |it| policy::ExplainRequest { session_id: id(it), call: make(), })
            .shows("Bash(make)"),
        rpc!(DecisionService.settle, TYPED, |it| policy::SettleRequest {
            session_id: id(it), call: make(), occasion: Some(Occasion::Typed(policy::Typed {})),
        }).changes(LOG),
        rpc!(DecisionService.list_effective_tools, SESSION, |it| policy::ListEffectiveToolsRequest {
            session_id: id(it), offered: vec![policy::Tool { name: "offered".into(), ..Default::default() }],
        }).shows("offered"),
        rpc!(GrantService.publish_grants, PEOPLE, |it| policy::PublishGrantsRequest {
            session_id: id(it),
            rules: Some(publish_grants_request::Rules::User(policy::UserRules { allow: vec!["Bash(touch a)".into()] })),
        }).changes(GRANTS),
        rpc!(GrantService.list_grants, SESSION, |it| policy::ListGrantsRequest { session_id: id(it), })
            .given(Given::Grants).shows("{grant}"),
        rpc!(GrantService.revoke_grants, PEOPLE, |it| policy::RevokeGrantsRequest {
            session_id: id(it), target: Some(revoke_grants_request::Target::GrantId(it.fill("{grant}"))),
        }).given(Given::Grants).changes(GRANTS),
        rpc!(SessionService.get_session, SESSION, |it| policy::GetSessionRequest { session_id: id(it), }).shows("{id}"),
        rpc!(SessionService.create_child_session, SESSION, |it| policy::CreateChildSessionRequest { parent_id: id(it), })
            .changes(NEWEST_SESSION),
        rpc!(SessionService.set_mode, SESSION, |it| policy::SetModeRequest {
            session_id: id(it), mode: policy::Mode::Plan.into(),
        }).changes(MODE),
        rpc!(SessionService.set_mode, PEOPLE, |it| policy::SetModeRequest {
            session_id: id(it), mode: policy::Mode::Auto.into(),
        }).changes(MODE),
        rpc!(SessionService.set_tools, PEOPLE, |it| policy::SetToolsRequest {
            session_id: id(it), tools: vec![policy::Tool { name: "Read".into(), ..Default::default() }],
        }).changes(TOOLS),
        rpc!(SessionService.close_session, SESSION, |it| policy::CloseSessionRequest { session_id: id(it), })
            .changes(EXISTENCE),
        rpc!(SessionService.issue_session_token, SESSION, |it| policy::IssueSessionTokenRequest { session_id: id(it), })
            .shows("sgs_"),
        rpc!(SkillService.list_skills, SESSION, |it| skills::ListSkillsRequest { session_id: id(it), }).shows("review"),
        rpc!(SkillService.invoke_skill, SESSION, |it| skills::InvokeSkillRequest {
            session_id: id(it), name: "review".into(), by: skills::Invoker::Model.into(),
        }).changes(GRANTS),
    ]
}

#[rustfmt::skip]
fn beyond_one_session() -> Vec<Row> {
    vec![
        verify_session_token().shows("ana"),
        rpc!(SessionService.create_session, OPENING, |_| policy::CreateSessionRequest { workspace: workspace(false), })
            .changes(NEWEST_SESSION),
        rpc!(SessionService.create_session, USERS, |_| policy::CreateSessionRequest { workspace: workspace(true), })
            .changes(NEWEST_SESSION),
        rpc!(SessionService.list_sessions, LISTING, |_| policy::ListSessionsRequest { page_size: 10, }).shows("{id}"),
        rpc!(DecisionService.list_decisions, LISTING, |_| policy::ListDecisionsRequest { page_size: 10, })
            .given(Given::Decision).shows("{id}"),
        rpc!(SessionService.find_session, KEYED, |it| policy::FindSessionRequest { key: it.fill("{name}"), })
            .given(Given::Keyed).shows("{name}"),
        rpc!(SessionService.report_agent, KEYED, |it| policy::ReportAgentRequest { key: it.fill("{name}"), })
            .given(Given::Keyed),
        rpc!(SessionService.swap_notes, KEYED, |it| policy::SwapNotesRequest { key: it.fill("{name}"), notes: vec![1], })
            .given(Given::Keyed).shows("swapped: true"),
        rpc!(SkillService.attach_project_skills, SUBJECTS, |it| skills::AttachProjectSkillsRequest {
            files: vec![skills::ManifestFile { path: "/ws/.qwen/skills/a/SKILL.md".into(), content: it.fill(MANIFEST).into() }],
        }),
    ]
}

#[rustfmt::skip]
fn of_the_tenant() -> Vec<Row> {
    let unknown_abroad = but(TENANT, &[Party::Foreigner], Refused(404, "skill_not_found"));
    vec![
        rpc!(DecisionService.record_change, TENANT, |it| policy::RecordChangeRequest {
            change: Some(Change::SkillStored(policy::SkillDigest { name: it.fill("{name}"), ..Default::default() })),
        }).changes(TRAIL),
        rpc!(DecisionService.record_change, USERS, |_| policy::RecordChangeRequest {
            change: Some(Change::Vote(policy::CastVote { event: policy::Event::Rejected.into(), ..Default::default() })),
        }).changes(TRAIL),
        rpc!(TenantService.get_rules, TENANT, |_| policy::GetRulesRequest {}).given(Given::TenantData).shows("{name}"),
        rpc!(TenantService.put_rules, TENANT, |it| policy::PutRulesRequest {
            rules: Some(policy::Rules { deny: vec![it.fill("Bash({name})")], ..Default::default() }),
        }).changes(RULES),
        rpc!(TenantService.replay_rules, TENANT, |_| policy::ReplayRulesRequest {}),
        rpc!(DecisionService.summarize_decisions, USERS, |_| policy::SummarizeDecisionsRequest { period_millis: 60_000, }),
        rpc!(TenantService.list_blocks, TENANT, |_| policy::ListBlocksRequest {}),
        rpc!(TenantService.admit_caller, ANYONE, |_| policy::AdmitCallerRequest {}),
        rpc!(TenantService.set_block, TENANT, |it| policy::SetBlockRequest {
            target: Some(policy::set_block_request::Target::Subject(it.fill("{name}"))), blocked: true,
        }).changes(BLOCKED_SUBJECTS),
        rpc!(TenantService.list_approved_skills, TENANT, |_| policy::ListApprovedSkillsRequest {})
            .given(Given::TenantData).shows("{digest}"),
        rpc!(TenantService.approve_skill, TENANT, |it| policy::ApproveSkillRequest { digest: it.fill("{digest}"), })
            .changes(DIGESTS),
        rpc!(TenantService.withdraw_skill, TENANT, |it| policy::WithdrawSkillRequest { digest: it.fill("{digest}"), })
            .given(Given::TenantData).changes(DIGESTS),
        rpc!(SkillService.put_tenant_skill, TENANT, |it| skills::PutTenantSkillRequest {
            name: it.fill("{name}"), content: it.fill(MANIFEST).into(),
        }).changes(SKILLS),
        rpc!(SkillService.delete_tenant_skill, unknown_abroad, |it| skills::DeleteTenantSkillRequest {
            name: it.fill("{name}"),
        }).given(Given::TenantData).changes(SKILLS),
    ]
}

#[rustfmt::skip]
pub fn of_the_operator() -> Vec<Row> {
    let unknown = but(OPERATOR, &[Party::Foreigner], Refused(404, "tenant_not_found"));
    vec![
        rpc!(OperatorService.list_tenants, OPERATOR, |_| policy::ListTenantsRequest {}),
        rpc!(OperatorService.put_tenant, OPERATOR, |it| policy::PutTenantRequest {
            tenant: Some(policy::RegisteredTenant { name: it.fill("{name}"), ..Default::default() }),
        }),
        rpc!(OperatorService.retire_tenant, unknown, |it| policy::RetireTenantRequest { name: it.fill("{name}"), }),
        rpc!(OperatorService.purge_tenant, unknown, |_| policy::PurgeTenantRequest { name: "acme".into(), }),
        rpc!(OperatorService.add_usage, TENANT, |it| policy::AddUsageRequest { request_id: it.fill("{name}"), }),
        rpc!(OperatorService.list_usage, but(TENANT, &[Party::Foreigner], Done), |_| policy::ListUsageRequest {
            tenant: "acme".into(), last_day: u32::MAX,
        }).given(Given::Decision).shows("acme"),
    ]
}

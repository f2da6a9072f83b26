//! The rule cases give the same answers over REST and gRPC.

use serde_json::json;
use skillgate_e2e::{Case, Setup, Shape, in_both_shapes};
use skillgate_proto::policy::v1::{
    Call, CheckRequest, decision_service_client::DecisionServiceClient,
};

use crate::grpc;

in_both_shapes!(every_case_passes);

async fn every_case_passes(shape: Shape) {
    let skillgate = Setup::default()
        .config("max_approval_mode: yolo\nskills: { trust_external: true }")
        .start(shape);
    let mut direct = Vec::new();
    for policy in &skillgate.policies {
        direct.push(DecisionServiceClient::new(grpc::connect(policy).await));
    }
    for case in Case::all() {
        let session = skillgate.admin.open(case.session()).await;
        session.invoke("case", "user").await.ok();
        let answer = session.check(&case.tool, case.input.clone()).await;
        case.assert(answer["decision"].as_str().unwrap());

        for policy in &mut direct {
            let call = Call {
                tool: case.tool.clone(),
                input_json: case.input.to_string(),
                ..Default::default()
            };
            let request = CheckRequest {
                caller: grpc::admin(),
                session_id: session.id.clone(),
                call: Some(call),
                ..Default::default()
            };
            let verdict = policy
                .check(request)
                .await
                .unwrap()
                .into_inner()
                .verdict
                .unwrap();
            let decision = verdict
                .decision()
                .as_str_name()
                .trim_start_matches("DECISION_")
                .to_lowercase();
            assert_eq!(
                (json!(decision), json!(verdict.reason)),
                (answer["decision"].clone(), answer["reason"].clone()),
                "{}",
                case.id
            );
        }
    }
}

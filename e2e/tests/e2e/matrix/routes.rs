//! A row for every route of the gateway.

use std::rc::Rc;

use futures::FutureExt;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use super::{
    access::{Outcome::*, *},
    row::*,
    scene::{Given, MANIFEST, Scene, hello, initialize},
};

/// `route` is the method and the path as the OpenAPI document has them, and may go on with a query.
fn row(route: &'static str, body: Value, access: Access) -> Row {
    Row::new(
        route.split('?').next().unwrap().to_owned(),
        access,
        call(route, body),
    )
}

fn call(route: &'static str, body: Value) -> Call {
    Rc::new(move |scene, party| send(request(scene, party, route, &body)).boxed_local())
}

fn bare(route: &'static str, access: Access) -> Row {
    row(route, Value::Null, access)
}

/// The party first joins the session, if it can, and then sends its client id.
fn as_client(route: &'static str, body: Value, access: Access) -> Row {
    let call: Call = Rc::new(move |scene, party| {
        let request = request(scene, party, route, &body);
        Box::pin(
            async move { send(request.header("x-qwen-client-id", scene.join(party).await)).await },
        )
    });
    Row::new(route.to_owned(), access, call)
}

fn request(scene: &Scene, party: Party, route: &str, body: &Value) -> RequestBuilder {
    let (method, path) = route.split_once(' ').unwrap();
    let request = scene
        .client(party)
        .request(method.parse::<Method>().unwrap(), &scene.fill(path));
    let request = request.header("accept", "application/json, text/event-stream");
    match body {
        Value::Null if path == "/acp" => {
            request.header("acp-connection-id", scene.fill("{connection}"))
        }
        Value::Null => request,
        body => request
            .header("content-type", "application/json")
            .body(scene.fill(&body.to_string())),
    }
}

/// A stream is not read: its text is its type.
async fn send(request: RequestBuilder) -> Answer {
    let response = request.send().await.unwrap();
    if response
        .headers()
        .get("content-type")
        .is_some_and(|kind| kind == STREAM)
    {
        return Ok(STREAM.to_owned());
    }
    let status = response.status();
    let text = response.text().await.unwrap();
    let body: Value = serde_json::from_str(&text).unwrap_or_default();
    let hook_deny = body
        .pointer("/hookSpecificOutput/permissionDecision")
        .filter(|decision| *decision == "deny");
    match hook_deny
        .or(body.pointer("/error/code"))
        .or(body.get("code"))
    {
        None if status.is_success() => Ok(text),
        code => Err((
            Some(status.as_u16()),
            code.map_or(text, |code| code.to_string().replace('"', "")),
        )),
    }
}

const STREAM: &str = "text/event-stream";
const ALLOW: &str = r#""decision":"allow""#;

fn make() -> Value {
    json!({ "tool": "Bash", "input": { "command": "make" } })
}

pub fn rows() -> Vec<Row> {
    let on_both_kinds = on_any_session().into_iter().flat_map(Row::and_hosted);
    on_both_kinds
        .chain(on_one_kind_of_session())
        .chain(beyond_one_session())
        .chain(of_the_tenant())
        .chain(of_the_operator())
        .collect()
}

fn on_any_session() -> Vec<Row> {
    let vote = json!({ "outcome": { "outcome": "selected", "optionId": "proceed_once" } });
    let list_tools = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/list" });
    let invoke = |name, by| json!({ "name": name, "by": by });
    let unapproved = but(
        SESSION,
        &[Party::Agent, Party::Own],
        Refused(403, "approval_required"),
    );
    vec![
        bare("DELETE /session/{id}", SESSION).changes(EXISTENCE),
        row("POST /session/{id}/load", json!({}), SESSION).changes(CLIENTS),
        row(
            "POST /session/{id}/load",
            json!({ "approvalMode": "auto" }),
            PEOPLE,
        )
        .changes(MODE),
        as_client("POST /session/{id}/heartbeat", Value::Null, SESSION).shows("clientId"),
        as_client("POST /session/{id}/detach", Value::Null, SESSION),
        bare("POST /session/{id}/cancel", PEOPLE),
        row(
            "POST /session/{id}/approval-mode",
            json!({ "mode": "plan" }),
            SESSION,
        )
        .changes(MODE),
        row(
            "POST /session/{id}/approval-mode",
            json!({ "mode": "auto" }),
            PEOPLE,
        )
        .changes(MODE),
        row("POST /session/{id}/children", json!({}), SESSION).changes(NEWEST_SESSION),
        row("POST /session/{id}/check", make(), SESSION)
            .shows(ALLOW)
            .changes(LOG),
        row(
            "POST /session/{id}/check-batch",
            json!({ "calls": [make(), make()] }),
            SESSION,
        )
        .shows(ALLOW)
        .changes(LOG),
        row("POST /session/{id}/explain", make(), PEOPLE).shows(ALLOW),
        bare("GET /session/{id}/skills", SESSION).shows("review"),
        row(
            "POST /session/{id}/skills/invoke",
            invoke("review", "model"),
            SESSION,
        )
        .changes(GRANTS),
        // No rule allows this one, and an agent's invoke is the model's whatever it says.
        row(
            "POST /session/{id}/skills/invoke",
            invoke("{name}", "user"),
            unapproved,
        )
        .given(Given::TenantData)
        .shows("Do the work."),
        bare("GET /session/{id}/tools", SESSION).shows("tools"),
        row(
            "PUT /session/{id}/tools",
            json!({ "tools": [{ "name": "Read" }] }),
            PEOPLE,
        )
        .changes(TOOLS),
        bare("GET /session/{id}/grants", SESSION)
            .given(Given::Grants)
            .shows("{grant}"),
        row(
            "POST /session/{id}/grants",
            json!({ "rules": ["Bash(touch a)"] }),
            PEOPLE,
        )
        .changes(GRANTS),
        bare("DELETE /session/{id}/grants?skill=review", PEOPLE)
            .given(Given::Grants)
            .changes(GRANTS),
        bare("DELETE /session/{id}/grants/{grant}", PEOPLE)
            .given(Given::Grants)
            .changes(GRANTS),
        row(
            "POST /session/{id}/permission/{request}",
            vote.clone(),
            PEOPLE,
        )
        .given(Given::Request)
        .changes(REQUESTS),
        row("POST /permission/{request}", vote, VOTE)
            .given(Given::Request)
            .changes(REQUESTS),
        row("POST /session/{id}/mcp", list_tools, SESSION).shows("run_skill"),
    ]
}

fn on_one_kind_of_session() -> Vec<Row> {
    let answer = |approved| json!({ "call": { "tool": "WebSearch" }, "approved": approved });
    let prompt = json!({ "prompt": [hello()] });
    vec![
        bare("GET /session/{id}/status", SESSION).shows("{id}"),
        // The scene's session has no source, so those who may read its diff are told that.
        bare(
            "GET /session/{id}/diff",
            but(
                TYPED,
                &[Party::User, Party::Admin],
                Refused(400, "invalid_request"),
            ),
        )
        .hosted(),
        bare("GET /session/{id}/status", PEOPLE)
            .hosted()
            .shows("{id}"),
        bare("GET /session/{id}/events", SESSION).shows(STREAM),
        bare("GET /session/{id}/events", PEOPLE)
            .hosted()
            .shows(STREAM),
        row("POST /session/{id}/answers", answer(false), SESSION).changes(LOG),
        row("POST /session/{id}/answers", answer(true), PEOPLE)
            .shows(ALLOW)
            .changes(LOG),
        row("POST /session/{id}/prompt", prompt, PEOPLE)
            .hosted()
            .changes(EVENTS),
        as_client(
            "POST /session/{id}/shell",
            json!({ "command": "ls" }),
            TYPED,
        )
        .hosted()
        .shows("notes.txt")
        .changes(LOG),
    ]
}

fn beyond_one_session() -> Vec<Row> {
    let opening = |settings, access| row("POST /session", settings, access).changes(NEWEST_SESSION);
    let hook = json!({
        "hook_event_name": "PreToolUse", "session_id": "{name}", "cwd": "/ws",
        "tool_name": "Bash", "tool_input": { "command": "make" },
    });
    let counted = but(
        but(LISTING, &[Party::Peer, Party::Foreigner], Done),
        &PARTIES[..4],
        Apart,
    );
    vec![
        bare(
            "POST /session/{id}/refusals/{decision}/approve",
            but(PEOPLE, &[Party::Own], UNSEEN),
        )
        .given(Given::Refusal)
        .changes(TRAIL),
        bare("GET /health", PUBLIC).shows("ok"),
        bare("GET /health?deep=1", counted).shows("sessions"),
        bare("GET /ready", PUBLIC).shows("ok"),
        bare("GET /openapi.json", PUBLIC).shows("paths"),
        // The stage has no identity provider.
        bare(
            "GET /.well-known/oauth-protected-resource",
            [Refused(404, "not_found"); PARTIES.len()],
        ),
        bare("GET /", PUBLIC).shows("<html"),
        bare("GET /console/{file}", PUBLIC).shows("import"),
        Row::new(
            "GET /console/{folder}/{file}".to_owned(),
            PUBLIC,
            call("GET /console/ui/dom.js", Value::Null),
        )
        .shows("export"),
        bare("GET /me", but(ANYONE, &[Party::Foreigner], Apart)).shows("acme"),
        bare("GET /metrics", OPERATOR).shows("skillgate_requests_total"),
        bare("GET /capabilities", ANYONE).shows("features"),
        opening(json!({ "external": true }), OPENING),
        opening(
            json!({ "external": true, "approvalMode": "plan", "rules": { "deny": ["Bash"] } }),
            OPENING,
        ),
        opening(json!({ "external": true, "approvalMode": "auto" }), USERS),
        opening(
            json!({ "external": true, "rules": { "allow": ["Bash"] } }),
            USERS,
        ),
        opening(json!({ "sessionScope": "thread" }), USERS),
        bare("GET /sessions?limit=10", LISTING).shows("{id}"),
        bare("GET /workspace/{cwd}/sessions?limit=10", LISTING)
            .hosted()
            .shows("{id}"),
        bare("GET /approvals", LISTING)
            .given(Given::Request)
            .shows("{request}"),
        bare("GET /decisions?limit=10", LISTING)
            .given(Given::Decision)
            .shows("{id}"),
        bare("GET /decisions?format=jsonl&limit=10", LISTING)
            .given(Given::Decision)
            .shows("{id}"),
        bare("GET /decisions/export?limit=10", LISTING)
            .given(Given::Decision)
            .shows("{id}"),
        row("POST /hooks/{agent}", hook, HOOKS).shows(r#""permissionDecision":"allow""#),
        row("POST /acp", initialize(), SUBJECTS).shows("agentCapabilities"),
        bare("GET /acp", CONNECTION)
            .given(Given::Connection)
            .shows(STREAM),
        bare("DELETE /acp", CONNECTION).given(Given::Connection),
    ]
}

fn of_the_tenant() -> Vec<Row> {
    let unknown_abroad = but(TENANT, &[Party::Foreigner], Refused(404, "skill_not_found"));
    vec![
        bare("GET /rules", TENANT)
            .given(Given::TenantData)
            .shows("{name}"),
        row("PUT /rules", json!({ "deny": ["Bash({name})"] }), TENANT).changes(RULES),
        row("POST /rules/replay", json!({ "deny": ["Bash"] }), TENANT),
        row("PUT /skills/{name}", json!({ "content": MANIFEST }), TENANT).changes(SKILLS),
        bare("DELETE /skills/{name}", unknown_abroad)
            .given(Given::TenantData)
            .changes(SKILLS),
        bare("GET /decisions/summary", USERS),
        bare("GET /blocks", TENANT),
        bare("PUT /blocks/subjects/{name}", TENANT).changes(BLOCKED_SUBJECTS),
        bare("DELETE /blocks/subjects/{name}", TENANT),
        bare("PUT /blocks/skills/{name}", TENANT).changes(BLOCKED_SKILLS),
        bare("DELETE /blocks/skills/{name}", TENANT),
        bare("GET /skill-approvals", TENANT)
            .given(Given::TenantData)
            .shows("{digest}"),
        bare("PUT /skill-approvals/{digest}", TENANT).changes(DIGESTS),
        bare("DELETE /skill-approvals/{digest}", TENANT)
            .given(Given::TenantData)
            .changes(DIGESTS),
    ]
}

fn of_the_operator() -> Vec<Row> {
    let unknown = but(
        OPERATOR,
        &[Party::Foreigner],
        Refused(404, "tenant_not_found"),
    );
    vec![
        bare("GET /tenants", OPERATOR).shows("acme"),
        bare("GET /tenants/{name}", unknown),
        row("PUT /tenants/{name}", json!({}), OPERATOR).shows("{name}"),
        bare("DELETE /tenants/{name}", unknown),
        bare("GET /usage", but(TENANT, &[Party::Foreigner], Done))
            .given(Given::Decision)
            .shows("acme"),
    ]
}

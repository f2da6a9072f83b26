//! Serves the web console's files from the binary. They hold no data, so they need no credential:
//! the page reads everything through the public API, with its viewer's own token.

use axum::{
    extract::{RawQuery, State},
    http::header,
    response::{IntoResponse, Redirect, Response},
};
use sha2::{Digest, Sha256};
use skillgate_wire::{ErrorCode, Fault};

use super::Shared;
use crate::{
    error::{Error, Result},
    http::extract::Params,
};

/// Trusted Types with no policy stop scripts from turning a string into markup. `form-action` stops
/// a native form submission from putting the token in a URL.
/// It ends with `connect-src`, to which the page adds its identity provider.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'; connect-src 'self'";

macro_rules! embed {
    ($($name:literal),+ $(,)?) => {
        &[$(($name, include_str!(concat!("../../console/", $name)))),+]
    };
}

const PAGE: &str = include_str!("../../console/index.html");
const FILES: &[(&str, &str)] = embed![
    "api.js",
    "approvals/request.js",
    "approvals/rules.js",
    "approvals/view.js",
    "approvals/vote.js",
    "call/diff.js",
    "call/explanation.js",
    "call/input.js",
    "call/marks.js",
    "call/words.js",
    "decisions/chart.js",
    "decisions/filters.js",
    "decisions/frequent.js",
    "decisions/record.js",
    "decisions/refusal.js",
    "decisions/summary.js",
    "decisions/view.js",
    "frame.js",
    "icon.svg",
    "inbox.js",
    "main.js",
    "poll.js",
    "rules/blocks.js",
    "rules/draft.js",
    "rules/editor.js",
    "rules/from-asks.js",
    "rules/layers.js",
    "rules/replay.js",
    "rules/shadow.js",
    "rules/store.js",
    "rules/view.js",
    "session-picker.js",
    "sessions/detail.js",
    "sessions/grants.js",
    "sessions/view.js",
    "sign-in/credential.js",
    "sign-in/form.js",
    "sign-in/provider.js",
    "skills/card.js",
    "skills/digests.js",
    "skills/view.js",
    "styles/call.css",
    "styles/frame.css",
    "styles/parts.css",
    "styles/theme.css",
    "styles/views.css",
    "try/call.js",
    "try/view.js",
    "typed.js",
    "ui/dom.js",
    "ui/format.js",
    "ui/icons.js",
    "ui/messages.js",
    "ui/states.js",
    "ui/text.js",
    "ui/widgets.js",
];

/// Lets one browser in. The code goes in a link, where other processes may see it; the token does
/// not.
pub struct Ticket {
    pub code: String,
    pub token: String,
}

/// The web console.
#[utoipa::path(get, path = "/", tag = "console",
    responses((status = 200, description = "The page", content_type = "text/html", body = String)))]
pub async fn get_console(State(app): Shared, RawQuery(query): RawQuery) -> Result<Response> {
    let code = query.as_deref().and_then(|it| it.strip_prefix("code="));
    let Some((code, ticket)) = code.zip(app.ticket.as_ref()) else {
        let config = app.core.config();
        let origins = config.oidc.iter().flat_map(|oidc| oidc.login_origins());
        let policy = origins.fold(POLICY.to_owned(), |policy, it| format!("{policy} {it}"));
        return Ok(reply("text/html; charset=utf-8", &policy, PAGE));
    };
    // Digests are compared, so that the timing tells nothing of the code.
    let fits = |ticket: &mut Ticket| Sha256::digest(&ticket.code) == Sha256::digest(code);
    let used = "this link has been used, or is not the right one; run `skillgate console` again";
    let ticket = ticket.lock().take_if(fits);
    let ticket = ticket.ok_or_else(|| Fault::new(ErrorCode::Unauthorized, used))?;
    Ok(Redirect::to(&format!("./#token={}", ticket.token)).into_response())
}

/// A file of the console. The names may change with any release.
#[utoipa::path(get, path = "/console/{file}", tag = "console",
    params(("file" = String, Path, example = "main.js")),
    responses((status = 400), (status = 200, description = "The file",
        content((String = "text/javascript"), (String = "text/css"), (String = "image/svg+xml")))))]
pub async fn get_console_file(Params([name]): Params<1>) -> Result<Response> {
    embedded(&name)
}

/// A file in a folder of the console. The names may change with any release.
#[utoipa::path(get, path = "/console/{folder}/{file}", tag = "console",
    params(("folder" = String, Path, example = "styles"),
        ("file" = String, Path, example = "theme.css")),
    responses((status = 400), (status = 200, description = "The file",
        content((String = "text/javascript"), (String = "text/css")))))]
pub async fn get_console_subfile(Params([folder, name]): Params<2>) -> Result<Response> {
    embedded(&format!("{folder}/{name}"))
}

fn embedded(wanted: &str) -> Result<Response> {
    let (name, content) = FILES
        .iter()
        .find(|(name, _)| *name == wanted)
        .ok_or(Error::UnknownRoute)?;
    let media_type = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Ok(reply(media_type, POLICY, content))
}

fn reply(media_type: &str, policy: &str, content: &'static str) -> Response {
    let headers = [
        (header::CONTENT_TYPE, media_type),
        (header::CONTENT_SECURITY_POLICY, policy),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::X_FRAME_OPTIONS, "DENY"),
        // `no-referrer` may make a browser send `Origin: null`, which the guard refuses.
        (header::REFERRER_POLICY, "same-origin"),
        (
            header::HeaderName::from_static("cross-origin-opener-policy"),
            "same-origin",
        ),
        // File names have no version, so a cache could mix modules of two releases.
        (header::CACHE_CONTROL, "no-cache"),
    ];
    (headers, content).into_response()
}

//! A typed client of a gateway.

use std::time::Duration;

use reqwest::{
    ClientBuilder, Method, RequestBuilder, StatusCode, Url,
    header::{AUTHORIZATION, HeaderMap, HeaderValue},
    redirect,
};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Map, Value};
use skillgate_wire::Fault;

use crate::*;

const TIMEOUT: Duration = Duration::from_secs(15);
const PAGE_SIZE: u32 = 1_000;

type Result<T, E = ClientError> = std::result::Result<T, E>;

/// Why a request had no result. No variant holds the token.
#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("--url must look like http://HOST:PORT or https://HOST")]
    InvalidUrl,
    #[error("the token holds a character that cannot be sent in a header")]
    InvalidToken,
    #[error("cannot reach the gateway at {gateway}: {cause}")]
    Unreachable { gateway: String, cause: String },
    #[error("the gateway refused: {error} ({code})")]
    Refused { error: String, code: ErrorCode },
    #[error("{gateway} answered {status}, but not as a Skillgate gateway does")]
    Foreign { gateway: String, status: StatusCode },
}

pub struct Client {
    http: reqwest::Client,
    base: Url,
    headers: HeaderMap,
}

/// Defines methods as `name(arguments) -> Result = METHOD [path segments], optional JSON body;`.
macro_rules! operations {
    ($(
        $name:ident($($argument:ident: $type:ty),*) -> $result:ty
            = $method:ident $path:expr $(, $body:expr)?;
    )+) => {$(
        pub async fn $name(&self, $($argument: $type),*) -> Result<$result> {
            self.send(self.request(Method::$method, &$path)?$(.json($body))?).await
        }
    )+};
}

impl Client {
    pub fn new(url: &str, token: Option<&str>) -> Result<Self> {
        let base = parse(url)?;
        let mut headers = HeaderMap::new();
        if let Some(token) = token {
            let value = HeaderValue::try_from(format!("Bearer {}", token.trim()));
            let mut value = value.map_err(|_| ClientError::InvalidToken)?;
            value.set_sensitive(true);
            headers.insert(AUTHORIZATION, value);
        }
        let http = configured(reqwest::Client::builder(), &base, &headers)
            .timeout(TIMEOUT)
            .build();
        Ok(Self {
            http: http.map_err(|error| unreachable(&base, error))?,
            base,
            headers,
        })
    }

    /// The URL without credentials, a query or a final slash, so that it is safe to save in a file.
    pub fn public_url_of(url: &str) -> Result<String> {
        let url = parse(url)?;
        Ok(url.origin().ascii_serialization() + url.path().trim_end_matches('/'))
    }

    /// Gives another HTTP client, such as a WebSocket's, this one's credential and settings.
    pub fn configure(&self, builder: ClientBuilder) -> ClientBuilder {
        configured(builder, &self.base, &self.headers).connect_timeout(TIMEOUT)
    }

    /// The URL as it was given. It may hold credentials.
    pub fn url(&self) -> &Url {
        &self.base
    }

    /// The gateway's address, without any credentials that the URL held.
    pub fn gateway(&self) -> String {
        self.base.origin().ascii_serialization()
    }

    operations! {
        capabilities() -> Capabilities = GET ["capabilities"];
        caller() -> Me = GET ["me"];
        open_session(body: &OpenSession) -> OpenedSession = POST ["session"], body;
        session_status(id: &str) -> SessionStatus = GET ["session", id, "status"];
        close_session(id: &str) -> () = DELETE ["session", id];
        set_mode(id: &str, body: &SetMode) -> ModeChange
            = POST ["session", id, "approval-mode"], body;
        check(id: &str, call: &Call) -> Verdict = POST ["session", id, "check"], call;
        report_answer(id: &str, body: &ReportedAnswer) -> Verdict
            = POST ["session", id, "answers"], body;
        skills(id: &str) -> SkillListing = GET ["session", id, "skills"];
        invoke_skill(id: &str, body: &InvokeSkill) -> InvokedSkill
            = POST ["session", id, "skills", "invoke"], body;
        grants(id: &str) -> GrantListing = GET ["session", id, "grants"];
        add_grants(id: &str, body: &AddGrants) -> PublishedGrants
            = POST ["session", id, "grants"], body;
        revoke_grant(id: &str, grant: &str) -> () = DELETE ["session", id, "grants", grant];
        vote(request: &str, vote: &Vote) -> IgnoredAny = POST ["permission", request], vote;
        approved_skills() -> ApprovedSkills = GET ["skill-approvals"];
        approve_skill(digest: &str) -> () = PUT ["skill-approvals", digest];
        withdraw_skill(digest: &str) -> () = DELETE ["skill-approvals", digest];
        hook(agent: &str, event: &Map<String, Value>) -> Value = POST ["hooks", agent], event;
    }

    pub async fn revoke_skill(&self, id: &str, skill: &str) -> Result<()> {
        self.send(
            self.request(Method::DELETE, &["session", id, "grants"])?
                .query(&[("skill", skill)]),
        )
        .await
    }

    pub async fn records(&self, filter: &RecordFilter) -> Result<RecordPage> {
        self.send(self.request(Method::GET, &["decisions"])?.query(filter))
            .await
    }

    pub async fn sessions(&self) -> Result<Vec<Session>> {
        self.all_pages("sessions", |page: SessionPage| {
            (page.sessions, page.next_cursor)
        })
        .await
    }

    pub async fn approvals(&self) -> Result<Vec<ApprovalRequest>> {
        self.all_pages("approvals", |page: ApprovalPage| {
            (page.approvals, page.next_cursor)
        })
        .await
    }

    async fn all_pages<P: DeserializeOwned, T>(
        &self,
        path: &str,
        split: fn(P) -> (Vec<T>, Option<String>),
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        let mut next = Some(String::new());
        while let Some(cursor) = next {
            let request = self.request(Method::GET, &[path])?.query(&Paging {
                cursor,
                limit: PAGE_SIZE,
            });
            let (items, next_cursor) = split(self.send(request).await?);
            all.extend(items);
            next = next_cursor;
        }
        Ok(all)
    }

    fn request(&self, method: Method, segments: &[&str]) -> Result<RequestBuilder> {
        let mut url = self.base.clone();
        url.path_segments_mut()
            .map_err(|()| ClientError::InvalidUrl)?
            .pop_if_empty()
            .extend(segments);
        Ok(self.http.request(method, url))
    }

    async fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let failed = |error| unreachable(&self.base, error);
        let response = request.send().await.map_err(failed)?;
        let status = response.status();
        let body = response.bytes().await.map_err(failed)?;
        let foreign = |_| ClientError::Foreign {
            gateway: self.gateway(),
            status,
        };
        if status.is_success() {
            let json = if status == StatusCode::NO_CONTENT {
                b"null"
            } else {
                &*body
            };
            return serde_json::from_slice(json).map_err(foreign);
        }
        let Failure { error, code, .. } = serde_json::from_slice(&body).map_err(foreign)?;
        Err(ClientError::Refused { error, code })
    }
}

/// A failure that has no code in the gRPC contracts becomes `Unavailable`.
impl From<ClientError> for Fault {
    fn from(error: ClientError) -> Self {
        if let ClientError::Refused { error, code } = &error
            && let Some(code) = code.in_contracts()
        {
            return Self::new(code, error);
        }
        Self::unavailable(error.to_string())
    }
}

fn parse(url: &str) -> Result<Url> {
    let url = Url::parse(url.trim()).ok();
    url.filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or(ClientError::InvalidUrl)
}

fn configured(builder: ClientBuilder, base: &Url, headers: &HeaderMap) -> ClientBuilder {
    let builder = builder
        .default_headers(headers.clone())
        .redirect(redirect::Policy::none());
    // A proxy would read the token. Plain HTTP must also work on a machine that has no root
    // certificates.
    if base.scheme() == "http" {
        builder.no_proxy().tls_certs_only([])
    } else {
        builder
    }
}

fn unreachable(base: &Url, error: reqwest::Error) -> ClientError {
    let error = error.without_url();
    let root = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| {
        cause.source()
    })
    .last();
    let cause = root.map(ToString::to_string).unwrap_or_default();
    ClientError::Unreachable {
        gateway: base.origin().ascii_serialization(),
        cause,
    }
}

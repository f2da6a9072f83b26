//! A typed client of a gateway.

use std::{sync::Arc, time::Duration};

use prost::Message;
use reqwest::{
    ClientBuilder, Method, RequestBuilder, StatusCode, Url,
    header::{AUTHORIZATION, HeaderMap, HeaderValue},
    redirect,
};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use skillgate_proto::policy::v1::ListDecisionsResponse;
use skillgate_wire::Fault;

use crate::*;

const TIMEOUT: Duration = Duration::from_secs(15);
const PAGE_SIZE: u32 = 1_000;

type Result<T, E = ClientError> = std::result::Result<T, E>;

/// Why a request had no result. No variant holds the token.
#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("a gateway's URL must look like http://HOST:PORT or https://HOST")]
    InvalidUrl,
    #[error("the token holds a character that cannot be sent in a header")]
    InvalidToken,
    #[error("{0}")]
    NoToken(String),
    #[error("cannot reach the gateway at {gateway}: {cause}")]
    Unreachable { gateway: String, cause: String },
    #[error("the gateway refused: {error} ({code})")]
    Refused { error: String, code: ErrorCode },
    #[error("{gateway} answered {status}, but not as a Skillgate gateway does")]
    Foreign { gateway: String, status: StatusCode },
}

/// Gives the token for each request, since one may expire while a client lives.
#[async_trait::async_trait]
pub trait Tokens: Send + Sync {
    /// The error says how to mend it.
    async fn current(&self) -> Result<String, String>;
}

#[async_trait::async_trait]
impl Tokens for String {
    async fn current(&self) -> Result<String, String> {
        Ok(self.clone())
    }
}

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    base: Url,
    tokens: Option<Arc<dyn Tokens>>,
    timeout: Duration,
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
    pub fn new(url: &str, tokens: Option<Arc<dyn Tokens>>) -> Result<Self> {
        let base = parse(url)?;
        let http = configured(reqwest::Client::builder(), &base).build();
        Ok(Self {
            http: http.map_err(|error| unreachable(&base, error))?,
            base,
            tokens,
            timeout: TIMEOUT,
        })
    }

    /// For requests that may wait this long for a person.
    pub fn waiting(&self, time: Duration) -> Self {
        Self {
            timeout: TIMEOUT + time,
            ..self.clone()
        }
    }

    /// The header with the token. Getting it may take a request to the identity provider.
    pub async fn credential(&self) -> Result<HeaderMap> {
        let mut headers = HeaderMap::new();
        if let Some(tokens) = &self.tokens {
            let token = tokens.current().await.map_err(ClientError::NoToken)?;
            let value = HeaderValue::try_from(format!("Bearer {}", token.trim()));
            let mut value = value.map_err(|_| ClientError::InvalidToken)?;
            value.set_sensitive(true);
            headers.insert(AUTHORIZATION, value);
        }
        Ok(headers)
    }

    /// The URL without credentials, a query or a final slash, so that it is safe to save in a file.
    pub fn public_url_of(url: &str) -> Result<String> {
        let url = parse(url)?;
        Ok(url.origin().ascii_serialization() + url.path().trim_end_matches('/'))
    }

    /// Gives another HTTP client, such as a WebSocket's, this one's settings.
    pub fn configure(&self, builder: ClientBuilder) -> ClientBuilder {
        configured(builder, &self.base)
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
        vote(request: &str, vote: &Vote) -> VoteResult = POST ["permission", request], vote;
        approve_refused(id: &str, decision: &str) -> ()
            = POST ["session", id, "refusals", decision, "approve"];
        approved_skills() -> ApprovedSkills = GET ["skill-approvals"];
        withdraw_skill(digest: &str) -> () = DELETE ["skill-approvals", digest];
        blocks() -> Blocks = GET ["blocks"];
        block(kind: &str, name: &str) -> () = PUT ["blocks", kind, name];
        unblock(kind: &str, name: &str) -> () = DELETE ["blocks", kind, name];
        protected_resource() -> ProtectedResource = GET [".well-known", "oauth-protected-resource"];
        hook(agent: &str, event: &Map<String, Value>) -> Value = POST ["hooks", agent], event;
    }

    pub async fn approve_skill(&self, digest: &str, name: Option<&str>) -> Result<()> {
        let request = self.request(Method::PUT, &["skill-approvals", digest])?;
        self.send(request.query(&[("name", name)])).await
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

    /// A page of records, with what it takes to decide them again.
    pub async fn records_to_replay(&self, filter: RecordFilter) -> Result<ListDecisionsResponse> {
        let format = "protobuf".to_owned();
        let request = self.request(Method::GET, &["decisions"])?;
        let (status, body) = self
            .exchange(request.query(&RecordFilter { format, ..filter }))
            .await?;
        ListDecisionsResponse::decode(body.as_slice()).map_err(|_| self.foreign(status))
    }

    pub async fn rules(&self, which: &ReadRules) -> Result<StoredRules> {
        self.send(self.request(Method::GET, &["rules"])?.query(which))
            .await
    }

    pub async fn put_rules(&self, rules: &TenantRules, how: &StoreRules) -> Result<StoredRules> {
        self.send(
            self.request(Method::PUT, &["rules"])?
                .query(how)
                .json(rules),
        )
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
        Ok(self.http.request(method, url).timeout(self.timeout))
    }

    async fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let (status, body) = self.exchange(request).await?;
        let json = if status == StatusCode::NO_CONTENT {
            b"null"
        } else {
            body.as_slice()
        };
        serde_json::from_slice(json).map_err(|_| self.foreign(status))
    }

    /// The status and body of a success.
    async fn exchange(&self, request: RequestBuilder) -> Result<(StatusCode, Vec<u8>)> {
        let failed = |error| unreachable(&self.base, error);
        let request = request.headers(self.credential().await?);
        let response = request.send().await.map_err(failed)?;
        let status = response.status();
        let body = response.bytes().await.map_err(failed)?;
        if status.is_success() {
            return Ok((status, body.into()));
        }
        let failure = serde_json::from_slice(&body).map_err(|_| self.foreign(status));
        let Failure { error, code, .. } = failure?;
        Err(ClientError::Refused { error, code })
    }

    fn foreign(&self, status: StatusCode) -> ClientError {
        let gateway = self.gateway();
        ClientError::Foreign { gateway, status }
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

fn configured(builder: ClientBuilder, base: &Url) -> ClientBuilder {
    let builder = builder
        .connect_timeout(TIMEOUT)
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

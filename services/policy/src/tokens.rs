//! Session tokens. Each names its tenant and session, so that any replica can find its digest.

use sha2::{Digest, Sha256};
use skillgate_proto::{common::v1::Caller, policy::v1::*, stored::StoredSession};
use skillgate_wire::{ErrorCode, Fault, Principal, Result, Role, SESSION_TOKEN_PREFIX};
use uuid::Uuid;

use crate::{Policy, limits, state::Use};

/// Makes a credential, and keeps its digest in `session`.
pub fn issue(tenant: &str, session: &mut StoredSession) -> String {
    let secret = Uuid::new_v4().simple();
    let token = format!(
        "{SESSION_TOKEN_PREFIX}{}.{}.{secret}",
        hex::encode(tenant),
        hex::encode(&session.id)
    );
    if session.token_digests.len() >= limits::TOKENS_PER_SESSION {
        session.token_digests.remove(0);
    }
    session.token_digests.push(Sha256::digest(&token).to_vec());
    token
}

fn tenant_and_session(token: &str) -> Option<(String, String)> {
    let parts = token.strip_prefix(SESSION_TOKEN_PREFIX)?.split('.');
    let mut names = parts.map(|part| String::from_utf8(hex::decode(part).ok()?).ok());
    Some((names.next()??, names.next()??))
}

impl Policy {
    pub(crate) async fn issue_session_token(
        &self,
        request: IssueSessionTokenRequest,
    ) -> Result<IssueSessionTokenResponse> {
        let who = Principal::new(request.caller)?;
        let token = self
            .state
            .update_session(&who, &request.session_id, |session, _, _| {
                Ok(issue(who.tenant(), session))
            });
        Ok(IssueSessionTokenResponse {
            token: token.await?,
        })
    }

    pub(crate) async fn verify_session_token(
        &self,
        request: VerifySessionTokenRequest,
    ) -> Result<VerifySessionTokenResponse> {
        let refused = || {
            Fault::new(
                ErrorCode::Unauthorized,
                "the token is not valid, or its session has ended",
            )
        };
        let (tenant, id) = tenant_and_session(&request.token).ok_or_else(refused)?;
        let session = match self.state.load(&tenant, &id, Use::Passive).await {
            Ok((snapshot, _)) => snapshot.session,
            Err(fault) if fault.is_session_not_found() => return Err(refused()),
            Err(fault) => return Err(fault),
        };
        // Comparing digests keeps the timing from revealing anything about a token.
        if !session
            .stored
            .token_digests
            .contains(&Sha256::digest(&request.token).to_vec())
        {
            return Err(refused());
        }
        let subject = session.stored.subject.clone();
        let only_instance = session.stored.instance.clone();
        Ok(VerifySessionTokenResponse {
            caller: Some(Caller {
                tenant,
                subject,
                role: Role::Agent.into(),
                only_instance,
                ..Caller::default()
            }),
        })
    }
}

//! A login, and its renewal. Many hooks may run at once, and a provider may end a login whose
//! refresh token is used twice, so one process renews while the others wait.

use std::time::{Duration, Instant};

use async_trait::async_trait;
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use oauth2::TokenResponse;
use serde::{Deserialize, Serialize};
use skillgate_api::Tokens;
use skillgate_wire::clock::now_millis;

use super::{
    provider::{Issued, Provider, Refusal, TIMEOUT},
    saved::{Lock, Saved},
};
use crate::failure::Result;

pub static LOGINS: Saved<Login> = Saved::in_file("logins.json");

/// For a token that does not say how long it lasts.
const USUAL_LIFE: Duration = Duration::from_secs(5 * 60);
/// A token is renewed this long before it expires, or for the last quarter of a short life.
const EARLY: Duration = Duration::from_secs(60);
/// While the provider is down and the token still holds, calls do not each wait for it.
const RETRY_MILLIS: u64 = 10_000;
const LOCK_POLL: Duration = Duration::from_millis(15);

/// Times are in milliseconds by this machine's clock, which may differ from the provider's.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Login {
    pub provider: Provider,
    /// The gateway takes the ID token, and not the access token.
    pub uses_id_token: bool,
    pub token: String,
    pub refresh_token: Option<String>,
    pub signed_in_at: u64,
    pub renew_at: u64,
    pub expires_at: u64,
}

impl Login {
    pub fn new(provider: Provider, issued: &Issued, uses_id_token: bool) -> Option<Self> {
        let mut login = Self {
            provider,
            uses_id_token,
            token: String::new(),
            refresh_token: None,
            signed_in_at: now_millis(),
            renew_at: 0,
            expires_at: 0,
        };
        login.take(issued).map(|()| login)
    }

    /// `None` if the kind of token that the gateway takes is missing.
    fn take(&mut self, issued: &Issued) -> Option<()> {
        if let Some(rotated) = issued.refresh_token() {
            self.refresh_token = Some(rotated.secret().clone());
        }
        self.token.clone_from(match self.uses_id_token {
            true => issued.extra_fields().id_token.as_ref()?,
            false => issued.access_token().secret(),
        });
        // Some providers set `iat` minutes in the past, so the shorter of the two counts.
        let lives = life_of(&self.token).into_iter().chain(issued.expires_in());
        let life = lives.min().unwrap_or(USUAL_LIFE);
        let after =
            |time: Duration| now_millis().saturating_add(skillgate_wire::clock::millis(time));
        (self.renew_at, self.expires_at) = (after(life - EARLY.min(life / 4)), after(life));
        Some(())
    }
}

/// The gateway of the latest login.
pub fn gateway() -> Option<String> {
    let all = LOGINS.all().ok()?.into_iter();
    all.max_by_key(|(_, login)| login.signed_in_at)
        .map(|(url, _)| url)
}

/// It is read and not verified, since it only says when to renew.
fn life_of(jwt: &str) -> Option<Duration> {
    #[derive(Deserialize)]
    struct Times {
        iat: u64,
        exp: u64,
    }
    let claims = BASE64_URL_SAFE_NO_PAD.decode(jwt.split('.').nth(1)?).ok()?;
    let Times { iat, exp } = serde_json::from_slice(&claims).ok()?;
    exp.checked_sub(iat).map(Duration::from_secs)
}

/// The token of the login to this gateway.
pub struct Renewing(pub String);

#[async_trait]
impl Tokens for Renewing {
    async fn current(&self) -> Result<String, String> {
        self.token().await.map_err(|failure| failure.to_string())
    }
}

impl Renewing {
    async fn token(&self) -> Result<String> {
        let began = Instant::now();
        let mut lock = None;
        loop {
            let login = LOGINS
                .get(&self.0)?
                .ok_or_else(|| self.ended("you have signed out"))?;
            if now_millis() < login.renew_at {
                return Ok(login.token);
            }
            // With the lock, it is read once more, since the last holder may have renewed it.
            if let Some(lock) = &lock {
                return self.renew(lock, login).await;
            }
            lock = Lock::take()?;
            match lock {
                Some(_) => {}
                None if now_millis() < login.expires_at => return Ok(login.token),
                None if began.elapsed() > TIMEOUT + Duration::from_secs(1) => {
                    return Err(
                        "your login has expired, and the identity provider is slow to renew it"
                            .into(),
                    );
                }
                None => tokio::time::sleep(LOCK_POLL).await,
            }
        }
    }

    async fn renew(&self, lock: &Lock, mut login: Login) -> Result<String> {
        let no_way = || Refusal::Ended("the identity provider gave no refresh token".to_owned());
        let issued = match &login.refresh_token {
            Some(token) => login.provider.refresh(token).await,
            None => Err(no_way()),
        };
        let no_id_token = || Refusal::Ended("the identity provider renews no ID token".to_owned());
        let renewed = issued.and_then(|issued| login.take(&issued).ok_or_else(no_id_token));
        if renewed.is_err() {
            login.renew_at = login.expires_at.min(now_millis() + RETRY_MILLIS);
        }
        LOGINS.set(lock, &self.0, Some(login.clone()))?;
        match renewed {
            Err(Refusal::Ended(why)) if now_millis() >= login.expires_at => {
                Err(self.ended(&why).into())
            }
            Err(Refusal::Failed(why)) if now_millis() >= login.expires_at => {
                Err(format!("your login has expired, and cannot be renewed now: {why}").into())
            }
            _ => Ok(login.token),
        }
    }

    fn ended(&self, why: &str) -> String {
        format!(
            "your login has ended ({why}); run `skillgate login {}`",
            self.0
        )
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_backdated_token_is_renewed_before_it_expires() {
        let claims = BASE64_URL_SAFE_NO_PAD.encode(r#"{"iat":0,"exp":3900}"#);
        let issued = json!({ "access_token": format!("a.{claims}.c"), "token_type": "bearer", "expires_in": 3600 });
        let provider = Provider {
            client_id: String::new(),
            token_endpoint: String::new(),
            revocation_endpoint: None,
            parameters: Default::default(),
        };
        let login = Login::new(provider, &serde_json::from_value(issued).unwrap(), false).unwrap();
        assert!(login.renew_at <= now_millis() + 3_540_000);
    }
}

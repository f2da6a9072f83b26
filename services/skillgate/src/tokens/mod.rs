//! Where a command gets its token for a gateway.

mod given;
pub mod login;
pub mod provider;
mod saved;

use std::sync::Arc;

use skillgate_api::Tokens;

pub use self::{given::TokenArgs, saved::Lock};
use self::{
    login::{LOGINS, Renewing},
    saved::Saved,
};
use crate::failure::Result;

/// The tokens that `init` has saved.
pub static FIXED: Saved<String> = Saved::in_file("tokens.json");

pub fn saved(gateway: &str) -> Result<Option<Arc<dyn Tokens>>> {
    if LOGINS.get(gateway)?.is_some() {
        return Ok(Some(Arc::new(Renewing(gateway.to_owned()))));
    }
    Ok(FIXED.get(gateway)?.map(|token| Arc::new(token) as _))
}

/// It takes the place of a login to that gateway.
pub fn save(gateway: &str, token: &str) -> Result<()> {
    let lock = Lock::wait()?;
    FIXED.set(&lock, gateway, Some(token.trim().to_owned()))?;
    LOGINS.set(&lock, gateway, None).map(drop)
}

//! The Lua that the services' scripts share. A script declares every key that it touches.

use std::{sync::LazyLock, time::Duration};

use redis::{Script, ScriptInvocation};
use skillgate_wire::clock::millis;

use crate::{Keys, Redis, Result};

const INPUTS: &str = include_str!("lua/inputs.lua");

/// Joins `files` into a script that may call the functions of `inputs.lua`.
pub fn script(files: &[&str]) -> Script {
    Script::new(&[INPUTS, &files.concat()].concat())
}

/// A script that may also call the functions of `usage.lua`.
pub struct CountingScript(Script);

impl CountingScript {
    pub fn new(files: &[&str]) -> Self {
        Self(script(&[include_str!("lua/usage.lua"), &files.concat()]))
    }

    /// Begins a call, with the keys and arguments that `usage.lua` takes.
    pub fn on(&self, redis: &Redis, tenant: &str) -> ScriptInvocation<'_> {
        let quota = redis.quotas().of(tenant);
        let mut call = self.0.key(&Keys::of(tenant).usage());
        call.arg((quota.state(), quota.events(), quota.mib()));
        call
    }
}

impl Redis {
    /// Gives `keys` a new time to live, if the first exists. Returns whether it does.
    pub async fn renew(&self, tenant: &str, keys: &[String], ttl: Duration) -> Result<bool> {
        static RENEW: LazyLock<CountingScript> =
            LazyLock::new(|| CountingScript::new(&[include_str!("lua/renew.lua")]));
        let mut call = RENEW.on(self, tenant);
        self.run(call.key(keys).arg(millis(ttl).max(1))).await
    }
}

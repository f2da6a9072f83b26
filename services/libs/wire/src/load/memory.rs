//! Counts the memory that large requests and replies hold. Small ones never come here.

use std::{
    collections::BTreeMap,
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use super::{lock, process_is_busy, tenant_is_busy};
use crate::{Fault, Result};

pub struct Budget {
    of_tenant: usize,
    of_process: usize,
    by_tenant: Mutex<BTreeMap<String, usize>>,
    /// Changed only under the lock, and read without it.
    total: AtomicUsize,
}

/// Bytes that count against a [`Budget`] until this is dropped.
pub struct Held {
    budget: &'static Budget,
    tenant: String,
    bytes: usize,
}

impl Budget {
    pub const fn new(of_tenant: usize, of_process: usize) -> Self {
        Self {
            of_tenant,
            of_process,
            by_tenant: Mutex::new(BTreeMap::new()),
            total: AtomicUsize::new(0),
        }
    }

    pub fn hold(&'static self, tenant: &str, bytes: usize) -> Result<Held> {
        let mut held = self.nothing_yet(tenant);
        held.resize(bytes).map(|()| held)
    }

    pub fn nothing_yet(&'static self, tenant: &str) -> Held {
        Held {
            budget: self,
            tenant: tenant.to_owned(),
            bytes: 0,
        }
    }

    /// Refuses a tenant that [`Held::insist`] has taken a quarter past its share, or that holds much
    /// of a process which is as far past its own. Every request asks, so usually this reads one number.
    pub fn check_overdraft(&self, tenant: &str) -> Result<()> {
        let is_far_past = |used: usize, limit: usize| used > limit + limit / 4;
        let total = self.total.load(Relaxed);
        if !is_far_past(total, self.of_tenant) {
            return Ok(());
        }
        match lock(&self.by_tenant)
            .get(tenant)
            .copied()
            .unwrap_or_default()
        {
            own if is_far_past(own, self.of_tenant) => Err(self.share_is_used()),
            own if own > self.of_tenant / 16 && is_far_past(total, self.of_process) => {
                Err(process_is_busy())
            }
            _ => Ok(()),
        }
    }

    fn share_is_used(&self) -> Fault {
        let cause = format!(
            "the tenant's large requests and unread replies take its {} MiB of memory",
            self.of_tenant >> 20
        );
        tenant_is_busy("bytes_in_flight", self.of_tenant, &cause)
    }
}

impl Held {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Shrinking always works. A failure changes nothing.
    pub fn resize(&mut self, bytes: usize) -> Result<()> {
        self.set(bytes, bytes > self.bytes)
    }

    /// For memory that is taken already and cannot be given up, such as the reply to a change.
    pub fn insist(&mut self, bytes: usize) {
        self.set(bytes, false).ok();
    }

    fn set(&mut self, bytes: usize, must_fit: bool) -> Result<()> {
        if bytes == self.bytes {
            return Ok(());
        }
        let budget = self.budget;
        let mut by_tenant = lock(&budget.by_tenant);
        let own = by_tenant.get(&self.tenant).copied().unwrap_or_default() - self.bytes + bytes;
        let total = budget.total.load(Relaxed) - self.bytes + bytes;
        if must_fit && own > budget.of_tenant {
            return Err(budget.share_is_used());
        }
        if must_fit && total > budget.of_process {
            return Err(process_is_busy());
        }
        match own {
            0 => by_tenant.remove(&self.tenant),
            _ => by_tenant.insert(self.tenant.clone(), own),
        };
        budget.total.store(total, Relaxed);
        self.bytes = bytes;
        Ok(())
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.insist(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorCode;

    #[test]
    fn a_tenant_meets_its_share_before_the_process_is_full() {
        static BUDGET: Budget = Budget::new(100, 150);
        let refusal = |tenant, bytes| BUDGET.hold(tenant, bytes).err().map(|fault| fault.code);
        let mut first = BUDGET.hold("a", 100).unwrap();
        assert_eq!(refusal("a", 1), Some(ErrorCode::TenantLimitExceeded));
        assert_eq!(refusal("b", 51), Some(ErrorCode::Unavailable));
        assert_eq!(refusal("b", 50), None);

        assert!(BUDGET.check_overdraft("a").is_ok());
        first.insist(126);
        assert!(BUDGET.check_overdraft("a").is_err() && BUDGET.check_overdraft("b").is_ok());
        drop(first);
        assert_eq!(refusal("a", 100), None);
        assert!(lock(&BUDGET.by_tenant).is_empty());
    }
}

//! Limits on what each tenant uses of this replica. A request over a limit is refused at once,
//! never queued.
//!
//! Every check passes through here, so there are only atomic counters, and the limits are read
//! afresh each time.

pub mod large;

use std::{
    collections::HashMap,
    ops::Deref,
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    time::Instant,
};

use arc_swap::ArcSwap;
use skillgate_config::{Limits, LiveConfig};
use skillgate_wire::{Fault, Result, Role, load::Budget};

const GATEWAY_IN_FLIGHT: usize = 8_192;
const IN_FLIGHT: usize = 2_048;
const STREAMS: usize = 16_384;

const NANOS_PER_SECOND: u64 = 1_000_000_000;

pub struct Quotas {
    config: LiveConfig,
    started: Instant,
    work_in_flight: AtomicUsize,
    control_in_flight: AtomicUsize,
    by_tenant: ArcSwap<HashMap<String, Arc<Usage>>>,
}

#[derive(Default)]
struct Usage {
    work: Requests,
    control: Requests,
    streams: Arc<AtomicUsize>,
    connections: Arc<AtomicUsize>,
    processes: Arc<AtomicUsize>,
}

#[derive(Default)]
struct Requests {
    in_flight: Arc<AtomicUsize>,
    /// The theoretical arrival time of [`within_rate`], in nanoseconds since the start.
    due: AtomicU64,
}

/// Each lane is counted separately, so that a runaway agent cannot keep a person from stopping it.
#[derive(Clone, Copy)]
pub enum Lane {
    Work,
    /// A person's votes, cancels, revokes, closes, and changes of mode or of the stored rules.
    Control,
}

impl Lane {
    /// A runaway agent must not fill the lane that a person needs to stop it.
    pub fn for_role(self, role: Role) -> Self {
        if role >= Role::User { self } else { Self::Work }
    }

    pub fn memory(self) -> &'static Budget {
        match self {
            Self::Work => &large::MEMORY,
            Self::Control => &large::CONTROL_MEMORY,
        }
    }
}

/// Counts against a limit until it is dropped.
pub struct QuotaPermit<C: Deref<Target = AtomicUsize> = Arc<AtomicUsize>>(C);

impl<C: Deref<Target = AtomicUsize>> QuotaPermit<C> {
    pub fn take(count: C, limit: usize) -> Option<Self> {
        count
            .fetch_update(Relaxed, Relaxed, |used| (used < limit).then_some(used + 1))
            .ok()?;
        Some(Self(count))
    }
}

impl<C: Deref<Target = AtomicUsize>> Drop for QuotaPermit<C> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

impl Quotas {
    pub fn new(config: LiveConfig) -> Self {
        Self {
            config,
            started: Instant::now(),
            work_in_flight: AtomicUsize::new(0),
            control_in_flight: AtomicUsize::new(0),
            by_tenant: ArcSwap::default(),
        }
    }

    /// Comes before authentication, which may itself wait for another service.
    pub fn enter(&self, lane: Lane) -> Result<QuotaPermit<&AtomicUsize>> {
        let limit = self
            .config
            .get()
            .limits
            .gateway_in_flight
            .unwrap_or(GATEWAY_IN_FLIGHT);
        let in_flight = match lane {
            Lane::Work => &self.work_in_flight,
            Lane::Control => &self.control_in_flight,
        };
        QuotaPermit::take(in_flight, limit)
            .ok_or_else(|| Fault::unavailable("the gateway is overloaded; try again"))
    }

    pub fn request(&self, tenant: &str, lane: Lane) -> Result<QuotaPermit> {
        self.with_usage(tenant, |usage, limits| {
            let requests = match lane {
                Lane::Work => large::MEMORY
                    .check_overdraft(tenant)
                    .map(|()| &usage.work)?,
                Lane::Control => &usage.control,
            };
            if let Some(rate) = limits.requests_per_second
                && !within_rate(
                    &requests.due,
                    self.now(),
                    rate,
                    limits.burst.unwrap_or(rate),
                )
            {
                return Err(Fault::tenant_limit("requests_per_second", rate));
            }
            permit(
                &requests.in_flight,
                "in_flight",
                limits.in_flight.unwrap_or(IN_FLIGHT),
            )
        })
    }

    /// Counts the calls of an admitted batch after its first. They may pass the burst, or a large
    /// batch could never be sent. The tenant's next request then waits until they are paid for.
    pub fn batch(&self, tenant: &str, calls: usize) {
        self.with_usage(tenant, |usage, limits| {
            if let Some(rate) = limits.requests_per_second {
                let cost = interval(rate).saturating_mul(calls.saturating_sub(1) as u64);
                let now = self.now();
                let later = |due: u64| Some(due.max(now).saturating_add(cost));
                usage.work.due.fetch_update(Relaxed, Relaxed, later).ok();
            }
        });
    }

    fn now(&self) -> u64 {
        u64::try_from(self.started.elapsed().as_nanos()).unwrap_or(u64::MAX)
    }

    pub fn stream(&self, tenant: &str) -> Result<QuotaPermit> {
        self.with_usage(tenant, |usage, limits| {
            permit(&usage.streams, "streams", limits.streams.unwrap_or(STREAMS))
        })
    }

    /// A tenant may keep as many connections as it can use at once, within half of the descriptors.
    pub fn connection(&self, tenant: &str) -> Option<QuotaPermit> {
        self.with_usage(tenant, |usage, limits| {
            let streams = limits.streams.unwrap_or(STREAMS);
            let usable = streams.saturating_add(limits.in_flight.unwrap_or(IN_FLIGHT));
            let limit = usable.min(skillgate_runner::descriptor_limit() / 2);
            QuotaPermit::take(Arc::clone(&usage.connections), limit)
        })
    }

    /// Unlimited by default, since each kind of process has a limit of its own.
    pub fn process(&self, tenant: &str) -> Result<QuotaPermit> {
        self.with_usage(tenant, |usage, limits| {
            permit(
                &usage.processes,
                "processes",
                limits.processes.unwrap_or(usize::MAX),
            )
        })
    }

    fn with_usage<T>(&self, tenant: &str, work: impl FnOnce(&Usage, Limits) -> T) -> T {
        let limits = self.config.get().limits_of(tenant);
        loop {
            if let Some(usage) = self.by_tenant.load().get(tenant) {
                return work(usage, limits);
            }
            self.by_tenant.rcu(|known| {
                let mut known = HashMap::clone(known);
                known.entry(tenant.to_owned()).or_default();
                known
            });
        }
    }
}

fn permit(count: &Arc<AtomicUsize>, key: &str, limit: usize) -> Result<QuotaPermit> {
    QuotaPermit::take(Arc::clone(count), limit).ok_or_else(|| Fault::tenant_limit(key, limit))
}

fn interval(rate: usize) -> u64 {
    NANOS_PER_SECOND / rate.max(1) as u64
}

/// The generic cell rate algorithm: a token bucket in one number. A refused request costs nothing.
fn within_rate(due: &AtomicU64, now: u64, rate: usize, burst: usize) -> bool {
    let interval = interval(rate);
    let latest = now.saturating_add(interval.saturating_mul(burst as u64));
    let later = |due: u64| Some(due.max(now).saturating_add(interval)).filter(|due| *due <= latest);
    due.fetch_update(Relaxed, Relaxed, later).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_followed_by_the_rate_and_never_saved_up_twice() {
        let due = AtomicU64::new(0);
        let passed_at = |millis: u64| {
            (0..100)
                .filter(|_| within_rate(&due, millis * 1_000_000, 10, 5))
                .count()
        };
        assert_eq!([0, 99, 100, 300, 60_000].map(passed_at), [5, 0, 1, 2, 5]);
    }
}

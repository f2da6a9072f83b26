//! The settings that a process takes once, when it starts.

use skillgate_config::Config;

/// Resets those settings in `next` to their `running` values, and returns the keys that differed.
pub fn keep(running: &Config, next: &mut Config) -> Vec<&'static str> {
    let mut waiting = Vec::new();
    macro_rules! pin {
        ($($first:ident $(.$rest:ident)*),+ $(,)?) => {$(
            if next.$first$(.$rest)* != running.$first$(.$rest)* {
                next.$first$(.$rest)*.clone_from(&running.$first$(.$rest)*);
                waiting.push(concat!(stringify!($first) $(, ".", stringify!($rest))*));
            }
        )+};
    }
    pin!(
        hostname,
        port,
        tls,
        workspace,
        allow_origin,
        data,
        redis,
        redis_password,
        redis_ca,
        redis_replicas,
        metrics_port,
        log_format,
        policy_cache_mib,
        policy_url,
        skills_url,
        service_token,
        service_tls,
        peer_port,
        peer_url,
        session_ttl,
        decision_log,
        events.max_entries,
        events.max_bytes,
        hosting.max_agents,
        hosting.drain_timeout,
        hosting.lease,
        hosting.volumes,
        hosting.pod_template,
    );
    next.registry = running.registry.clone();
    // Only an explicit `sandbox: off` turns the sandbox off. A removed tenant's files are still on
    // disk, and the configuration may merely have been truncated.
    if running.is_sandboxed() && !next.is_sandboxed() && next.sandbox.enabled.is_none() {
        next.sandbox.enabled = Some(true);
        waiting.push("sandbox");
    }
    waiting
}

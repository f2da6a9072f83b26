//! The session shell: a command that a person typed, run in a hosted session's folder.

mod running;

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use serde_json::json;
use skillgate_api::{
    ShellResult,
    events::{EventData, ShellStart},
};
use skillgate_core::{Settlement, is_hosted};
use skillgate_engine::mask::Line;
use skillgate_proto::{
    gateway::v1::ShellRequest,
    policy::v1::{Decision, Session, Typed},
};
use skillgate_wire::{ErrorCode, Fault, Role, convert::new_call};
use tracing::Instrument;

use self::running::Running;
use super::Context;
use crate::{
    auth::Authenticated,
    error::{Error, Result},
    live::{
        Address,
        clients::BoundClient,
        leases::{held::LeaseGuard, route::Routed},
    },
};

/// Below the 128 KiB that Linux allows one argument.
const MAX_COMMAND_BYTES: usize = 100 << 10;

/// Proof that this gateway offers the shell. Only [`Shell::gate`] makes one.
#[derive(Clone, Copy)]
pub struct ShellEnabled(());

/// How many commands each session instance is running here.
type Counts = Arc<Mutex<HashMap<String, usize>>>;

/// Counts one running command until dropped.
struct CommandPermit {
    counts: Counts,
    instance: String,
}

impl Drop for CommandPermit {
    fn drop(&mut self) {
        let mut running = self.counts.lock();
        if let Some(count) = running.remove(&self.instance).filter(|count| *count > 1) {
            running.insert(self.instance.clone(), count - 1);
        }
    }
}

pub struct Shell {
    context: Context,
    counts: Counts,
}

impl Shell {
    pub fn new(context: Context) -> Self {
        Self {
            context,
            counts: Counts::default(),
        }
    }

    /// Decides for every door whether the shell is advertised and whether it runs.
    pub fn gate(&self) -> Result<ShellEnabled> {
        if !self.context.auth.credentials.are_configured() {
            return Err(Error::TokenRequired);
        }
        if !self.context.core.config().enable_session_shell {
            return Err(Error::ShellDisabled);
        }
        Ok(ShellEnabled(()))
    }

    /// Runs it on the gateway that holds the session. Dropping the future ends the command's whole
    /// process group.
    pub async fn run(
        &self,
        enabled: ShellEnabled,
        who: &Authenticated,
        session: &Session,
        client: &BoundClient,
        command: &str,
    ) -> Result<ShellResult> {
        authorize(who, command)?;
        if !is_hosted(session) {
            return Err(Error::NotHosted);
        }
        let request = |target| ShellRequest {
            target: Some(target),
            client_id: client.id().into(),
            command: command.into(),
        };
        let leases = &self.context.live.leases;
        match leases.route(who, session, request).await? {
            Routed::Here(guard) => {
                self.run_here(enabled, guard, who, session, client, command)
                    .await
            }
            Routed::There(answer) => Ok(ShellResult {
                exit_code: answer.exit_code,
                output: answer.output,
                aborted: answer.abort_reason.is_some(),
                abort_reason: answer.abort_reason,
            }),
        }
    }

    pub async fn run_here(
        &self,
        _: ShellEnabled,
        guard: LeaseGuard,
        who: &Authenticated,
        session: &Session,
        client: &BoundClient,
        command: &str,
    ) -> Result<ShellResult> {
        authorize(who, command)?;
        let Context {
            core, live, quotas, ..
        } = &self.context;
        let tenant = who.tenant();
        live.leases.require_open()?;
        let workspace = session
            .workspace
            .as_ref()
            .filter(|workspace| workspace.hosted)
            .ok_or(Error::NotHosted)?;
        core.runner.confirm(tenant, workspace).await?;
        let permits = (self.reserve(session)?, quotas.process(tenant)?);
        let call = new_call("Bash", &json!({ "command": command }));
        let mut verdict = core
            .settle(who, session, call.clone(), Settlement::Typed(Typed {}))
            .await?;
        // Typing a command approves it, unless a policy wants somebody else to.
        if verdict.decision() == Decision::Ask {
            let (asking, never) = (Default::default(), Default::default());
            verdict = live
                .approvals
                .ask(who, session, call, verdict, asking, &never)
                .await?;
        }
        if verdict.decision() != Decision::Allow {
            return Err(Fault::new(ErrorCode::DeniedByPolicy, verdict.reason).into());
        }

        let running = Running {
            context: self.context.clone(),
            tenant: tenant.to_owned(),
            session: Address::of(session),
            client: client.clone(),
            stop: live.lifetimes.ended(tenant, session),
        };
        let start = ShellStart {
            session_id: session.id.clone(),
            command: Line::new(command, &core.config().programs.table)
                .masked()
                .to_owned(),
            cwd: workspace.cwd.clone(),
        };
        live.events
            .publish(
                tenant,
                &running.session,
                running.event(EventData::UserShellCommand(start)),
            )
            .await?;
        let started = running.start(workspace, command).await;
        let _stop = running.stop.clone().drop_guard();
        let events_open = live.lifetimes.hold_events_open(tenant, session);
        // A task of its own, so that the session's clients learn the end of a command whose caller
        // has left.
        let finishing = async move {
            let _held = (permits, events_open);
            running.finish(&guard, started).await
        };
        let finished = tokio::spawn(finishing.in_current_span())
            .await
            .map_err(Fault::internal)?;
        // The runner words its errors for tenants.
        let failed = |error| {
            Fault::new(
                ErrorCode::Unspecified,
                format!("cannot run the shell: {error}"),
            )
        };
        Ok(finished.map_err(failed)?)
    }

    fn reserve(&self, session: &Session) -> Result<CommandPermit> {
        let limits = &self.context.core.config().shell;
        let mut running = self.counts.lock();
        if running
            .get(&session.instance)
            .is_some_and(|count| *count >= limits.max_per_session)
        {
            return Err(Error::ShellBusy {
                scope: "session",
                limit: limits.max_per_session,
            });
        }
        if running.values().sum::<usize>() >= limits.max_concurrent {
            return Err(Error::ShellBusy {
                scope: "gateway",
                limit: limits.max_concurrent,
            });
        }
        *running.entry(session.instance.clone()).or_default() += 1;
        Ok(CommandPermit {
            counts: self.counts.clone(),
            instance: session.instance.clone(),
        })
    }
}

fn authorize(who: &Authenticated, command: &str) -> Result<(), Fault> {
    who.require(Role::User, "the session shell")?;
    validate(command)
}

pub fn validate(command: &str) -> Result<(), Fault> {
    if command.trim().is_empty() {
        return Err(Fault::invalid("`command` is missing or blank"));
    }
    if command.contains('\0') {
        return Err(Fault::invalid(
            "`command` holds a NUL character, which no shell can be given",
        ));
    }
    Fault::check_limit("bytes of `command`", command.len(), MAX_COMMAND_BYTES)
}

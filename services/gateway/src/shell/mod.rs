//! The session shell: a command that a person typed, run in a hosted session's folder.

mod running;

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::json;
use skillgate_proto::{
    gateway::v1::{ShellRequest, ShellResponse, Target},
    policy::v1::{Call, Decision, Session, Typed, settle_request::Occasion},
};
use skillgate_wire::{ErrorCode, Fault, Peer, Role};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use self::running::Running;
use crate::{
    Gateway,
    auth::Authenticated,
    clients::BoundClient,
    disk::SessionDisk,
    error::Error,
    events::Event,
    hub::{self, Address},
    leases::{Hold, Routed},
};

/// Below the 128 KiB that Linux allows one argument.
const MAX_COMMAND_BYTES: usize = 100 << 10;

/// Proof that this gateway offers the shell. Only [`Gateway::shell_gate`] makes one.
#[derive(Clone, Copy)]
pub struct ShellEnabled(());

#[derive(Debug, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ShellResult {
    /// Null if it was stopped, or a signal ended it.
    pub exit_code: Option<i32>,
    pub output: String,
    /// The gateway stopped it.
    pub aborted: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub abort_reason: Option<&'static str>,
}

impl From<ShellResult> for ShellResponse {
    fn from(ShellResult { exit_code, output, abort_reason, .. }: ShellResult) -> Self {
        Self { refusal: None, exit_code, output, abort_reason: abort_reason.map(str::to_owned) }
    }
}

impl From<ShellResponse> for ShellResult {
    fn from(ShellResponse { exit_code, output, abort_reason, .. }: ShellResponse) -> Self {
        let known = |reason| ["timeout", "output_limit"].into_iter().find(|known| *known == reason);
        let abort_reason = abort_reason.as_deref().map(|reason| known(reason).unwrap_or("cancelled"));
        Self { exit_code, output, aborted: abort_reason.is_some(), abort_reason }
    }
}

/// How many commands each session instance is running here.
#[derive(Clone, Default)]
pub struct Shells(Arc<Mutex<HashMap<String, usize>>>);

/// One command's place among those that may run at once.
struct Slot {
    shells: Shells,
    instance: String,
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut running = self.shells.0.lock();
        if let Some(count) = running.remove(&self.instance).filter(|count| *count > 1) {
            running.insert(self.instance.clone(), count - 1);
        }
    }
}

impl Gateway {
    /// Decides for every door whether the shell is advertised and whether it runs.
    pub(crate) fn shell_gate(&self) -> Result<ShellEnabled, Error> {
        match (self.has_credentials(), self.config().enable_session_shell) {
            (false, _) => Err(Error::TokenRequired),
            (true, false) => Err(Error::ShellDisabled),
            (true, true) => Ok(ShellEnabled(())),
        }
    }

    /// Runs it on the gateway that holds the session. Dropping the future ends the command's whole process group.
    pub(crate) async fn run_shell(
        self: &Arc<Self>,
        enabled: ShellEnabled,
        who: &Authenticated,
        session: &Session,
        client: &BoundClient,
        command: &str,
    ) -> Result<ShellResult, Error> {
        permit(who, command)?;
        if !hub::is_hosted(session) {
            return Err(Error::NotHosted);
        }
        let send = |peer: Arc<Peer>, target: Target| {
            let request = ShellRequest { target: Some(target), client_id: client.id().into(), command: command.into() };
            async move { peer.call(request, |mut host, request| async move { host.shell(request).await }).await }
        };
        match self.route(who, session, send).await? {
            Routed::Here(hold) => self.run_shell_here(enabled, hold, who, session, client, command).await,
            Routed::There(result) => Ok(result.into()),
        }
    }

    pub(crate) async fn run_shell_here(
        &self,
        _: ShellEnabled,
        hold: Hold,
        who: &Authenticated,
        session: &Session,
        client: &BoundClient,
        command: &str,
    ) -> Result<ShellResult, Error> {
        permit(who, command)?;
        self.leases.require_open()?;
        let workspace = session.workspace.as_ref().filter(|workspace| workspace.hosted).ok_or(Error::NotHosted)?;
        self.workspaces.confirm(who.tenant(), workspace)?;
        let slot = self.shell_slot(session)?;
        let owner = crate::runner::Owner::new(&self.quotas, who.tenant(), workspace.root.as_ref(), Arc::default())?;

        let input_json = json!({ "command": command }).to_string();
        let call = Call { tool: "Bash".to_owned(), input_json, ..Call::default() };
        let [call] = SessionDisk::of(session, &self.config()).described([call]).await?;
        let verdict = self.hub.settle(who, session, call, Occasion::Typed(Typed {})).await?;
        if verdict.decision() != Decision::Allow {
            return Err(Fault::new(ErrorCode::DeniedByPolicy, verdict.reason).into());
        }

        let (tenant, originator) = (who.tenant(), Some(client.id().to_owned()));
        let data = json!({ "sessionId": session.id, "command": command, "cwd": workspace.cwd });
        let event = Event { originator: originator.clone(), ..Event::new("user_shell_command", data) };
        self.publish(tenant, session, event).await?;
        let data = json!({ "sessionId": session.id, "exitCode": null, "signal": null, "aborted": true });
        let if_lost = Event { originator: originator.clone(), ..Event::new("user_shell_result", data) };
        let running = Running {
            hub: Arc::clone(&self.hub),
            tenant: tenant.to_owned(),
            session: Address::of(session),
            originator,
            stop: self.session_ended(tenant, session),
        };
        let started = running::start(&self.runner, &owner, &self.config().shell.env, &workspace.cwd, command);
        // A task of its own, so that the session's clients learn the end of a command whose caller has left.
        let (_stop, held) = (running.stop.clone().drop_guard(), (slot, self.hold_events_open(tenant, session)));
        let finishing = async move {
            let _held = held;
            under_lease(&hold, &if_lost, running.stop.clone(), running.finish(started)).await
        };
        let finished = tokio::spawn(finishing.in_current_span()).await.map_err(std::io::Error::from).flatten();
        Ok(finished.map_err(|error| Fault::new(ErrorCode::Unspecified, format!("cannot run the shell: {error}")))?)
    }

    fn shell_slot(&self, session: &Session) -> Result<Slot, Error> {
        let (limits, mut running) = (&self.config().shell, self.shells.0.lock());
        if running.get(&session.instance).is_some_and(|count| *count >= limits.max_per_session) {
            return Err(Error::ShellBusy { scope: "session", limit: limits.max_per_session });
        }
        if running.values().sum::<usize>() >= limits.max_concurrent {
            return Err(Error::ShellBusy { scope: "gateway", limit: limits.max_concurrent });
        }
        *running.entry(session.instance.clone()).or_default() += 1;
        Ok(Slot { shells: self.shells.clone(), instance: session.instance.clone() })
    }
}

/// Cancels `stop` if the lease is lost. `finishing` publishes the command's end itself.
async fn under_lease<T>(
    hold: &Hold,
    if_lost: &Event,
    stop: CancellationToken,
    finishing: impl Future<Output = T>,
) -> T {
    let work = hold.begin_command(if_lost).await;
    let stopping = async {
        hold.lost().cancelled().await;
        stop.cancel();
        std::future::pending().await
    };
    let result = tokio::select! {
        result = finishing => result,
        never = stopping => never,
    };
    if let Ok(work) = work {
        // The caller has its result whether or not the store can be told.
        tokio::spawn(work.end(None));
    }
    result
}

fn permit(who: &Authenticated, command: &str) -> Result<(), Fault> {
    who.require(Role::User, "the session shell")?;
    validate(command)
}

pub fn validate(command: &str) -> Result<(), Fault> {
    if command.trim().is_empty() {
        return Err(Fault::invalid("`command` is missing or blank"));
    }
    if command.contains('\0') {
        return Err(Fault::invalid("`command` holds a NUL character, which no shell can be given"));
    }
    Fault::check_limit("bytes of `command`", command.len(), MAX_COMMAND_BYTES)
}

//! Opens, reads, changes and closes sessions.

use skillgate_engine::{Mode, remote};
use skillgate_proto::{policy::v1::*, stored::StoredSession};
use skillgate_store::Keys;
use skillgate_wire::{
    ErrorCode, Fault, MAX_SESSIONS_PER_TENANT, Principal, Result, Role, clock, convert,
};
use uuid::Uuid;

use crate::{
    Policy, audit, keyed, limits, rules,
    state::{Use, stored},
    store::{Creation, Identity, NewSession},
    tools,
};

const MAX_ID_BYTES: usize = 128;

impl Policy {
    pub(crate) async fn create_session(
        &self,
        request: CreateSessionRequest,
    ) -> Result<CreateSessionResponse> {
        let who = Principal::new(request.caller.clone())?;
        let workspace = valid_workspace(request.workspace.clone())?;
        self.state.catch_up_on_versions().await?;
        let mode = self
            .opening_mode(&who, convert::mode_from_proto(request.mode()))
            .await?;
        self.authorize_widening(&who, &request, &workspace)?;
        self.check_rule_quota(&who, &request.rules)?;
        let warnings = match &request.rules {
            Some(own) => rules::validate(own).await?,
            None => Vec::new(),
        };
        let mut session = StoredSession {
            id: if request.key.is_empty() {
                valid_id(request.session_id)?
            } else {
                keyed::id_of(&who, &request.key)
            },
            subject: who.subject().to_owned(),
            role: who.role().into(),
            groups: who.groups().to_vec(),
            workspace: Some(workspace),
            agent: self.known_agent(limits::permitted_agent(
                &self.config(),
                who.tenant(),
                request.agent,
            )?)?,
            mode: convert::mode_to_proto(mode).into(),
            allow_reads: request.allow_reads,
            rules: request.rules,
            tools: Some(tools::valid(request.tools)?),
            ..fresh_session()
        };
        self.read_report(&who, request.report)
            .await?
            .apply(&mut session);

        let attachment = (!request.attach_key.is_empty())
            .then(|| keyed::owner_digest(&who, &request.attach_key));
        let found = match request.only_attach {
            true => self.attached(&who, &session, attachment.as_deref()).await?,
            false => self.insert(&who, &session, attachment.as_deref()).await?,
        };
        let (snapshot, _) = self
            .state
            .admitted(&who, found.as_ref().unwrap_or(&session.id))
            .await?;
        Ok(CreateSessionResponse {
            session: Some(snapshot.describe()),
            attached: found.is_some(),
            warnings,
        })
    }

    /// Stores a new session, or returns the id of the one that has the same attachment.
    pub(crate) async fn insert(
        &self,
        who: &Principal,
        session: &StoredSession,
        attachment: Option<&str>,
    ) -> Result<Option<String>> {
        let limit = self.config().limits_of(who.tenant()).sessions;
        self.insert_within(who, session, attachment, limit.unwrap_or(usize::MAX))
            .await
    }

    /// With no room for a new session, the store can only find one.
    async fn attached(
        &self,
        who: &Principal,
        session: &StoredSession,
        attachment: Option<&str>,
    ) -> Result<Option<String>> {
        match self.insert_within(who, session, attachment, 0).await {
            Err(fault) if fault.code == ErrorCode::TenantLimitExceeded => {
                Err(Fault::session_not_found(&session.id))
            }
            outcome => outcome,
        }
    }

    async fn insert_within(
        &self,
        who: &Principal,
        session: &StoredSession,
        attachment: Option<&str>,
        limit: usize,
    ) -> Result<Option<String>> {
        self.check_grant_quota(who, 0, session)?;
        let ancestors = session.ancestors.iter().map(|ancestor| Identity {
            id: &ancestor.id,
            instance: &ancestor.instance,
        });
        let new = NewSession {
            identity: stored::identity(session),
            ancestors: ancestors.collect(),
            position: &format!(
                "{:016x}{:08x}",
                clock::since_epoch().as_micros(),
                fastrand::u32(..)
            ),
            attachment,
            kept_keys: Keys::of(who.tenant())
                .kept_by_session(&session.instance, &session.workspace().project_skills),
            stored: stored::stamp(session)?,
        };
        let tenant = self.state.admitted_tenant(who).await?;
        let records = audit::changes::of_new_session(who, &tenant, session);
        match self
            .store
            .create_and_record(who.tenant(), &new, audit::of_changes(who, &records), limit)
            .await?
        {
            Creation::Created => {
                audit::mirror::show(who, &tenant, records);
                Ok(None)
            }
            Creation::Attached(body) => Ok(Some(stored::decode::<StoredSession>(&body)?.id)),
            Creation::IdTaken => Err(Fault::new(
                ErrorCode::SessionExists,
                format!("session `{}` exists already", session.id),
            )),
            Creation::ParentGone => Err(Fault::session_not_found(
                new.ancestors.first().map_or("", |parent| parent.id),
            )),
            Creation::TenantFull if limit <= MAX_SESSIONS_PER_TENANT => {
                Err(Fault::tenant_limit("sessions", limit))
            }
            Creation::TenantFull => Err(Fault::too_many_sessions(
                "workspace",
                MAX_SESSIONS_PER_TENANT,
                format!("the tenant has {MAX_SESSIONS_PER_TENANT} sessions; close some"),
            )),
            Creation::FamilyFull => Err(Fault::too_many_sessions(
                "session",
                limits::DESCENDANTS,
                format!(
                    "the session has {} descendants; close some",
                    limits::DESCENDANTS
                ),
            )),
        }
    }

    pub(crate) async fn get_session(
        &self,
        request: GetSessionRequest,
    ) -> Result<GetSessionResponse> {
        let who = Principal::new(request.caller)?;
        let usage = if request.passive {
            Use::Passive
        } else {
            Use::Renews
        };
        let (snapshot, _) = self
            .state
            .load(who.tenant(), &request.session_id, usage)
            .await?;
        snapshot.admit(&who)?;
        if !request.passive {
            snapshot.tenant.admit(&who)?;
        }
        Ok(GetSessionResponse {
            session: Some(snapshot.describe()),
        })
    }

    pub(crate) async fn list_sessions(
        &self,
        request: ListSessionsRequest,
    ) -> Result<ListSessionsResponse> {
        let who = Principal::new(request.caller)?;
        who.require(Role::User, "listing sessions")?;
        self.state.admitted_tenant(&who).await?;
        let page_size = skillgate_wire::page_size(request.page_size)?;
        let mut cursor = request.cursor;
        if !cursor.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(limits::invalid_cursor());
        }

        let is_wanted = |stored: &StoredSession| {
            who.may_use(&stored.subject, &stored.instance)
                && (request.cwd.is_empty() || request.cwd == stored.workspace().cwd)
        };
        let mut sessions = Vec::new();
        'scan: for _ in 0..limits::SCANNED_PER_PAGE / limits::SCANNED_AT_ONCE {
            let before = Some(cursor.as_str()).filter(|cursor| !cursor.is_empty());
            let entries = self
                .store
                .list_sessions(who.tenant(), before, limits::SCANNED_AT_ONCE)
                .await?;
            let is_last = entries.len() < limits::SCANNED_AT_ONCE;
            for entry in entries {
                let stored = entry
                    .body
                    .map(|body| stored::decode::<StoredSession>(&body))
                    .transpose()?;
                if let Some(stored) = stored.filter(is_wanted) {
                    if sessions.len() == page_size {
                        break 'scan;
                    }
                    sessions.extend(self.describe_if_live(&who, &stored.id).await?);
                }
                cursor = entry.position;
            }
            if is_last {
                cursor.clear();
                break;
            }
        }
        Ok(ListSessionsResponse {
            sessions,
            next_cursor: cursor,
        })
    }

    pub(crate) async fn set_mode(&self, request: SetModeRequest) -> Result<SetModeResponse> {
        let mode = convert::mode_from_proto(request.mode())
            .ok_or_else(|| Fault::invalid("`mode` is missing"))?;
        let who = Principal::new(request.caller)?;
        self.state
            .update_session(&who, &request.session_id, |session, current, _| {
                let previous = current.session.context.mode;
                authorize_mode(&who, mode, previous, current.tenant.max_mode)?;
                if let Some(parent) = &current.session.parent
                    && mode > parent.context.mode
                {
                    let message = format!(
                        "`{mode}` is wider than the parent session's mode, `{}`",
                        parent.context.mode
                    );
                    return Err(Fault::new(ErrorCode::ModeNotAllowed, message));
                }
                session.mode = request.mode;
                session.chosen_mode = request.mode;
                Ok(SetModeResponse {
                    mode: request.mode,
                    previous: convert::mode_to_proto(previous).into(),
                })
            })
            .await
    }

    pub(crate) async fn close_session(
        &self,
        request: CloseSessionRequest,
    ) -> Result<CloseSessionResponse> {
        let who = Principal::new(request.caller)?;
        let id = &request.session_id;
        let snapshot = self.state.authorize_close(&who, id).await?;
        let session = snapshot.describe();
        let volume = session.workspace.and_then(|it| it.volume);
        if session.parent_id.is_empty() && volume.is_some_and(|it| it.holds_workspace) {
            who.require(Role::User, "closing a session, which deletes its files,")?;
        }
        let instances = self
            .store
            .close_session(who.tenant(), stored::identity(&snapshot.session.stored))
            .await?;
        self.state.forget(who.tenant(), id);
        if instances.is_empty() {
            return Err(Fault::session_not_found(id));
        }
        Ok(CloseSessionResponse { instances })
    }

    async fn describe_if_live(&self, who: &Principal, id: &str) -> Result<Option<Session>> {
        match self.state.load(who.tenant(), id, Use::Passive).await {
            Ok((snapshot, _)) => Ok(snapshot.admit(who).ok().map(|()| snapshot.describe())),
            Err(fault) if fault.is_session_not_found() => Ok(None),
            Err(fault) => Err(fault),
        }
    }

    async fn opening_mode(&self, who: &Principal, wanted: Option<Mode>) -> Result<Mode> {
        let max_mode = self.state.load_tenant(who.tenant()).await?.max_mode;
        let configured = self.config().approval_mode.min(max_mode);
        let mode = wanted.unwrap_or(configured);
        authorize_mode(who, mode, configured, max_mode).map(|()| mode)
    }

    fn authorize_widening(
        &self,
        who: &Principal,
        request: &CreateSessionRequest,
        workspace: &Workspace,
    ) -> Result<()> {
        if who.only_instance().is_some() {
            who.require(Role::User, "opening another session")?;
        }
        if workspace.hosted {
            who.require(Role::User, "opening a hosted session")?;
        }
        if request.rules.iter().any(|own| !own.allow.is_empty()) {
            who.require(Role::User, "adding allow rules")?;
        }
        if request.allow_reads == Some(true) && !self.config().allow_reads {
            who.require(Role::User, "turning on `allowReads`")?;
        }
        Ok(())
    }

    fn known_agent(&self, name: String) -> Result<String> {
        let config = self.config();
        let names: Vec<_> = config.agents.keys().map(String::as_str).collect();
        let known = names.join("`, `");
        let refusal = match config.default_agent() {
            _ if config.agents.contains_key(&name) => return Ok(name),
            Some(default) if name.is_empty() => return Ok(default.to_owned()),
            _ if names.is_empty() && name.is_empty() => return Ok(name),
            _ if names.is_empty() => format!("no agent `{name}`: none is configured"),
            _ if name.is_empty() => format!("no agent is called `main`, so name one of `{known}`"),
            _ => format!("no agent `{name}`; the configuration has `{known}`"),
        };
        Err(Fault::invalid(refusal))
    }
}

pub fn fresh_session() -> StoredSession {
    StoredSession {
        id: Uuid::new_v4().to_string(),
        instance: Uuid::new_v4().simple().to_string(),
        created_at: clock::now_millis(),
        ..StoredSession::default()
    }
}

fn authorize_mode(who: &Principal, wanted: Mode, current: Mode, max: Mode) -> Result<()> {
    if wanted > current {
        who.require(Role::User, "widening the mode")?;
    }
    if wanted > max {
        let message = format!("`{wanted}` is wider than `max_approval_mode`, which is `{max}`");
        return Err(Fault::new(ErrorCode::ModeNotAllowed, message));
    }
    Ok(())
}

fn valid_id(chosen: String) -> Result<String> {
    if chosen.is_empty() {
        return Ok(Uuid::new_v4().to_string());
    }
    let is_plain = chosen
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"._:-".contains(&byte));
    // Clients drop `.` and `..` from a URL's path, so they could never reach such a session.
    if is_plain && chosen.len() <= MAX_ID_BYTES && !matches!(chosen.as_str(), "." | "..") {
        return Ok(chosen);
    }
    Err(Fault::invalid(format!(
        "a session id is 1 to {MAX_ID_BYTES} letters, digits and `._:-`, and not `.` or `..`"
    )))
}

fn valid_workspace(workspace: Option<Workspace>) -> Result<Workspace> {
    let mut workspace = workspace.ok_or_else(|| Fault::invalid("`workspace` is missing"))?;
    if workspace.cwd.is_empty() {
        workspace.cwd.clone_from(&workspace.root);
    }
    let home = Some(("home", &workspace.home)).filter(|(_, home)| !home.is_empty());
    for (name, path) in [("cwd", &workspace.cwd), ("root", &workspace.root)]
        .into_iter()
        .chain(home)
    {
        Fault::check_limit(
            &format!("bytes of `{name}`"),
            path.len(),
            limits::PATH_BYTES,
        )?;
        if !path.starts_with('/') || path.contains('\0') {
            return Err(Fault::invalid(format!(
                "`{name}` must be an absolute POSIX path, not `{path}`"
            )));
        }
    }
    Fault::check_limit(
        "bytes of `project_skills`",
        workspace.project_skills.len(),
        limits::NAME_BYTES,
    )?;
    Fault::check_limit(
        "bytes of `agent`",
        workspace.external_agent.len(),
        MAX_ID_BYTES,
    )?;
    Fault::check_limit(
        "bytes of `remote`",
        workspace.remote.len(),
        limits::PATH_BYTES,
    )?;
    workspace.remote = remote::normalize(&workspace.remote);
    Fault::check_limit(
        "bytes of `remote`",
        workspace.remote.len(),
        remote::MAX_BYTES,
    )?;
    if workspace.remote.contains(char::is_control) {
        return Err(Fault::invalid("`remote` must be one line"));
    }
    Ok(workspace)
}

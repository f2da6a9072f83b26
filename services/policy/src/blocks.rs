//! Stops a subject or a skill at the next call: by a block, or by deleting the skill.

use skillgate_proto::{
    policy::v1::{set_block_request::Target, *},
    stored::DeletedSkill,
};
use skillgate_wire::{Fault, Principal, Result, Role, clock};

use crate::Policy;

/// Of subjects, and of skills.
const BLOCKS: usize = 10_000;
const NAME_BYTES: usize = 256;
/// Past this, the oldest deletion is forgotten.
const REMEMBERED_DELETIONS: usize = 10_000;

impl Policy {
    pub(crate) async fn set_block(&self, request: SetBlockRequest) -> Result<SetBlockResponse> {
        let who = Principal::new(request.caller)?;
        who.require(Role::Admin, "blocking and unblocking")?;
        self.state.admitted_tenant(&who).await?;
        let target = request
            .target
            .ok_or_else(|| Fault::invalid("name a subject or a skill"))?;
        let (Target::Subject(name) | Target::Skill(name)) = &target;
        Fault::check_limit("bytes of a name", name.len(), NAME_BYTES)?;
        let problem = match &target {
            _ if name.trim().is_empty() || name.contains(char::is_control) => {
                Some("a name is one line of text")
            }
            Target::Subject(name) if request.blocked && name == who.subject() => {
                Some("you cannot block yourself, since you could not undo it")
            }
            Target::Skill(name) if name.contains(['*', '(', ')', '\\']) || name.trim() != name => {
                Some(
                    "a block takes one skill's name; for a pattern, use a deny rule such as `Skill(deploy-*)`",
                )
            }
            _ => None,
        };
        problem.map_or(Ok(()), |problem| Err(Fault::invalid(problem)))?;
        let change = self.state.update_tenant(&who, |tenant| {
            let names = match target {
                Target::Subject(_) => &mut tenant.blocked_subjects,
                Target::Skill(_) => &mut tenant.blocked_skills,
            };
            match (names.binary_search(name), request.blocked) {
                (Err(place), true) => names.insert(place, name.clone()),
                (Ok(place), false) => drop(names.remove(place)),
                _ => {}
            }
            Fault::check_limit("blocks", names.len(), BLOCKS)
        });
        change.await.map(|()| SetBlockResponse {})
    }

    pub(crate) async fn list_blocks(
        &self,
        request: ListBlocksRequest,
    ) -> Result<ListBlocksResponse> {
        let who = Principal::new(request.caller)?;
        who.require(Role::Admin, "listing blocks")?;
        let tenant = self.state.admitted_tenant(&who).await?;
        Ok(ListBlocksResponse {
            subjects: tenant.stored.blocked_subjects.clone(),
            skills: tenant.stored.blocked_skills.clone(),
        })
    }

    pub(crate) async fn admit_caller(
        &self,
        request: AdmitCallerRequest,
    ) -> Result<AdmitCallerResponse> {
        let who = Principal::new(request.caller)?;
        self.state.admitted_tenant(&who).await?;
        Ok(AdmitCallerResponse {})
    }

    pub(crate) async fn note_deleted_skill(&self, who: &Principal, name: &str) -> Result<()> {
        Fault::check_limit("bytes of a name", name.len(), NAME_BYTES)?;
        let now = clock::now_millis();
        let change = self.state.update_tenant(who, |tenant| {
            let deleted = &mut tenant.deleted_skills;
            let last = deleted.get(name).map_or(0, |it| it.deleted_at);
            let deletion = DeletedSkill {
                deleted_at: now.max(last + 1),
                is_stored_again: false,
            };
            deleted.insert(name.to_owned(), deletion);
            if deleted.len() > REMEMBERED_DELETIONS {
                let oldest = deleted.values().map(|it| it.deleted_at).min();
                deleted.retain(|_, it| Some(it.deleted_at) != oldest);
            }
            Ok(())
        });
        change.await
    }

    pub(crate) async fn note_stored_skill(&self, who: &Principal, name: &str) -> Result<()> {
        let change = self.state.update_tenant(who, |tenant| {
            if let Some(deleted) = tenant.deleted_skills.get_mut(name) {
                deleted.is_stored_again = true;
            }
            Ok(())
        });
        change.await
    }
}

//! Records changes that other services report: votes, and the tenant's skills.

use skillgate_engine::quote;
use skillgate_proto::policy::v1::{record_change_request::Change as Reported, *};
use skillgate_wire::{Fault, Principal, Result, Role};

use super::{changes::change_of, decision, mask, recorded, recorded_word};
use crate::Policy;

impl Policy {
    pub(crate) async fn record_change(
        &self,
        request: RecordChangeRequest,
    ) -> Result<RecordChangeResponse> {
        let who = Principal::new(request.caller)?;
        let reported = request.change;
        let reported = reported.ok_or_else(|| Fault::invalid("`change` is missing"))?;
        let (role, (action, change, record)) = match &reported {
            Reported::Vote(vote) => (Role::User, of_vote(vote)?),
            Reported::SkillStored(skill) => {
                (Role::Admin, of_skill(Event::SkillStored, "stored", skill))
            }
            Reported::SkillDeleted(skill) => {
                (Role::Admin, of_skill(Event::SkillDeleted, "deleted", skill))
            }
        };
        who.require(role, "recording this change")?;
        match &reported {
            Reported::Vote(_) => {}
            Reported::SkillStored(skill) => self.note_stored_skill(&who, &skill.name).await?,
            Reported::SkillDeleted(skill) => self.note_deleted_skill(&who, &skill.name).await?,
        }
        self.append(&who, |author| {
            author.sign(&action, change.clone(), record.clone())
        })
        .await?;
        Ok(RecordChangeResponse {})
    }
}

fn of_vote(vote: &CastVote) -> Result<(String, Change, DecisionRecord)> {
    // A vote does not say which actions are commands. A single word is masked as a URL or a path,
    // where `&` is no separator.
    let call = decision::summary(vote.actions.iter().map(|text| {
        let is_script = text.contains(char::is_whitespace);
        recorded(text, if is_script { mask::script } else { mask::word })
    }));
    let action = match vote.event() {
        Event::AllowedOnce => format!("voted to allow {} once", quote(&call)),
        Event::AllowedForSession => format!("voted to allow {} for the session", quote(&call)),
        Event::Rejected => format!("voted to reject {}", quote(&call)),
        _ => return Err(Fault::invalid("`event` is not a vote")),
    };
    let change = Change {
        owner: recorded_word(&vote.owner),
        request_id: recorded_word(&vote.request_id),
        asked_decision_id: recorded_word(&vote.asked_decision_id),
        ..change_of(vote.event())
    };
    let record = DecisionRecord {
        session_id: recorded_word(&vote.session_id),
        tool: recorded_word(&vote.tool),
        call,
        ..Default::default()
    };
    Ok((action, change, record))
}

fn of_skill(event: Event, verb: &str, skill: &SkillDigest) -> (String, Change, DecisionRecord) {
    let skill = SkillDigest {
        name: recorded_word(&skill.name),
        digest: recorded_word(&skill.digest),
    };
    let action = format!("{verb} the tenant's skill {}", quote(&skill.name));
    (
        action,
        change_of(event),
        DecisionRecord {
            skills: vec![skill],
            ..Default::default()
        },
    )
}

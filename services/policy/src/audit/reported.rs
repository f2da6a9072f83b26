//! The records of what happens in other services' stores: votes, and the tenant's skills.

use std::borrow::Cow;

use skillgate_engine::quote;
use skillgate_proto::policy::v1::{
    CastVote, Change, DecisionRecord, Event, RecordChangeRequest, RecordChangeResponse,
    SkillDigest, record_change_request::Change as Reported,
};
use skillgate_wire::{Fault, Principal, Role};

use super::{changes::event, decision, mask, recorded};
use crate::Policy;

impl Policy {
    pub(crate) async fn record_change(
        &self,
        request: RecordChangeRequest,
    ) -> Result<RecordChangeResponse, Fault> {
        let who = Principal::new(request.caller)?;
        let (role, (action, change, record)) = match request
            .change
            .ok_or_else(|| Fault::invalid("`change` is missing"))?
        {
            Reported::Vote(vote) => (Role::User, of_vote(&vote)?),
            Reported::SkillStored(skill) => {
                (Role::Admin, of_skill(Event::SkillStored, "stored", &skill))
            }
            Reported::SkillDeleted(skill) => (
                Role::Admin,
                of_skill(Event::SkillDeleted, "deleted", &skill),
            ),
        };
        who.require(role, "recording this change")?;
        self.append(&who, |author| {
            author.sign(&action, change.clone(), record.clone())
        })
        .await?;
        Ok(RecordChangeResponse {})
    }
}

fn of_vote(vote: &CastVote) -> Result<(String, Change, DecisionRecord), Fault> {
    // A vote does not say which of its actions are commands. One word is a URL or a path, in which
    // `&` parts nothing.
    let masking = |text: &str| -> fn(&str) -> Cow<'_, str> {
        if text.contains(char::is_whitespace) {
            mask::script
        } else {
            mask::word
        }
    };
    let call = decision::summary(
        vote.actions
            .iter()
            .map(|text| recorded(text, masking(text))),
    );
    let action = match vote.event() {
        Event::AllowedOnce => format!("voted to allow {} once", quote(&call)),
        Event::AllowedForSession => format!("voted to allow {} for the session", quote(&call)),
        Event::Rejected => format!("voted to reject {}", quote(&call)),
        _ => return Err(Fault::invalid("`event` is not a vote")),
    };
    let change = Change {
        owner: name(&vote.owner),
        request_id: name(&vote.request_id),
        asked_decision_id: name(&vote.asked_decision_id),
        ..event(vote.event())
    };
    let record = DecisionRecord {
        session_id: name(&vote.session_id),
        tool: name(&vote.tool),
        call,
        ..Default::default()
    };
    Ok((action, change, record))
}

fn of_skill(happening: Event, verb: &str, skill: &SkillDigest) -> (String, Change, DecisionRecord) {
    let skill = SkillDigest {
        name: name(&skill.name),
        digest: name(&skill.digest),
    };
    let action = format!("{verb} the tenant's skill {}", quote(&skill.name));
    (
        action,
        event(happening),
        DecisionRecord {
            skills: vec![skill],
            ..Default::default()
        },
    )
}

fn name(text: &str) -> String {
    recorded(text, mask::word).into_owned()
}

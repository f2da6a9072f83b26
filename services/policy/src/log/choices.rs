//! Finds what a person chose in an agent's own dialog. The log is never rewritten, so the choice is
//! a vote that comes after the call's record.

use std::collections::HashMap;

use skillgate_api::kind_of;
use skillgate_proto::policy::v1::*;
use skillgate_wire::{Door, Result};

use super::reader::Reader;
use crate::{state::stored, store::LogPosition};

/// How many records after a call are searched for its vote.
const LOOK_AHEAD: usize = 2_000;

impl Reader<'_> {
    pub async fn add_choices(&mut self, page: &mut [DecisionRecord]) -> Result<()> {
        let mut starts = Vec::new();
        let mut open = HashMap::new();
        for record in page.iter_mut().filter(|it| it.door() == Door::Hooks) {
            let asked = record.verdict.as_ref();
            if let Some(asked) = asked.filter(|verdict| verdict.decision() == Decision::Ask) {
                starts.extend(record.position.parse::<LogPosition>());
                open.insert(asked.decision_id.clone(), record);
            }
        }
        if let Some((archive, archived)) = self.archive.filter(|_| !open.is_empty()) {
            for body in archive.votes_on(self.tenant, open.keys()).await? {
                note_vote(&mut open, &body)?;
            }
            starts
                .iter_mut()
                .for_each(|start| *start = archived.last.max(*start));
        }
        starts.sort_unstable();
        starts.dedup();
        let mut starts = starts.into_iter().peekable();
        // The reading stops here, unless it passes another open call first.
        let (mut reached, mut left) = (LogPosition::default(), 0);
        while !open.is_empty() {
            if left == 0 {
                let Some(start) = starts.next() else { break };
                (reached, left) = (start, LOOK_AHEAD);
            }
            let reading = self.scan.after(reached);
            let (entries, _) = reading.await?;
            if entries.is_empty() {
                break;
            }
            for (position, body) in entries {
                reached = position;
                left = match starts.next_if(|start| *start <= position) {
                    Some(_) => LOOK_AHEAD,
                    None => left.saturating_sub(1),
                };
                note_vote(&mut open, &body)?;
            }
        }
        Ok(())
    }
}

fn note_vote(open: &mut HashMap<String, &mut DecisionRecord>, body: &[u8]) -> Result<()> {
    let later: DecisionRecord = stored::decode(body)?;
    if let (RecordKind::Vote, Some(vote)) = (kind_of(&later), &later.change)
        && let Some(call) = open.remove(&vote.asked_decision_id)
        && call.session_id == later.session_id
    {
        call.choice = vote.event;
    }
    Ok(())
}

//! Works out which call started a sub-agent. Agents say so only when that call ends, which may be
//! after the sub-agent has, so until then it is inferred from the order of events.

use std::collections::{BTreeSet, VecDeque};

use serde::{Deserialize, Serialize};

use super::remember;

/// A call or a typed command that starts a sub-agent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Launch {
    /// Empty for a typed command.
    pub call: String,
    pub turn: String,
    /// The sub-agent that made the call. Empty for the main thread.
    pub by: String,
    /// The session whose child the sub-agent should be: a fork's, or the caller's own.
    pub session: String,
    /// No event will tell of its end, and its sub-agent may start in a later turn.
    pub outlasts_turn: bool,
    /// The running sub-agents that may be its own.
    pub suspects: Vec<String>,
    /// Enough sub-agents have started that its own must be among them.
    pub started: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Launches {
    pending: Vec<Launch>,
    /// Sub-agents that the agent has named, each with the session of its launch.
    linked: VecDeque<(String, String)>,
}

#[derive(Debug, PartialEq)]
pub enum Origin {
    Known(String),
    /// It gets the restrictions of all these sessions, and the rights of none.
    AnyOf(Vec<String>),
}

impl Launches {
    pub fn add(&mut self, launch: Launch) {
        let is_repeat = |pending: &Launch| !launch.call.is_empty() && pending.call == launch.call;
        if !self.pending.iter().any(is_repeat) {
            self.pending.push(launch);
        }
    }

    /// The main thread is in `turn`, so its calls of other turns are over: most were refused at the
    /// dialog.
    pub fn enter_turn(&mut self, turn: &str) {
        self.pending.retain(|launch| {
            let is_current = turn.is_empty() || launch.turn.is_empty() || launch.turn == turn;
            is_current
                || !launch.by.is_empty()
                || (launch.outlasts_turn && !launch.started && launch.suspects.is_empty())
        });
    }

    pub fn start(&mut self, agent: &str) -> Origin {
        if let Some((_, session)) = self.linked.iter().find(|(linked, _)| linked == agent) {
            return Origin::Known(session.clone());
        }
        let suspects = |launch: &&Launch| launch.suspects.iter().any(|suspect| suspect == agent);
        if !self.pending.iter().any(|launch| suspects(&launch)) {
            self.suspect(agent);
        }
        let candidates = self
            .pending
            .iter()
            .filter(suspects)
            .map(|launch| launch.session.clone());
        let mut sessions = Vec::from_iter(candidates.collect::<BTreeSet<_>>());
        match sessions.len() {
            // No waiting launch explains it, so it may belong to one that was credited to another
            // sub-agent.
            0 => Origin::AnyOf(
                self.pending
                    .iter()
                    .map(|launch| launch.session.clone())
                    .collect(),
            ),
            1 => Origin::Known(sessions.remove(0)),
            _ => Origin::AnyOf(sessions),
        }
    }

    fn suspect(&mut self, agent: &str) {
        let mut waiting: Vec<_> = self
            .pending
            .iter_mut()
            .filter(|launch| !launch.started)
            .collect();
        for launch in &mut waiting {
            launch.suspects.push(agent.to_owned());
        }
        let all_started = waiting
            .iter()
            .all(|launch| launch.suspects.len() >= waiting.len());
        for launch in waiting {
            launch.started = all_started;
        }
    }

    /// A call's launch stays until the call ends: the sub-agent that stops may have been mistaken
    /// for its own.
    pub fn stop(&mut self, agent: &str) {
        for launch in &mut self.pending {
            launch.suspects.retain(|suspect| suspect != agent);
        }
        let is_over = |launch: &Launch| {
            launch.call.is_empty() && launch.started && launch.suspects.is_empty()
        };
        self.pending
            .retain(|launch| !is_over(launch) && (agent.is_empty() || launch.by != agent));
    }

    /// The call has returned, perhaps with the id of its sub-agent. One in the background may be
    /// yet to start.
    pub fn finish(&mut self, call: &str, agent: Option<&str>) {
        let Some(position) = self
            .pending
            .iter()
            .position(|launch| !call.is_empty() && launch.call == call)
        else {
            return;
        };
        let Some(agent) = agent else {
            self.pending
                .retain(|launch| launch.call != call || !launch.started);
            return;
        };
        remember(
            &mut self.linked,
            (agent.to_owned(), self.pending.remove(position).session),
        );
        for other in self
            .pending
            .iter_mut()
            .filter(|other| other.suspects.iter().any(|suspect| suspect == agent))
        {
            other.suspects.retain(|suspect| suspect != agent);
            other.started &= !other.suspects.is_empty();
        }
    }

    pub fn fail(&mut self, call: &str) {
        self.pending
            .retain(|launch| call.is_empty() || launch.call != call);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each launch's call and session have the same name.
    fn pending(names: &[&str]) -> Launches {
        let mut launches = Launches::default();
        names.iter().for_each(|name| launches.add(launch(name)));
        launches
    }

    fn launch(name: &str) -> Launch {
        Launch {
            call: name.to_owned(),
            session: name.to_owned(),
            turn: "1".to_owned(),
            ..Launch::default()
        }
    }

    fn known(session: &str) -> Origin {
        Origin::Known(session.to_owned())
    }

    fn any_of(sessions: &[&str]) -> Origin {
        Origin::AnyOf(sessions.iter().map(|&session| session.to_owned()).collect())
    }

    #[test]
    fn a_lone_launch_is_the_origin_and_binds_until_its_call_ends() {
        let mut launches = pending(&["fork"]);
        assert_eq!(
            (launches.start("a"), launches.start("a")),
            (known("fork"), known("fork"))
        );
        assert_eq!(launches.start("unannounced"), any_of(&["fork"]));
        launches.stop("a");
        assert_eq!(launches.start("b"), any_of(&["fork"]));
        launches.finish("fork", None);
        assert_eq!(launches.start("c"), any_of(&[]));
    }

    #[test]
    fn launches_at_once_bind_each_other_and_no_later_one() {
        let mut launches = pending(&["fork", "plain"]);
        assert_eq!(launches.start("a"), any_of(&["fork", "plain"]));
        assert_eq!(launches.start("b"), any_of(&["fork", "plain"]));
        launches.add(launch("later"));
        assert_eq!(launches.start("c"), known("later"));
    }

    #[test]
    fn a_quick_sub_agent_does_not_use_up_the_launch_of_a_slow_one() {
        let mut launches = pending(&["fork", "plain"]);
        launches.start("a");
        launches.stop("a");
        launches.finish("plain", Some("a"));
        assert_eq!(launches.start("b"), known("fork"));
    }

    #[test]
    fn a_call_may_return_before_its_sub_agent_starts() {
        let mut launches = pending(&["fork", "plain"]);
        launches.finish("fork", Some("a"));
        launches.finish("plain", None);
        assert_eq!(
            (launches.start("a"), launches.start("b")),
            (known("fork"), known("plain"))
        );
    }

    #[test]
    fn a_new_turn_drops_refused_calls_but_not_a_typed_fork_that_has_yet_to_start() {
        let mut launches = pending(&["refused"]);
        launches.add(Launch {
            call: String::new(),
            outlasts_turn: true,
            ..launch("typed")
        });
        launches.enter_turn("2");
        assert_eq!(launches.start("a"), known("typed"));
        launches.enter_turn("3");
        assert_eq!(launches.start("b"), any_of(&[]));
    }
}

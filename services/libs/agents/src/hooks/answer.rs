//! What a hook can answer.

use skillgate_engine::Decision;

use super::local::{Explanation, Missing};

pub enum Answer {
    /// No opinion: the agent does what it would without the hook.
    Silent,
    Decided {
        decision: Decision,
        reason: String,
        /// For the person, beside the decision.
        notice: Option<String>,
    },
    /// No opinion, but something that the person should know.
    Notice(String),
    Failed(String),
    /// `skillgate hook` asks again with what is missing. Any other caller reads a deny.
    Incomplete(Missing),
    /// To a request that only asks what the answer would be.
    Explained(Box<Explanation>),
}

impl Answer {
    pub fn decided(decision: Decision, reason: String) -> Self {
        Self::Decided {
            decision,
            reason,
            notice: None,
        }
    }

    pub fn with_notice(self, notice: Option<String>) -> Self {
        match self {
            Self::Silent => notice.map_or(Self::Silent, Self::Notice),
            Self::Decided {
                decision, reason, ..
            } => Self::Decided {
                decision,
                reason,
                notice,
            },
            answer => answer,
        }
    }
}

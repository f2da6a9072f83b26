//! The columns of the matrix, and the patterns of outcomes that its rows have.

use Outcome::{Apart, Done, Refused};

/// Who calls. The scene's session belongs to `ana` of the tenant `acme`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Party {
    /// No credential. For an RPC: no service token.
    Nobody,
    /// Ana's `agent` credential.
    Agent,
    /// The session's own token.
    Own,
    /// The token of another of Ana's sessions.
    Sibling,
    /// Ana's `user` credential.
    User,
    /// The admin of `acme`.
    Admin,
    /// Another subject of `acme`, as a user.
    Peer,
    /// The admin of the tenant `default`, who is called `ana` too.
    Foreigner,
}

pub const PARTIES: [Party; 8] = {
    use Party::*;
    [Nobody, Agent, Own, Sibling, User, Admin, Peer, Foreigner]
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    /// It succeeds, shows what the row says that it shows, and changes what the row says that it
    /// changes.
    Done,
    /// It succeeds among the caller's own things, and neither shows nor changes the scene's.
    Apart,
    /// It fails with this HTTP status and code, and changes nothing. An RPC has the code alone.
    Refused(u16, &'static str),
}

/// One outcome for each of [`PARTIES`].
pub type Access = [Outcome; PARTIES.len()];

pub const UNKNOWN: Outcome = Refused(401, "unauthorized");
pub const DENIED: Outcome = Refused(403, "forbidden");
pub const UNSEEN: Outcome = Refused(404, "session_not_found");
const NO_REQUEST: Outcome = Refused(404, "request_not_found");
const NO_LINK: Outcome = Refused(404, "-32600");
const HOOK_DENY: Outcome = Refused(200, "deny");

#[rustfmt::skip]
mod patterns {
    use super::*;
    //                                Nobody     Agent    Own        Sibling    User   Admin    Peer        Foreigner
    pub const PUBLIC: Access =       [Done,      Done,    Done,      Done,      Done,  Done,    Done,       Done];
    pub const ANYONE: Access =       [UNKNOWN,   Done,    Done,      Done,      Done,  Done,    Done,       Done];
    pub const SUBJECTS: Access =     [UNKNOWN,   Done,    DENIED,    DENIED,    Done,  Done,    Done,       Done];
    pub const OPENING: Access =      [UNKNOWN,   Done,    DENIED,    DENIED,    Done,  Done,    Done,       Apart];
    pub const USERS: Access =        [UNKNOWN,   DENIED,  DENIED,    DENIED,    Done,  Done,    Done,       Apart];
    pub const SESSION: Access =      [UNKNOWN,   Done,    Done,      UNSEEN,    Done,  Done,    UNSEEN,     UNSEEN];
    pub const PEOPLE: Access =       [UNKNOWN,   DENIED,  DENIED,    UNSEEN,    Done,  Done,    UNSEEN,     UNSEEN];
    /// As `PEOPLE`, where the role is looked at before the session.
    pub const TYPED: Access =        [UNKNOWN,   DENIED,  DENIED,    DENIED,    Done,  Done,    UNSEEN,     UNSEEN];
    pub const VOTE: Access =         [UNKNOWN,   DENIED,  DENIED,    DENIED,    Done,  Done,    NO_REQUEST, NO_REQUEST];
    pub const LISTING: Access =      [UNKNOWN,   DENIED,  DENIED,    DENIED,    Done,  Done,    Apart,      Apart];
    pub const TENANT: Access =       [UNKNOWN,   DENIED,  DENIED,    DENIED,    DENIED, Done,   DENIED,     Apart];
    pub const OPERATOR: Access =     [UNKNOWN,   DENIED,  DENIED,    DENIED,    DENIED, DENIED, DENIED,     Done];
    pub const CONNECTION: Access =   [UNKNOWN,   NO_LINK, NO_LINK,   NO_LINK,   Done,  NO_LINK, NO_LINK,    NO_LINK];
    pub const KEYED: Access =        [UNKNOWN,   UNSEEN,  UNSEEN,    UNSEEN,    Done,  UNSEEN,  UNSEEN,     UNSEEN];
    pub const HOOKS: Access =        [HOOK_DENY, Done,    HOOK_DENY, HOOK_DENY, Done,  Done,    Done,       Done];
}
pub use patterns::*;

/// `access`, with another outcome for some parties.
pub fn but(mut access: Access, parties: &[Party], outcome: Outcome) -> Access {
    for party in parties {
        access[*party as usize] = outcome;
    }
    access
}

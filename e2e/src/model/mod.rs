//! Models that play a script, so that real agents run with no network.

mod messages;

pub use messages::MessagesModel;

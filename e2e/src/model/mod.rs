//! Models that play a script, so that real agents run with no network.

mod messages;
mod openai;
mod script;

pub use messages::MessagesModel;
pub use openai::OpenAiModel;

//! Models that play a script, so that real agents run with no network.

mod messages;
mod openai;
mod script;
mod steered;

pub use messages::MessagesModel;
pub use openai::OpenAiModel;
pub use steered::{SteeredModel, Thread};

//! The JSON of the REST API and of a session's events. The gateway, the commands and the OpenAPI
//! document all use these types.

use std::time::SystemTime;

use prost_types::Timestamp;

#[macro_use]
extern crate macro_rules_attribute;

// A model's members are camelCase, and one that is `None` is left out unless it is marked
// `serialize_always`.
attribute_alias! {
    #[apply(model!)] =
        #[serde_with::skip_serializing_none]
        #[derive(Clone, Debug, serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
        #[serde(rename_all = "camelCase")];
}

mod approvals;
mod checks;
#[cfg(feature = "client")]
mod client;
mod errors;
pub mod events;
mod grants;
mod hosting;
mod operator;
mod records;
mod sessions;
mod skills;
mod status;
mod summary;
mod tenant;
mod tools;

#[cfg(feature = "client")]
pub use self::client::{Client, ClientError, Tokens};
pub use self::{
    approvals::*, checks::*, errors::*, grants::*, hosting::*, operator::*, records::*,
    sessions::*, skills::*, status::*, summary::*, tenant::*, tools::*,
};

pub fn rfc3339(timestamp: Timestamp) -> Option<String> {
    SystemTime::try_from(timestamp)
        .ok()
        .map(|time| humantime::format_rfc3339_millis(time).to_string())
}

/// Turns an empty string, which means "none" in the gRPC contracts, into `None`.
pub fn present(text: String) -> Option<String> {
    Some(text).filter(|text| !text.is_empty())
}

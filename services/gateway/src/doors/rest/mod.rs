//! The REST door. Its types are in `skillgate_api`.

pub mod approvals;
pub mod blocks;
pub mod checks;
pub mod clients;
pub mod decisions;
pub mod events;
pub mod grants;
pub mod operator;
pub mod prompts;
pub mod refusals;
pub mod sessions;
pub mod shell;
pub mod skills;
pub mod status;
pub mod summary;
pub mod tenant;
pub mod tools;

// What nearly every handler needs. Each module imports it with `use super::*`.
use axum::{
    Json,
    extract::State,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
};
use skillgate_api::*;
use skillgate_proto::policy::v1 as proto;
use skillgate_wire::Fault;
use tonic::Request;

use self::clients::ClientId;
use crate::{
    auth::Authenticated,
    doors::{App, Shared},
    error::{Error, Result},
    http::extract::{Body, Bytes, Params, Query},
};

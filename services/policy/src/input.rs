//! Reads a call, and holds it to its limits.

use serde_json::Value;
use skillgate_engine::{self as engine, Disk, read_input};
use skillgate_proto::policy::v1::Call;
use skillgate_wire::{Fault, Result, convert};

use crate::limits;

/// A call whose input is known to be JSON.
pub struct ReadCall<'a> {
    pub call: &'a Call,
    pub input: Value,
    pub disk: Option<Disk>,
}

impl<'a> ReadCall<'a> {
    pub fn new(call: &'a Call) -> Result<Self> {
        if call.tool.is_empty() {
            return Err(Fault::invalid("`tool` is empty"));
        }
        Fault::check_limit("bytes of tool name", call.tool.len(), limits::NAME_BYTES)?;
        Fault::check_limit(
            "bytes of tool call id",
            call.tool_call_id.len(),
            limits::NAME_BYTES,
        )?;
        Fault::check_limit("bytes of `cwd`", call.cwd.len(), limits::PATH_BYTES)?;
        let input = read_input(&call.input_json)
            .map_err(|error| Fault::invalid(format!("cannot read the input: {error}")))?;
        Fault::check_limit("bytes of `disk`", call.disk_json.len(), limits::DISK_BYTES)?;
        Ok(Self {
            disk: convert::disk_of(call)?,
            call,
            input,
        })
    }

    pub fn for_engine(&self) -> engine::Call<'_> {
        let mut call = convert::call_of(self.call, &self.input);
        call.disk = self.disk.as_ref();
        call
    }
}

//! One toolset: an MCP server that the operator offers, or tools that the agent runs itself.

use std::{collections::BTreeMap, fmt, time::Duration};

use url::Url;

use super::process;
use crate::{
    BuiltIn, Fields, Member, Node, Parsed, Reader, Secret, Value,
    docker::{built_in, keys, mcp},
};

const KEYS: &[&str] = &[
    "type",
    "command",
    "args",
    "env",
    "url",
    "headers",
    "readonly",
    "tools",
    "start_timeout",
    "call_timeout",
    "name",
    "ref",
    "remote",
    "working_dir",
];

pub(super) enum Definition {
    Served(Toolset),
    BuiltIn(BuiltIn),
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Toolset {
    pub transport: Transport,
    /// Only the tools that declare themselves read-only are kept.
    pub readonly: bool,
    /// If not empty, only the tools with these bare names are kept.
    pub tools: Vec<String>,
    /// It is not written under `toolsets`, so no skill may name it.
    pub private: bool,
    /// How long it has to start and list its tools, and to answer a call. `None` leaves that to the
    /// gateway.
    pub start_timeout: Option<Duration>,
    pub call_timeout: Option<Duration>,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Transport {
    /// A child process. Each entry of `env` is `NAME`, `PREFIX_*` or `NAME=value`.
    Stdio {
        command: String,
        args: Vec<String>,
        env: Vec<String>,
    },
    /// A Streamable HTTP endpoint.
    Http {
        url: String,
        headers: BTreeMap<String, Secret>,
    },
}

impl Default for Transport {
    fn default() -> Self {
        Self::Stdio {
            command: String::new(),
            args: Vec::new(),
            env: Vec::new(),
        }
    }
}

/// Arguments, values of variables and the rest of a URL often carry keys, so they are left out.
impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stdio { command, env, .. } => f
                .debug_struct("Stdio")
                .field("command", command)
                .field("env", &process::variable_names(env))
                .finish_non_exhaustive(),
            Self::Http { url, headers } => f
                .debug_struct("Http")
                .field(
                    "origin",
                    &Url::parse(url)
                        .map(|url| url.origin().ascii_serialization())
                        .unwrap_or_default(),
                )
                .field("headers", headers)
                .finish_non_exhaustive(),
        }
    }
}

impl Reader<'_> {
    pub(super) fn toolset(&mut self, node: &Node) -> Parsed<Definition> {
        if let Some(kind) = built_in::type_of(node)? {
            return self.built_in(node, kind).map(Definition::BuiltIn);
        }
        let fields = self.fields(node, KEYS, &keys::MCP)?;
        if let Some(why) = mcp::unsupported_reason(&fields, self.is_docker_file)? {
            return self
                .left_to_agent(node, &fields, why)
                .map(Definition::BuiltIn);
        }
        Ok(Definition::Served(Toolset {
            transport: node
                .recover(self.transport(node, &fields))?
                .unwrap_or_default(),
            readonly: fields.or_default("readonly", Node::flag)?,
            tools: self.tool_filter(&fields)?,
            private: false,
            start_timeout: fields.optional("start_timeout", Node::duration)?,
            call_timeout: fields.optional("call_timeout", Node::duration)?,
        }))
    }

    fn transport(&self, node: &Node, fields: &Fields<'_>) -> Parsed<Transport> {
        let (transport, unused_keys, kind): (_, &[&str], _) = match ["command", "url", "remote"]
            .map(|key| fields.get(key))
        {
            [Some(command), None, None] => (self.stdio(command, fields), &["headers"], "command"),
            [None, Some(url), None] => (http(url, fields), &["args", "env"], "url"),
            [None, None, Some(node)] => (remote(node), &["args", "env", "headers"], "remote"),
            [None, None, None] => return Err(node.problem("a toolset needs `command` or `url`")),
            _ => return Err(node.problem("a toolset needs `command` or `url`, not both")),
        };
        for node in unused_keys.iter().filter_map(|key| fields.get(key)) {
            if node.items().count() > 0 {
                node.report(format!("has no use in a toolset with a `{kind}`"))?;
            }
        }
        transport
    }

    fn stdio(&self, node: &Node, fields: &Fields<'_>) -> Parsed<Transport> {
        // Beside `args`, a string is the program alone, as in other MCP clients' files, and may
        // hold spaces.
        let mut words = match (&node.value, fields.get("args")) {
            (Value::Text(_), Some(_)) => vec![self.program(node, node.text()?)?],
            _ => self.command(node)?,
        }
        .into_iter();
        Ok(Transport::Stdio {
            command: words
                .next()
                .ok_or_else(|| node.problem("must not be empty"))?,
            args: words
                .chain(fields.or_default("args", process::arguments)?)
                .collect(),
            env: fields.or_default("env", process::environment)?,
        })
    }
}

fn http(node: &Node, fields: &Fields<'_>) -> Parsed<Transport> {
    node.refuse_variables("write the URL in full")?;
    let url = node.string()?;
    if !Url::parse(&url).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
        return Err(node.problem("expected a URL that starts with http:// or https://"));
    }
    Ok(Transport::Http {
        url,
        headers: fields.or_default("headers", |node| node.each(header))?,
    })
}

fn remote(node: &Node) -> Parsed<Transport> {
    let fields = node.fields(&mcp::REMOTE_KEYS)?;
    fields.required("url", |url| http(url, &fields))
}

fn header(member: &Member) -> Parsed<(String, Secret)> {
    let is_token =
        |letter: char| letter.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(letter);
    if member.name.is_empty() || !member.name.chars().all(is_token) || member.node.is_null() {
        return Err(member.problem("a header is written `Name: value`"));
    }
    let node = &member.node;
    node.refuse_variables("write the header's value itself")?;
    let value = node.string()?;
    if value.contains(char::is_control) {
        return Err(node.problem("a header's value is one line, without control characters"));
    }
    Ok((member.name.to_string(), value.into()))
}

/// Tools are named `mcp__<toolset>__<tool>`, which must split in only one way.
pub fn toolset_name(member: &Member) -> Parsed<String> {
    let name = super::name(&member.name, member.line, "a toolset", "-_")?;
    if name.contains("__") || name.starts_with('_') || name.ends_with('_') {
        return Err(member.problem(format!(
            "toolset `{name}` must not hold `__`, or start or end with `_`"
        )));
    }
    if name == "skillgate" {
        return Err(
            member.problem("the toolset name `skillgate` is reserved for Skillgate's own tools")
        );
    }
    Ok(name)
}

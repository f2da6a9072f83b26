//! MCP servers as Docker Agent writes them: under `mcps`, or with no name inside an agent.

use std::collections::BTreeMap;

use skillgate_engine::{Decision, Entry};
use url::Url;

use crate::{Fields, Member, Node, Parsed, Problem, Reader, RuleOrigin, Value};

pub const REMOTE_KEYS: [&str; 4] = ["url", "transport_type", "headers", "oauth"];
const CATALOG: &str = "docker:";

/// Merges in the `mcps` entry that the toolset's `ref` names, and returns the result with that
/// name. The toolset's own keys win.
pub fn resolve<'n>(
    node: &'n Node,
    mcps: &BTreeMap<String, Node>,
) -> Parsed<Option<(Node, &'n str)>> {
    let Some(reference) = node.lookup("ref")? else {
        return Ok(None);
    };
    let name = reference.text()?;
    if name.starts_with(CATALOG) {
        return Ok(None);
    }
    let shared = mcps
        .get(name)
        .ok_or_else(|| reference.problem(format!("`mcps` does not define `{name}`")))?;
    let mut members: Vec<Member> = node
        .pairs()?
        .iter()
        .filter(|member| &*member.name != "ref")
        .cloned()
        .collect();
    for default in shared.pairs()? {
        match members
            .iter_mut()
            .find(|member| member.name == default.name)
        {
            None => members.push(default.clone()),
            Some(own) if own.node.items().next().is_none() => *own = default.clone(),
            Some(own) if &*own.name == "env" => {
                let items = default.node.items().chain(own.node.items());
                own.node.value = Value::List(items.cloned().collect());
            }
            Some(_) => {}
        }
    }
    Ok(Some((
        Node {
            value: Value::Map(members),
            ..node.clone()
        },
        name,
    )))
}

/// Why Skillgate cannot reach this server in the way that Docker Agent would.
pub fn unsupported_reason(
    fields: &Fields<'_>,
    expands_variables: bool,
) -> Parsed<Option<&'static str>> {
    let remote = fields.optional("remote", |node| node.fields(&REMOTE_KEYS))?;
    let of_remote = |key| remote.as_ref().and_then(|remote| remote.get(key));
    let mut texts = ["command", "args", "env", "remote"]
        .into_iter()
        .filter_map(|key| fields.get(key));
    Ok(if let Some(reference) = fields.get("ref") {
        if !reference.text()?.starts_with(CATALOG) {
            return Err(reference.problem("expected `docker:NAME`"));
        }
        Some("it comes from Docker's catalog")
    } else if of_remote("oauth").is_some() {
        Some("it signs in with OAuth")
    } else if of_remote("transport_type")
        .is_some_and(|node| node.text().is_ok_and(|text| text == "sse"))
    {
        Some("it uses the SSE transport")
    } else if fields.get("working_dir").is_some() {
        Some("it has a `working_dir`")
    } else {
        (expands_variables && texts.any(holds_variable))
            .then_some("Skillgate does not expand its variables")
    })
}

fn holds_variable(node: &Node) -> bool {
    match &node.value {
        Value::Null => false,
        Value::Text(_) => node.refuse_variables("").is_err(),
        Value::List(items) => items.iter().any(holds_variable),
        Value::Map(members) => members.iter().any(|member| holds_variable(&member.node)),
    }
}

/// The name by which rules refer to a server defined inside an agent: its `name`, or else that of
/// its program or host.
pub fn name_of(node: &Node, reference: Option<&str>) -> String {
    let text = |path| node.lookup(path).ok()??.items().next()?.text().ok();
    let program = text("command").and_then(|command| command.split(' ').next()?.rsplit('/').next());
    let url = text("remote.url")
        .or(text("url"))
        .and_then(|url| Url::parse(url).ok());
    let written = reference
        .or(text("name"))
        .or(program)
        .or(url.as_ref().and_then(Url::host_str))
        .unwrap_or_default();
    let is_forbidden = |c: char| !c.is_ascii_alphanumeric() && c != '_';
    let plain: String = written
        .replace(is_forbidden, "-")
        .chars()
        .take(60)
        .collect();
    match plain.replace("__", "-").trim_matches('_') {
        "" | "skillgate" => "mcp".to_owned(),
        name => name.to_owned(),
    }
}

impl Reader<'_> {
    /// Docker Agent matches a server's tools by bare name and Skillgate does not, so a glob such as
    /// `delete_*` misses them here. Names without a glob get another warning.
    pub fn warn_of_bare_globs(&mut self, rules: &[Entry], origins: &[RuleOrigin]) {
        for (Entry { decision, rule, .. }, origin) in rules.iter().zip(origins) {
            let tool = rule.text().split(['(', ':']).next().unwrap_or_default();
            let is_bare_glob = tool.contains(['*', '?', '['])
                && !tool.starts_with('*')
                && !tool.starts_with("mcp");
            if is_bare_glob && *decision != Decision::Allow {
                let message = format!(
                    "{decision} rule `{rule}` does not reach the MCP servers that Skillgate runs; \
                     add `mcp:*:{rule}`"
                );
                self.warn(Problem::new(origin.line, message));
            }
        }
    }
}

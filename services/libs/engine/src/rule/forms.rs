//! `Tool`, `Tool(specifier)`, `tool_*` and Docker's `tool:arg=glob`.

use std::sync::OnceLock;

use smallvec::SmallVec;

use super::{Compiled, RuleError, Scope, Selector, command::CommandPattern, malformed};
use crate::{
    ToolKind,
    host::{HostPattern, host_in_url},
    limits,
    path::PathPattern,
    text::{is_name, is_name_byte, listed},
    tools::{NAMES, canonical_name},
    wildcard::Glob,
};

const READ_ONLY: &str = "ReadOnly";

pub fn parse(text: &str) -> Result<Compiled, RuleError> {
    let text = text.trim();
    if text.len() > limits::RULE_BYTES {
        return malformed("the rule is longer than 16 KiB");
    }
    let mut warnings = Vec::new();
    let mut field = None;
    let (selector, scopes) = if text == READ_ONLY {
        (
            Selector::Kind(ToolKind::Shell),
            [Scope::ReadOnly(CommandPattern::parse("*", &mut warnings)?)].into(),
        )
    } else if let Some((tool, rest)) = split_specifier(text) {
        let specifier = rest
            .strip_suffix(')')
            .ok_or_else(|| RuleError::new("the rule must end with a closing parenthesis"))?;
        let selector = selector(if tool == READ_ONLY { "Bash" } else { tool })?;
        let specifier = trim_specifier(specifier);
        field = field_reading(&selector, specifier).map(Box::new);
        let scope = scope(tool, &selector, specifier, field.is_some(), &mut warnings)?;
        (
            selector,
            scope.map_or_else(SmallVec::new, |scope| [scope].into()),
        )
    } else {
        let (tool, conditions) = split_conditions(text)?;
        let selector = selector(
            tool.strip_suffix(":*")
                .filter(|tool| *tool != "mcp")
                .unwrap_or(tool),
        )?;
        let scopes = conditions
            .into_iter()
            .map(|(field, glob)| condition(&selector, field, glob, &mut warnings));
        let scopes = scopes
            .filter_map(Result::transpose)
            .collect::<Result<_, _>>()?;
        (selector, scopes)
    };
    Ok(Compiled {
        text: text.to_owned(),
        selector,
        scopes,
        field,
        broad: OnceLock::new(),
        warnings,
    })
}

/// The field and the glob of `Tool(field:value)`, if the specifier can be read that way.
fn field_reading(selector: &Selector, specifier: &str) -> Option<(String, Glob)> {
    let (name, value) = specifier
        .split_once(':')
        .filter(|(name, value)| is_name(name.as_bytes()) && !value.is_empty())?;
    let is_field = match selector {
        // `timeout:*` and `command:*` have always meant those programs.
        Selector::Kind(ToolKind::Shell) => {
            listed(
                "run_in_background dangerouslyDisableSandbox is_background description",
                name.as_bytes(),
            ) || (value != "*" && listed("timeout command", name.as_bytes()))
        }
        Selector::Kind(ToolKind::Fetch) => listed("url prompt", name.as_bytes()),
        _ => true,
    };
    is_field.then(|| (name.to_owned(), Glob::stars_only(value.trim())))
}

/// The tool, and what follows the opening parenthesis. In Docker's form, parentheses belong to a
/// glob.
pub fn split_specifier(text: &str) -> Option<(&str, &str)> {
    let (tool, rest) =
        text.split_at_checked(text.bytes().position(|byte| matches!(byte, b'(' | b'='))?)?;
    Some((tool, rest.strip_prefix('(')?))
}

/// Trims blanks, but not one that is escaped.
fn trim_specifier(specifier: &str) -> &str {
    if specifier.trim_end().ends_with('\\') {
        specifier.trim_start()
    } else {
        specifier.trim()
    }
}

fn selector(tool: &str) -> Result<Selector, RuleError> {
    if let Some(kind) = ToolKind::of(tool) {
        return Ok(Selector::Kind(kind));
    }
    if tool.is_empty() {
        return malformed("the rule names no tool");
    }
    if tool.ends_with(char::is_whitespace) {
        return malformed("there must be no space after the tool's name");
    }
    if tool.contains(')') {
        return malformed("a closing parenthesis has no opening one");
    }
    if tool.contains(|character: char| character == ',' || character.is_control()) {
        return malformed("a rule names one tool; write a list as separate rules");
    }
    let mut name = canonical_name(tool).into_owned();
    match name.strip_prefix("mcp__") {
        Some("") => return malformed("the rule names no MCP server"),
        Some(server) if !server.contains("__") && !server.ends_with('*') => name.push_str("__*"),
        _ => {}
    }
    let glob = Glob::new(&name);
    if glob.is_literal() {
        return Ok(Selector::Name(name));
    }
    let aliased = NAMES
        .iter()
        .filter(|(_, names)| names.iter().any(|name| glob.is_match(name)));
    Ok(Selector::Glob {
        aliased: aliased.map(|(kind, _)| *kind).collect(),
        glob,
    })
}

fn scope(
    tool: &str,
    selector: &Selector,
    specifier: &str,
    has_field_reading: bool,
    warnings: &mut Vec<String>,
) -> Result<Option<Scope>, RuleError> {
    Ok(Some(match (specifier, selector) {
        ("", _) => {
            return malformed("the parentheses are empty; leave them out to mean every call");
        }
        _ if tool == READ_ONLY => Scope::ReadOnly(CommandPattern::parse(specifier, warnings)?),
        ("*", _) => return Ok(None),
        (_, Selector::Kind(ToolKind::Shell)) => {
            Scope::Command(CommandPattern::parse(specifier, warnings)?)
        }
        ("!", Selector::Kind(kind)) if kind.takes_paths() => {
            return malformed("there is no path after `!`");
        }
        (_, Selector::Kind(kind)) if kind.takes_paths() => match specifier.strip_prefix('!') {
            Some(path) => Scope::Exception(PathPattern::parse_exception(path)?),
            None => Scope::Path(PathPattern::parse(specifier, warnings)?),
        },
        (_, Selector::Kind(ToolKind::Fetch)) if !has_field_reading => {
            host_scope(specifier, warnings)?
        }
        (_, Selector::Kind(ToolKind::Agent | ToolKind::Skill)) => {
            Scope::Name(Glob::stars_only(specifier))
        }
        _ if has_field_reading => Scope::Unsupported,
        _ => {
            warnings.push(format!(
                "a specifier on `{tool}` is not understood: as an allow rule it covers nothing, \
                 and as a deny or ask rule it makes every call of that tool ask"
            ));
            Scope::Unsupported
        }
    }))
}

fn host_scope(specifier: &str, warnings: &mut Vec<String>) -> Result<Scope, RuleError> {
    let text = specifier
        .strip_prefix("domain:")
        .unwrap_or(specifier)
        .trim();
    let host = host_in_url(text);
    let pattern = HostPattern::parse(host)?;
    if host == text {
        return Ok(Scope::Host(pattern));
    }
    warnings.push(format!(
        "a scheme, port or path is not understood: as an allow rule it covers nothing, \
         and as a deny or ask rule it applies to all of `{host}`"
    ));
    Ok(Scope::WholeHost(pattern))
}

type Conditions<'a> = Vec<(&'a str, &'a str)>;

/// A condition starts at each `:name=`, so a glob may hold other colons.
fn split_conditions(text: &str) -> Result<(&str, Conditions<'_>), RuleError> {
    let mut conditions = Vec::new();
    let mut tool = text;
    for (at, _) in text.rmatch_indices(':') {
        let Some((before, rest)) = tool.split_at_checked(at) else {
            continue;
        };
        let field = rest
            .bytes()
            .skip(1)
            .take_while(|&byte| is_name_byte(byte) || byte == b'-')
            .count();
        if let Some((field, glob)) = rest.get(1..=field).zip(
            rest.get(field + 1..)
                .and_then(|rest| rest.strip_prefix('=')),
        ) {
            conditions.push((field, glob));
            tool = before;
        }
    }
    if tool.contains('=')
        || conditions
            .iter()
            .any(|(field, glob)| field.is_empty() || glob.is_empty())
    {
        return malformed("expected `tool:argument=pattern`");
    }
    Ok((tool, conditions))
}

fn condition(
    selector: &Selector,
    field: &str,
    glob: &str,
    warnings: &mut Vec<String>,
) -> Result<Option<Scope>, RuleError> {
    let holder = match selector {
        Selector::Kind(kind) => Some(*kind).filter(|kind| kind.fields().contains(&field)),
        _ => NAMES
            .iter()
            .map(|(kind, _)| *kind)
            .find(|kind| kind.fields().contains(&field)),
    };
    let typed = |warnings: &mut Vec<String>| match holder {
        Some(ToolKind::Shell) => {
            CommandPattern::parse(glob, warnings).map(|pattern| Some(Scope::Command(pattern)))
        }
        Some(kind) if kind.takes_paths() => {
            PathPattern::parse_docker(glob, warnings).map(|path| Some(Scope::Path(path)))
        }
        _ => Ok(None),
    };
    let as_field = |typed: Option<Scope>| Scope::Field {
        name: field.to_owned(),
        glob: Glob::new(glob),
        typed: typed.map(Box::new),
    };
    Ok(match selector {
        Selector::Kind(_) if holder == Some(ToolKind::Shell) && glob == "*" => None,
        Selector::Kind(_) => Some(typed(warnings)?.unwrap_or_else(|| as_field(None))),
        // The meaning depends on which tool is called.
        _ => Some(as_field(
            typed(&mut Vec::new()).unwrap_or(Some(Scope::Unsupported)),
        )),
    })
}

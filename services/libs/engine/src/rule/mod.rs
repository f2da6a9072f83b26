//! Rules.
use crate::tools::{ToolKind, kind_of};

/// Why a text is not a rule.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct RuleError(&'static str);

/// One parsed rule.
#[derive(Debug, Clone, PartialEq)]
pub struct Rule {
    text: String,
    pub(crate) tool: String,
    pub(crate) specifier: Option<String>,
}

const RUNNERS: &str = "bash sh zsh fish csh tcsh dash ksh cmd pwsh powershell ssh eval exec source python python2 python3 node deno tsx bun ruby perl php lua julia r rscript groovy awk gawk cargo npm pnpm yarn make gmake gradle mvn rake task just go npx bunx pnpx uvx pipx dlx";

impl Rule {
    pub fn parse(text: &str) -> Result<Self, RuleError> {
        let text = text.trim();
        let (tool, specifier) = match text.split_once('(') {
            Some((tool, rest)) => {
                (tool, Some(rest.strip_suffix(')').ok_or(RuleError("the closing parenthesis is missing"))?.trim()))
            }
            None => (text.strip_suffix(":*").unwrap_or(text), None),
        };
        if tool.is_empty() || tool.ends_with(' ') || tool.contains(')') || specifier == Some("") {
            return Err(RuleError("expected `Tool` or `Tool(specifier)`"));
        }
        Ok(Self { text: text.into(), tool: tool.into(), specifier: specifier.filter(|s| *s != "*").map(Into::into) })
    }
    pub fn parse_with(text: &str, variables: &[(&str, &str)]) -> Result<Self, RuleError> {
        let mut text = text.to_owned();
        for (name, value) in variables {
            let variable = format!("${{{name}}}");
            if text.contains(&variable) && value.contains(['*', '?', '[']) {
                return Err(RuleError("a variable's value holds a wildcard"));
            }
            text = text.replace(&variable, value);
        }
        if text.contains("${CLAUDE_") { Err(RuleError("a variable has no value here")) } else { Self::parse(&text) }
    }
    pub fn text(&self) -> &str {
        &self.text
    }
    pub fn is_broad(&self) -> bool {
        match (kind_of(&self.tool), &self.specifier) {
            (Some(ToolKind::Agent | ToolKind::Skill), _) | (Some(ToolKind::Shell), None) => true,
            (Some(ToolKind::Shell), Some(pattern)) => {
                let program = pattern.split([' ', ':']).next().unwrap_or_default();
                program.contains('*')
                    || RUNNERS.split(' ').any(|runner| runner == program)
                        && (program == pattern || pattern.contains('*'))
            }
            _ => self.tool == "*",
        }
    }
    pub fn warnings(&self) -> Vec<String> {
        let unsupported = self.specifier.is_some() && kind_of(&self.tool).is_none();
        unsupported.then(|| format!("`{}` takes no specifier", self.tool)).into_iter().collect()
    }
    pub fn names_known_tool(&self) -> bool {
        kind_of(&self.tool).is_some() || self.tool.starts_with("mcp__") || self.tool.contains(['*', '?', '['])
    }
}

/// Rewrites Claude Code's `\(`, `\)` and `\\`.
pub fn unescape_claude_rule(text: &str) -> String {
    text.replace("\\(", "(").replace("\\)", ")").replace("\\\\", "\\")
}

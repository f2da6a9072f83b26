use std::io::Read;

use clap::builder::NonEmptyStringValueParser;
use serde_json::{Value, json};

use crate::commands::Result;

/// The same as the gateway's limit on a request.
const MAX_INPUT_MIB: u64 = 10;

#[derive(clap::Args)]
pub struct CallArgs {
    /// The shell command, in quotes; `-` reads it from standard input
    #[arg(required_unless_present = "tool", conflicts_with = "input")]
    command: Option<String>,
    /// The tool that is called [default: Bash]
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    tool: Option<String>,
    /// The tool's input, a JSON object; `-` reads it from standard input
    #[arg(long, value_name = "JSON", requires = "tool")]
    input: Option<String>,
    /// Treat the tool as one that declares `readOnlyHint`
    #[arg(long)]
    pub read_only_hint: bool,
}

impl CallArgs {
    /// The tool's name and its input.
    pub fn read(&self) -> Result<(String, Value)> {
        let input = match (&self.command, &self.input) {
            (Some(command), _) => json!({ "command": text_or_stdin(command)? }),
            (None, Some(input)) => serde_json::from_str(&text_or_stdin(input)?)
                .map_err(|error| format!("--input is not valid JSON: {error}"))?,
            (None, None) => json!({}),
        };
        if !input.is_object() {
            return Err(
                r#"--input must be a JSON object, such as {"file_path": "README.md"}"#.into(),
            );
        }
        Ok((self.tool.as_deref().unwrap_or("Bash").to_owned(), input))
    }
}

fn text_or_stdin(argument: &str) -> Result<String> {
    if argument != "-" {
        return Ok(argument.to_owned());
    }
    let limit = MAX_INPUT_MIB << 20;
    let mut bytes = Vec::new();
    std::io::stdin()
        .take(limit + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| format!("standard input: {error}"))?;
    if bytes.len() as u64 > limit {
        return Err(
            format!("standard input is larger than the limit of {MAX_INPUT_MIB} MiB").into(),
        );
    }
    // Empty input is refused: an empty command would be allowed, which would hide a broken
    // pipeline.
    if bytes.is_empty() {
        return Err("standard input is empty".into());
    }
    Ok(skillgate_text::decode(&bytes).map_err(|error| format!("standard input: {error}"))?)
}

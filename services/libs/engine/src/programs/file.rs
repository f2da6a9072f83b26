//! A program file as written. Option and operand strings are parsed during deserialisation, so that
//! errors have a line number.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{
    examples::Examples,
    model::{Effect, Kind, Operands, OptionSpec, Skips, Syntax, Wrapper},
    secrets::SecretPlace,
};
use crate::Ignored;

/// The top of a file, or a subcommand's table. The keys from `syntax` on belong at the top.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Table {
    pub effect: Option<Effect>,
    pub aliases: Vec<String>,
    pub options: Vec<OptionSpec>,
    pub leading_options: Vec<OptionSpec>,
    #[serde(rename = "use")]
    pub sets: Vec<String>,
    pub operands: Option<Operands>,
    pub default_operand: Option<String>,
    pub operand_prefixes: Vec<String>,
    pub operand_separators: String,
    pub ordered: bool,
    pub skips: Skips,
    pub wrapper: Option<Wrapper>,
    pub when: Vec<When>,

    pub syntax: Syntax,
    pub similar: Vec<String>,
    pub synonyms: Vec<Vec<String>>,
    pub operand_aliases: Vec<Vec<String>>,
    pub versioned: bool,
    pub version: Option<String>,
    pub bsd: bool,
    pub harmless_options: bool,
    pub repository: bool,
    pub follows_links: bool,
    pub file_prefixes: Vec<String>,
    pub secrets: Vec<SecretPlace>,
    pub option_sets: BTreeMap<String, Vec<OptionSpec>>,
    /// Boxed, since page faults are most of the cost of a file's first use.
    pub commands: BTreeMap<String, Box<Self>>,
    pub examples: Examples,
}

impl Table {
    /// The first key that only the top of a file may have.
    pub fn top_key(&self) -> Option<&'static str> {
        let keys = [
            ("syntax", self.syntax != Syntax::default()),
            ("similar", !self.similar.is_empty()),
            ("synonyms", !self.synonyms.is_empty()),
            ("operand_aliases", !self.operand_aliases.is_empty()),
            ("follows_links", self.follows_links),
            ("file_prefixes", !self.file_prefixes.is_empty()),
            ("versioned", self.versioned),
            ("version", self.version.is_some()),
            ("bsd", self.bsd),
            ("harmless_options", self.harmless_options),
            ("repository", self.repository),
            ("secrets", !self.secrets.is_empty()),
            ("option_sets", !self.option_sets.is_empty()),
            ("commands", !self.commands.is_empty()),
            ("examples", self.examples != Examples::default()),
        ];
        keys.into_iter()
            .find(|(_, is_set)| *is_set)
            .map(|(key, _)| key)
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct When {
    pub option: String,
    pub value: Vec<String>,
    pub without: String,
    pub operand: Vec<String>,
    pub first_operand: Vec<String>,
    pub every_operand: Vec<String>,
    pub at_most: Option<usize>,
    pub effect: Option<Effect>,
    pub operands: Option<Operands>,
    pub default_operand: Option<String>,
    pub skips: Option<Skips>,
    pub values: BTreeMap<String, Kind>,
    pub means: String,
}

/// Parses inside the visitor, so that an error points at the string.
macro_rules! deserialize_from_text {
    ($type:ty, $expected:literal, $parse:ident) => {
        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                struct Text;
                impl serde::de::Visitor<'_> for Text {
                    type Value = $type;

                    fn expecting(
                        &self,
                        formatter: &mut std::fmt::Formatter<'_>,
                    ) -> std::fmt::Result {
                        formatter.write_str($expected)
                    }

                    fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<$type, E> {
                        $parse(text).map_err(|cause| E::custom(format!("in `{text}`: {cause}")))
                    }
                }
                deserializer.deserialize_str(Text)
            }
        }
    };
}

deserialize_from_text!(
    OptionSpec,
    "an option, such as \"-o --output <write>\"",
    option
);
deserialize_from_text!(
    Operands,
    "kinds of word, such as \"text read...\"",
    operands
);

fn kind(name: &str) -> Result<Kind, String> {
    name.parse()
        .map_err(|error: crate::UnknownName| error.to_string())
}

fn operands(text: &str) -> Result<Operands, String> {
    let mut operands = Operands::default();
    for word in text.split_whitespace() {
        match (word.strip_suffix("..."), operands.repeated) {
            (Some(_), Some(_)) => return Err("only one operand may end in `...`".to_owned()),
            (Some(name), None) => operands.repeated = Some(kind(name)?),
            (None, Some(_)) => operands.last.push(kind(word)?),
            (None, None) => operands.first.push(kind(word)?),
        }
    }
    Ok(operands)
}

fn option(text: &str) -> Result<OptionSpec, String> {
    let (words, traits) = text.split_once(':').unwrap_or((text, ""));
    let mut option = OptionSpec {
        spellings: Vec::with_capacity(2),
        ..OptionSpec::default()
    };
    for word in words.split_whitespace() {
        let between = |open, close| {
            word.strip_prefix(open)
                .and_then(|rest: &str| rest.strip_suffix(close))
        };
        if let Some(name) = between('<', '>').or_else(|| between('[', ']')) {
            option.optional |= word.starts_with('[');
            option.values.push(kind(name)?);
        } else if option.values.is_empty() && !word.contains(['<', '>', '[', ']', ',']) {
            option.spellings.push(word.trim_end_matches('=').to_owned());
        } else {
            return Err(
                "expected spellings with spaces between them, then `<kind>` or `[kind]`".to_owned(),
            );
        }
    }
    if option.spellings.is_empty() || option.values.len() > 2 - usize::from(option.optional) {
        return Err(
            "an option has at least one spelling, and at most two values or one optional one"
                .to_owned(),
        );
    }
    for name in traits
        .split(',')
        .map(str::trim)
        .filter(|name| !name.is_empty())
    {
        match name {
            "inert" => option.inert = true,
            "attached" => option.attached = true,
            "separate" => option.separate = true,
            "hidden" => option.hidden = true,
            "no-ignore" => option.no_ignore = true,
            "unfiltered" => option.unfiltered = true,
            "follows-links" => option.follows_links = true,
            _ if let Some(others) = name.strip_prefix("means ") => {
                option.means = others.split_whitespace().map(str::to_owned).collect();
            }
            _ => {
                option.effect = Some(
                    name.parse()
                        .map_err(|_| format!("`{name}` is neither a trait nor an effect"))?,
                )
            }
        }
    }
    Ok(option)
}

impl<'de> Deserialize<'de> for Skips {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "lowercase")]
        enum Skipped {
            Hidden,
            Ignored,
            Gitignored,
            Untracked,
            Unchanged,
        }
        let mut skips = Self::default();
        for skipped in Vec::deserialize(deserializer)? {
            match skipped {
                Skipped::Hidden => skips.hidden = true,
                Skipped::Ignored => skips.ignored = Ignored::Ripgrep,
                Skipped::Gitignored => skips.ignored = Ignored::Git,
                Skipped::Untracked => skips.ignored = Ignored::Untracked,
                Skipped::Unchanged => skips.ignored = Ignored::Unchanged,
            }
        }
        Ok(skips)
    }
}

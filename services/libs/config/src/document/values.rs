//! Reading one value as a type. No message here repeats the value.

use std::time::Duration;

use skillgate_engine::Mode;

use super::{Node, Value};
use crate::{Parsed, Secret};

const MAX_DURATION: Duration = Duration::from_secs(3650 * 24 * 60 * 60);

impl Node {
    /// The scalar exactly as written.
    pub fn raw(&self) -> Parsed<&str> {
        match &self.value {
            Value::Text(scalar) => Ok(&scalar.text),
            Value::Map(_) => Err(self.mismatch("text (in quotes, if it holds `: `)")),
            _ => Err(self.mismatch("text")),
        }
    }

    /// The scalar without surrounding white space, and not empty.
    pub fn text(&self) -> Parsed<&str> {
        match self.raw()?.trim() {
            "" => Err(self.problem("must not be empty")),
            text => Ok(text),
        }
    }

    pub fn string(&self) -> Parsed<String> {
        self.text().map(str::to_owned)
    }

    /// The items of a list. A single value counts as a list of one, and empty items are skipped.
    pub fn items(&self) -> impl Iterator<Item = &Self> {
        let items = match &self.value {
            Value::List(items) => items.as_slice(),
            _ => std::slice::from_ref(self),
        };
        items.iter().filter(|item| !item.is_null())
    }

    /// The items that can be read. The others are noted as mistakes.
    pub fn list<T>(&self, read: impl FnMut(&Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        self.items()
            .map(read)
            .filter_map(|item| self.recover(item).transpose())
            .collect()
    }

    /// Text in which nothing looks like a variable.
    pub fn literal(&self) -> Parsed<String> {
        self.refuse_variables("write the value itself, or use a flag or its environment variable")?;
        self.string()
    }

    pub fn secret(&self) -> Parsed<Secret> {
        self.literal().map(Secret::from)
    }

    /// Taken literally, `${TOKEN}` would be a credential that anyone can guess.
    pub fn refuse_variables(&self, advice: &str) -> Parsed<()> {
        let is_variable = |word: &str| {
            word.strip_prefix('$').is_some_and(|name| {
                !name.is_empty()
                    && name
                        .chars()
                        .all(|letter| letter.is_ascii_uppercase() || letter == '_')
            })
        };
        let text = self.raw()?;
        if text.contains("${") || text.split([' ', '=']).any(is_variable) {
            return Err(self.problem(format!("variables are not expanded in this file; {advice}")));
        }
        Ok(())
    }

    pub fn flag(&self) -> Parsed<bool> {
        match self.text()?.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Ok(true),
            "false" | "no" | "off" | "0" => Ok(false),
            _ => Err(self.problem("expected true or false")),
        }
    }

    pub fn number<T: TryFrom<u64>>(&self, least: u64, most: u64) -> Parsed<T> {
        let number = self.text()?.replace('_', "").parse::<u64>().ok();
        number
            .filter(|number| (least..=most).contains(number))
            .and_then(|number| T::try_from(number).ok())
            .ok_or_else(|| self.problem(format!("expected a whole number from {least} to {most}")))
    }

    pub fn port(&self) -> Parsed<u16> {
        self.number(0, u16::MAX.into())
    }

    pub fn duration(&self) -> Parsed<Duration> {
        let written = self.text()?;
        // `humantime` reads `M` as months, which the lower-casing below would turn into minutes.
        if written
            .split_whitespace()
            .any(|part| part.trim_start_matches(|c: char| !c.is_alphabetic()) == "M")
        {
            return Err(self.problem("`M` could be minutes or months; write `m` or `months`"));
        }
        let duration = match written.parse() {
            Ok(seconds) => Some(Duration::from_secs(seconds)),
            Err(_) => humantime::parse_duration(&written.to_ascii_lowercase()).ok(),
        };
        duration
            .filter(|duration| !duration.is_zero() && *duration <= MAX_DURATION)
            .ok_or_else(|| {
                self.problem(
                    "expected a duration such as `90s`, `24h` or `30d`, above zero and at \
                most 3650 days",
                )
            })
    }

    /// One of a few words, in any letter case.
    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Parsed<T> {
        let written = self.text()?;
        let found = choices
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(written));
        found.map(|(_, value)| *value).ok_or_else(|| {
            let names: Vec<_> = choices
                .iter()
                .map(|(name, _)| format!("`{name}`"))
                .collect();
            self.problem(format!("expected {}", names.join(" or ")))
        })
    }

    pub fn mode(&self) -> Parsed<Mode> {
        self.text()?
            .parse::<Mode>()
            .map_err(|error| self.problem(error.to_string()))
    }
}

//! Reads a call's input. A tree of JSON can be fifty times the size of its text, so only so much of
//! one is built.

use std::fmt;

use serde::de::{Deserializer, Error, MapAccess, Visitor};
use serde_json::{Map, Value, json, value::RawValue};

use crate::{limits, text::tail};

/// The one key of the object that stands for a member which was left out.
const OMITTED: &str = "\0omitted";
/// More values than any limit allows.
const UNCOUNTABLE: usize = 1 << 24;

/// Empty text counts as `{}`. A repeated key is refused, since the host might run the value that
/// was not checked.
///
/// A member that would take the input past its limits is left out, and a small mark takes its place.
/// No allow rule covers the mark, and a deny or ask rule on that member might match it.
pub fn read_input(text: &str) -> serde_json::Result<Value> {
    // Each value but the last takes two bytes or more.
    let fits = text.len() < 2 * limits::INPUT_VALUES
        || (text.len() <= limits::INPUT_BYTES && values_in(text) <= limits::INPUT_VALUES);
    match text.trim_start() {
        "" => Ok(Value::Object(Map::new())),
        object if object.starts_with('{') => {
            let mut reader = serde_json::Deserializer::from_str(object);
            let input = reader.deserialize_map(Members { fits })?;
            reader.end().map(|()| input)
        }
        other if fits => serde_json::from_str(other),
        _ => Err(Error::custom("it is too large, and not an object")),
    }
}

pub fn is_omitted(value: &Value) -> bool {
    value.get(OMITTED).is_some()
}

struct Members {
    fits: bool,
}

impl<'de> Visitor<'de> for Members {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Value, A::Error> {
        let mut object = Map::new();
        let mut room = Room {
            values: limits::INPUT_VALUES,
            bytes: limits::INPUT_BYTES,
        };
        while let Some(key) = members.next_key::<String>()? {
            if object.contains_key(&key) {
                return Err(A::Error::custom(format!("the key `{key}` is there twice")));
            }
            let value = if self.fits {
                members.next_value()?
            } else if object.len() == limits::INPUT_VALUES || key.len() > room.bytes {
                return Err(A::Error::custom("it has too many members"));
            } else {
                room.bytes -= key.len();
                room.read(members.next_value()?).map_err(A::Error::custom)?
            };
            object.insert(key, value);
        }
        Ok(Value::Object(object))
    }
}

/// What an input may still hold.
struct Room {
    values: usize,
    bytes: usize,
}

impl Room {
    fn read(&mut self, member: &RawValue) -> serde_json::Result<Value> {
        let text = member.get();
        let left = self.bytes.checked_sub(text.len()).and_then(|bytes| {
            let values = self.values.checked_sub(values_in(text) - 1)?;
            Some(Self { values, bytes })
        });
        let Some(left) = left else {
            return Ok(json!({ OMITTED: text.len() }));
        };
        *self = left;
        serde_json::from_str(text)
    }
}

fn values_in(text: &str) -> usize {
    count_values(text.as_bytes(), &[])
}

/// At least as many values as a tree of this JSON would have, found without building one.
///
/// The top-level members that `inputs` names count only for as much as [`read_input`] builds.
pub fn count_values(json: &[u8], inputs: &[&str]) -> usize {
    let (mut outside, mut inside) = (1, 0);
    let mut depth = 0_usize;
    let mut is_in_input = false;
    let mut last_string: &[u8] = &[];
    let mut rest = json;
    while let Some((&byte, after)) = rest.split_first() {
        rest = after;
        match byte {
            b'"' => (last_string, rest) = split_string(rest),
            b':' if hides_json(last_string) => {
                *if is_in_input && depth > 1 {
                    &mut inside
                } else {
                    &mut outside
                } += UNCOUNTABLE;
            }
            b':' if depth == 1 => {
                is_in_input = inputs.iter().any(|name| name.as_bytes() == last_string);
            }
            b',' | b'[' | b'{' => {
                depth += usize::from(byte != b',');
                if is_in_input && depth > 1 {
                    inside += 1;
                } else {
                    outside += 1;
                }
            }
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    outside + limits::INPUT_VALUES.min(inside)
}

/// serde_json reads the string under this key of its own as more JSON.
fn hides_json(key: &[u8]) -> bool {
    const KEY: &str = "$serde_json::private::RawValue";
    let decoded = || serde_json::from_slice::<String>(&[b"\"", key, b"\""].concat()).ok();
    let may_be_escaped = (KEY.len()..=6 * KEY.len()).contains(&key.len()) && key.contains(&b'\\');
    key == KEY.as_bytes() || (may_be_escaped && decoded().is_some_and(|key| key == KEY))
}

/// The text up to the closing quote, and what follows that.
fn split_string(text: &[u8]) -> (&[u8], &[u8]) {
    let is_escaped = |before: &[u8]| {
        let backslashes = before.iter().rev().take_while(|&&byte| byte == b'\\');
        backslashes.count() % 2 == 1
    };
    memchr::memchr_iter(b'"', text)
        .map(|at| text.split_at(at))
        .find(|(before, _)| !is_escaped(before))
        .map_or((text, &[]), |(string, rest)| (string, tail(rest, 1)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_counted_outside_strings() {
        for (text, count) in [
            ("7", 1),
            (r#"{"a":[1,2],"b":{"c":null}}"#, 6),
            (r#"["[,{\",", "\\", 3]"#, 4),
            (r#"["never closed,,,"#, 2),
        ] {
            assert_eq!(values_in(text), count, "{text}");
        }
    }

    #[test]
    fn json_inside_a_string_is_not_built_uncounted() {
        let rows = format!("[{}0]", "[0],".repeat(limits::INPUT_VALUES));
        for key in [
            "$serde_json::private::RawValue",
            r"\u0024serde_json::private::RawValue",
        ] {
            let text = format!(r#"{{"rows":{{"{key}":"{rows}"}}}}"#);
            assert!(values_in(&text) >= UNCOUNTABLE);
            assert!(read_input(&text).is_err());
        }
    }

    #[test]
    fn only_a_top_level_input_counts_for_less() {
        let many = vec![0; 3 * limits::INPUT_VALUES];
        let count = |body: Value| count_values(body.to_string().as_bytes(), &["input"]);
        assert_eq!(count(json!({ "input": many })), limits::INPUT_VALUES + 2);
        assert!(count(json!({ "input": 1, "other": many })) > many.len());
        assert!(count(json!({ "other": { "input": many } })) > many.len());
    }

    #[test]
    fn only_the_members_that_do_not_fit_are_left_out() {
        let text = json!({
            "rows": vec![0; 2 * limits::INPUT_VALUES],
            "content": "a".repeat(limits::INPUT_BYTES),
            "paths": ["a", "b"],
        });
        let input = read_input(&text.to_string()).unwrap();
        assert!(is_omitted(&input["rows"]) && is_omitted(&input["content"]));
        assert_eq!(input["paths"], text["paths"]);
        assert_eq!(read_input(&input.to_string()).unwrap(), input);
    }
}

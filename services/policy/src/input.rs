//! Reads a call's input.

use std::fmt;

use serde::de::{Deserializer, Error, MapAccess, Visitor};
use serde_json::{Map, Value};
use skillgate_wire::{Fault, Result};

/// Empty text counts as `{}`. A repeated key is refused, since the host might run the value that
/// was not checked.
pub fn read(json: &str) -> Result<Value> {
    let input = match json.trim_start() {
        "" => Ok(Value::Object(Map::new())),
        object if object.starts_with('{') => {
            let mut reader = serde_json::Deserializer::from_str(object);
            reader
                .deserialize_map(DistinctKeys)
                .and_then(|input| reader.end().map(|()| input))
        }
        other => serde_json::from_str(other),
    };
    input.map_err(|error| Fault::invalid(format!("cannot read the input: {error}")))
}

struct DistinctKeys;

impl<'de> Visitor<'de> for DistinctKeys {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Value, A::Error> {
        let mut object = Map::new();
        while let Some((key, value)) = members.next_entry::<String, Value>()? {
            if object.contains_key(&key) {
                return Err(A::Error::custom(format!("the key `{key}` is there twice")));
            }
            object.insert(key, value);
        }
        Ok(Value::Object(object))
    }
}

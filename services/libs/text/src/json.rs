//! Reads the JSON object in a request's body.

use serde::de::DeserializeOwned;

#[derive(Debug, thiserror::Error)]
pub enum JsonError {
    #[error("the body is not valid JSON: {0}")]
    Syntax(String),
    /// It is JSON, but not of the expected shape.
    #[error("{0}")]
    Shape(String),
}

pub fn without_bom(body: &[u8]) -> &[u8] {
    body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body)
}

/// A blank body is the empty object.
pub fn parse_object<T: DeserializeOwned>(body: &[u8]) -> Result<T, JsonError> {
    let text = match without_bom(body) {
        blank if blank.trim_ascii().is_empty() => b"{}",
        // serde would read an array as a struct's fields in order.
        array if array.trim_ascii_start().starts_with(b"[") => {
            return Err(JsonError::Shape(
                "the body must be a JSON object".to_owned(),
            ));
        }
        text => text,
    };
    // Tracking the path of an error is slow, so only a bad body is read that way.
    if let Ok(value) = serde_json::from_slice(text) {
        return Ok(value);
    }
    let mut reader = serde_json::Deserializer::from_slice(text);
    let syntax = |error: &serde_json::Error| JsonError::Syntax(error.to_string());
    match serde_path_to_error::deserialize(&mut reader) {
        Ok(value) => reader.end().map(|()| value).map_err(|error| syntax(&error)),
        Err(error) if error.inner().is_data() => Err(JsonError::Shape(error.to_string())),
        Err(error) => Err(syntax(error.inner())),
    }
}

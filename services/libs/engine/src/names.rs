//! Enums that are written as one word in files, flags and JSON.

/// A word that names no variant of the enum it was parsed as.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("unknown {what} {given:?}; expected one of: {valid}")]
pub struct UnknownName {
    what: &'static str,
    given: String,
    valid: String,
}

/// Finds a variant by any of its spellings, whatever the letter case and the separator between
/// words.
pub fn parse<T: Copy>(
    what: &'static str,
    table: &[(T, &[&str])],
    given: &str,
) -> Result<T, UnknownName> {
    let letters = |name: &str| name.trim().replace(['-', '_'], "").to_ascii_lowercase();
    let wanted = letters(given);
    let found = table
        .iter()
        .find(|(_, names)| names.iter().any(|name| letters(name) == wanted));
    found.map(|(variant, _)| *variant).ok_or_else(|| {
        let valid: Vec<&str> = table
            .iter()
            .filter_map(|(_, names)| names.first().copied())
            .collect();
        UnknownName {
            what,
            given: given.chars().take(64).collect(),
            valid: valid.join(", "),
        }
    })
}

/// Declares an enum with its spellings, and implements `as_str`, `Display`, `FromStr`, serde and
/// the OpenAPI schema from them.
macro_rules! named {
    ($(#[$meta:meta])* pub enum $type:ident as $what:literal {
        $($(#[$note:meta])* $variant:ident => $name:literal $(| $alias:literal)*,)+
    }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        pub enum $type {
            $($(#[$note])* $variant),+
        }

        impl $type {
            /// The name used in JSON and in messages.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $name),+
                }
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $type {
            type Err = $crate::names::UnknownName;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                let table: &[(Self, &[&str])] = &[$((Self::$variant, &[$name $(, $alias)*])),+];
                match text {
                    $($name => Ok(Self::$variant),)+
                    _ => $crate::names::parse($what, table, text),
                }
            }
        }

        impl utoipa::ToSchema for $type {}

        impl utoipa::PartialSchema for $type {
            fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                use utoipa::openapi::{Object, Type};
                let text = Object::builder().schema_type(Type::String);
                text.enum_values(Some([$($name),+])).into()
            }
        }

        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.as_str())
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}

pub(crate) use named;

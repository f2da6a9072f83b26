//! A tenant's `env`: its own model keys, and where their values come from.

use std::{collections::BTreeMap, path::PathBuf};

use super::process::is_variable_name;
use crate::{Node, Parsed, Reader, Secret, Value};

/// The value of one of a tenant's variables. Only the gateway looks it up, each time that it starts
/// a process.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum EnvValue {
    Text(Secret),
    /// The value of this variable in the gateway's environment.
    Variable(String),
    /// The content of this file, without surrounding white space.
    File(PathBuf),
}

impl Reader<'_> {
    /// A map from names to values, or a list of `NAME=value` and `NAME`, as an agent's `env` is
    /// written.
    pub(super) fn tenant_env(&self, node: &Node) -> Parsed<BTreeMap<String, EnvValue>> {
        let variables = node.list(|item| {
            if let Value::Map(_) = item.value {
                item.each(|member| {
                    let key = name(&member.node, &member.name)?;
                    Ok((key, self.env_value(&member.name, &member.node)?))
                })
            } else if let Some((written, value)) = item.raw()?.split_once('=') {
                Ok(vec![(name(item, written)?, text(item, value)?)])
            } else {
                let name = name(item, item.text()?)?;
                Ok(vec![(name.clone(), EnvValue::Variable(name))])
            }
        })?;
        Ok(variables.into_iter().flatten().collect())
    }

    pub(super) fn env_value(&self, own_name: &str, node: &Node) -> Parsed<EnvValue> {
        match node.value {
            Value::Null => Ok(EnvValue::Variable(own_name.to_owned())),
            Value::Map(_) => {
                let fields = node.fields(&["from_env", "from_file"])?;
                match (fields.get("from_env"), fields.get("from_file")) {
                    (Some(variable), None) => {
                        name(variable, variable.text()?).map(EnvValue::Variable)
                    }
                    (None, Some(file)) => self.path(file).map(EnvValue::File),
                    _ => Err(node.problem("expected either `from_env` or `from_file`")),
                }
            }
            _ => text(node, node.raw()?),
        }
    }
}

fn text(node: &Node, value: &str) -> Parsed<EnvValue> {
    node.refuse_variables("write `NAME: { from_env: OTHER_NAME }`")?;
    Ok(EnvValue::Text(value.to_owned().into()))
}

fn name(node: &Node, text: &str) -> Parsed<String> {
    if !is_variable_name(text) {
        return Err(node.problem("expected one variable's whole name: letters, digits and `_`"));
    }
    Ok(text.to_owned())
}

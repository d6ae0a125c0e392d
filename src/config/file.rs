//! Reads the config file and converts its TOML to a JSON tree.

use std::path::Path;

use serde_json::{Map, Value};

use super::ConfigError;
use crate::json;
use crate::routing::RoutingOverrides;
use crate::truncate;

pub(super) fn read_text(path: &Path) -> Result<String, ConfigError> {
    let failed = |reason: String| ConfigError::in_file(path.display(), reason);
    let bytes = std::fs::read(path).map_err(|error| failed(format!("cannot be read: {error}")))?;
    let text = str::from_utf8(json::without_bom(&bytes));
    text.map(String::from)
        .map_err(|_| failed("is not UTF-8 text; save it as UTF-8".into()))
}

/// Parses TOML into a JSON tree. An error gives only the position and the cause, because the
/// parser's full message quotes the line, which may contain a secret key.
pub(super) fn parse_toml(text: &str) -> Result<Value, String> {
    let table: toml::Table = text.parse().map_err(|error: toml::de::Error| {
        let before = truncate::head(text, error.span().map_or(0, |span| span.start));
        let line = before.split('\n').count();
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        let cause = error.message().trim();
        format!("line {line}, column {column} is not valid TOML: {cause}")
    })?;
    let mut tree = to_json(table.into());
    replace_false_with_null(&mut tree);
    Ok(tree)
}

fn to_json(value: toml::Value) -> Value {
    match value {
        toml::Value::String(text) => text.into(),
        toml::Value::Integer(number) => number.into(),
        toml::Value::Float(number) if number.is_finite() => number.into(),
        toml::Value::Boolean(flag) => flag.into(),
        toml::Value::Array(items) => items.into_iter().map(to_json).collect(),
        toml::Value::Table(table) => {
            Value::from_iter(table.into_iter().map(|(key, value)| (key, to_json(value))))
        }
        // JSON has no dates, and `nan` would become null, which turns a setting off.
        other => other.to_string().into(),
    }
}

/// TOML has no null, so a named router uses `false` to turn off a setting that `[routing]` sets.
fn replace_false_with_null(tree: &mut Value) {
    let routers = tree.get_mut("routers").and_then(Value::as_object_mut);
    let routers = routers.into_iter().flat_map(Map::values_mut);
    for (name, value) in routers.filter_map(Value::as_object_mut).flatten() {
        if *value == false && RoutingOverrides::is_nullable(name) {
            *value = Value::Null;
        }
    }
}

//! Expands `${VAR}` and `${VAR:-default}` in the config file's strings. `$${` is a literal `${`.

use serde_json::Value;

use super::Env;
use crate::json::Invalid;

#[derive(Default)]
pub(super) struct Expansion {
    /// The values of the variables, all of which are treated as secrets.
    pub values: Vec<String>,
    pub invalid: Invalid,
}

/// Expands the strings in `tree`. `from_file` returns whether the value at a path came from the
/// config file; other values are left unchanged.
pub(super) fn expand(tree: &mut Value, env: Env, from_file: impl Fn(&str) -> bool) -> Expansion {
    let mut expansion = Expansion::default();
    expansion.walk("", tree, env, &from_file);
    expansion
}

impl Expansion {
    fn walk(&mut self, path: &str, value: &mut Value, env: Env, from_file: &dyn Fn(&str) -> bool) {
        match value {
            _ if !from_file(path) => {}
            Value::String(text) => match self.expand_string(text, env) {
                Ok(expanded) => *text = expanded,
                Err(message) => self.invalid.add(path, message),
            },
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.walk(&format!("{path}[{index}]"), item, env, from_file);
                }
            }
            Value::Object(fields) => {
                let dot = if path.is_empty() { "" } else { "." };
                for (key, field) in fields {
                    self.walk(&format!("{path}{dot}{key}"), field, env, from_file);
                }
            }
            _ => {}
        }
    }

    fn expand_string(&mut self, mut text: &str, env: Env) -> Result<String, String> {
        let mut out = String::new();
        while let Some((before, after)) = text.split_once("${") {
            // The second condition matches a dollar sign before a template variable, as in
            // "${{input.price}}".
            if before.ends_with('$') || after.starts_with('{') {
                out.extend([before.strip_suffix('$').unwrap_or(before), "${"]);
                text = after;
                continue;
            }
            let (inside, rest) = after
                .split_once('}')
                .ok_or("has a ${ that is never closed; $${ stands for a plain ${")?;
            let (name, default) = inside
                .split_once(":-")
                .map_or((inside, None), |(name, default)| (name, Some(default)));
            let value = env(name).filter(|value| default.is_none() || !value.is_empty());
            let unset = || format!("needs the environment variable {name}, which is not set");
            out.extend([before, value.as_deref().or(default).ok_or_else(unset)?]);
            self.values.extend(value);
            text = rest;
        }
        Ok(out + text)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_are_expanded_once_and_keys_are_not_expanded() {
        let mut tree =
            json!({"${A}": ["x${A}y", "$${A}", "${B:-b}", "${{input}}"], "n": {"m": "${B}"}});
        let expansion = expand(
            &mut tree,
            &|name| (name == "A").then(|| "${B}\"".into()),
            |_| true,
        );
        assert_eq!(tree["${A}"], json!(["x${B}\"y", "${A}", "b", "${{input}}"]));
        assert_eq!(expansion.values, ["${B}\""]);
        assert_eq!(
            expansion.invalid.to_string(),
            "n.m needs the environment variable B, which is not set"
        );
    }
}

//! Overrides values in the config file's tree with flags and environment variables. This happens
//! before validation, so the same rules apply to all three sources.

use std::collections::HashMap;
use std::path::Path;

use serde_json::{Value, json};

use super::{LlmFlags, Overrides, RoutingFlags};

/// Maps the path of each overridden value to the flag and environment variable that can set it.
#[derive(Default)]
pub(super) struct Sources(HashMap<String, String>);

impl Sources {
    pub(super) fn source(&self, field: &str) -> Option<&str> {
        self.0.get(field).map(String::as_str)
    }

    fn add(&mut self, path: String, flag: &str) {
        let variable = flag.to_uppercase().replace('-', "_");
        let source = format!("--{flag} or ROUTER_{variable}");
        self.0.insert(path, source);
    }

    /// Sets a key of a table. If the file has something other than a table at `path`, it is left
    /// unchanged so that validation reports it.
    fn set(&mut self, path: &str, table: &mut Value, key: &str, flag: &str, value: Option<Value>) {
        let Some(value) = value else { return };
        if table.is_object() || table.is_null() {
            table[key] = value;
            self.add(format!("{path}.{key}"), flag);
        }
    }
}

/// Treats an empty value as absent, because Compose files and shells pass an unset variable as an
/// empty string.
fn non_empty(value: &Option<String>) -> Option<&str> {
    value.as_deref().filter(|value| !value.is_empty())
}

fn text(value: &Option<String>) -> Option<Value> {
    non_empty(value).map(Value::from)
}

/// A text that is not a finite number is kept as it is, so that validation reports it.
fn number(text: &str) -> Value {
    let number = text.parse::<f64>().ok().filter(|it| it.is_finite());
    number.map_or(text.into(), Value::from)
}

impl Overrides {
    pub(super) fn file(&self) -> Option<&Path> {
        let path = self.routing.config.as_ref();
        path.filter(|path| !path.is_empty()).map(Path::new)
    }

    pub(super) fn apply(&self, tree: &mut Value) -> Sources {
        let mut sources = Sources::default();
        let (access, routing) = (&self.access, &self.routing);
        let threshold = non_empty(&routing.activation_threshold).map(number);
        let minimum = non_empty(&routing.min_probability).map(number);
        let hosts = non_empty(&access.allowed_hosts);
        let hosts = hosts.map(|hosts| hosts.split(',').map(str::trim).collect());
        let anonymous = access.allow_anonymous.then_some(true.into());
        let mode = text(&routing.tool_execution_mode);
        // Each of these flags is named after its setting.
        for (section, key, value) in [
            ("server", "listen", text(&access.listen)),
            ("server", "allow_anonymous", anonymous),
            ("server", "allowed_hosts", hosts),
            ("server", "log_format", text(&self.log_format)),
            ("routing", "activation_threshold", threshold),
            ("routing", "min_probability", minimum),
            ("routing", "fallback_agent", text(&routing.fallback_agent)),
            ("routing", "tool_execution_mode", mode),
        ] {
            let flag = key.replace('_', "-");
            sources.set(section, &mut tree[section], key, &flag, value);
        }
        let store = text(&self.store);
        sources.set("store", &mut tree["store"], "url", "store", store);
        // An empty key is kept so that start-up fails. Dropping it would leave the server without
        // authentication.
        for (name, role, flag, key) in [
            ("admin", "admin", "admin-key", &self.access.admin_key),
            ("api", "route", "api-key", &self.api_key),
        ] {
            if let Some(key) = key
                && let Some(keys) = ensure_array(&mut tree["keys"])
            {
                sources.add(format!("keys[{}].key", keys.len()), flag);
                keys.push(json!({"name": name, "role": role, "key": key}));
            }
        }
        self.routing.llm.apply(&mut tree["llm"], &mut sources);
        let hands_over = tree["llm"].is_object() && !self.decides_locally;
        self.routing.apply_model(tree, hands_over, &mut sources);
        sources
    }
}

impl LlmFlags {
    fn apply(&self, llm: &mut Value, sources: &mut Sources) {
        let (model, url) = (text(&self.llm), text(&self.llm_url));
        let provider = |model: &Value| Some(model.as_str()?.split_once('/')?.0.to_lowercase());
        // The file's credentials are for the file's provider.
        if let Some((model, table)) = model.as_ref().zip(llm.as_object_mut())
            && !table.contains_key("url")
            && (table.get("model")).is_some_and(|own| provider(own) != provider(model))
        {
            table.retain(|name, _| !matches!(name.as_str(), "api_key" | "headers" | "oauth2"));
        }
        sources.set("llm", llm, "model", "llm", model);
        sources.set("llm", llm, "url", "llm-url", url);
        let key = text(&self.llm_api_key);
        sources.set("llm", llm, "api_key", "llm-api-key", key);
    }
}

impl RoutingFlags {
    /// Applies the model flags. `--model-kind` makes a model of that kind the only one, and the
    /// other flags modify the first remote model, or the first model if all are local. Where nothing
    /// names a model, the local one `hands_over` to `[llm]`.
    fn apply_model(&self, tree: &mut Value, hands_over: bool, sources: &mut Sources) {
        let kind = text(&self.model_kind);
        let remote = [
            ("url", "model-url", text(&self.model_url)),
            ("api_key", "model-api-key", text(&self.model_api_key)),
        ];
        let model = text(&self.model);
        let has_remote_flags = remote.iter().any(|(.., value)| value.is_some());
        if kind.is_none() && model.is_none() && !has_remote_flags && !hands_over {
            return;
        }
        let Some(models) = ensure_array(&mut tree["models"]) else {
            return;
        };
        if let Some(kind) = &kind {
            models.retain(|model| model["kind"] == *kind);
            models.truncate(1);
        }
        if models.is_empty() && hands_over && kind.is_none() && !has_remote_flags {
            models.push(json!({"kind": "local", "target_agreement": 0.95}));
            models.push(json!({"kind": "llm"}));
        } else if models.is_empty() {
            let local = json!({"kind": "local"});
            models.push(if has_remote_flags { json!({}) } else { local });
            sources.add("models[0].kind".into(), "model-kind");
        }
        let is_remote = |model: &Value| model["kind"] != "local" && model["kind"] != "llm";
        let index = models.iter().position(is_remote).unwrap_or(0);
        let path = format!("models[{index}]");
        let any_kind = [("kind", "model-kind", kind), ("model", "model", model)];
        for (key, flag, value) in any_kind.into_iter().chain(remote) {
            sources.set(&path, &mut models[index], key, flag, value);
        }
    }
}

fn ensure_array(value: &mut Value) -> Option<&mut Vec<Value>> {
    if value.is_null() {
        *value = json!([]);
    }
    value.as_array_mut()
}

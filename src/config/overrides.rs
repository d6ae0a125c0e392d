//! Lays flags and environment variables over the config file's tree before anything is checked,
//! so the same rules hold for all three.

use std::path::Path;

use serde_json::{Value, json};

use super::{Overrides, RoutingFlags};

/// The flag behind each value that one gave, by the value's path.
#[derive(Default)]
pub(super) struct Sources(Vec<(String, String)>);

impl Sources {
    pub(super) fn source(&self, field: &str) -> Option<&str> {
        self.0
            .iter()
            .find(|(path, _)| path == field)
            .map(|(_, flag)| flag.as_str())
    }

    fn add(&mut self, path: String, flag: &str) {
        let variable = flag.to_uppercase().replace('-', "_");
        self.0
            .push((path, format!("--{flag} or ROUTER_{variable}")));
    }

    /// Sets a key of a table. Where the file has something else than a table, its error stands.
    fn set(
        &mut self,
        (path, table): (&str, &mut Value),
        key: &str,
        flag: &str,
        value: Option<Value>,
    ) {
        let Some(value) = value else { return };
        if table.is_object() || table.is_null() {
            table[key] = value;
            self.add(format!("{path}.{key}"), flag);
        }
    }
}

/// Compose files and shells pass a variable that is not set as an empty one.
fn given(value: &Option<String>) -> Option<Value> {
    value
        .as_deref()
        .filter(|value| !value.is_empty())
        .map(Value::from)
}

impl Overrides {
    pub(super) fn file(&self) -> Option<&Path> {
        self.routing
            .config
            .as_ref()
            .filter(|path| !path.is_empty())
            .map(Path::new)
    }

    pub(super) fn apply(&self, tree: &mut Value) -> Sources {
        let mut sources = Sources::default();
        let threshold = given(&self.routing.activation_threshold).map(|text| {
            text.as_str()
                .and_then(|text| text.parse::<f64>().ok())
                .filter(|p| p.is_finite())
                .map_or(text, Value::from)
        });
        let hosts = self
            .access
            .allowed_hosts
            .as_deref()
            .filter(|hosts| !hosts.is_empty());
        let hosts = hosts.map(|hosts| hosts.split(',').map(str::trim).collect());
        for (section, key, flag, value) in [
            ("server", "listen", "listen", given(&self.access.listen)),
            (
                "server",
                "allow_anonymous",
                "allow-anonymous",
                self.access.allow_anonymous.then_some(true.into()),
            ),
            ("server", "allowed_hosts", "allowed-hosts", hosts),
            (
                "server",
                "log_format",
                "log-format",
                given(&self.log_format),
            ),
            ("store", "url", "store", given(&self.store)),
            (
                "routing",
                "activation_threshold",
                "activation-threshold",
                threshold,
            ),
            (
                "routing",
                "tool_execution_mode",
                "tool-execution-mode",
                given(&self.routing.tool_execution_mode),
            ),
        ] {
            sources.set((section, &mut tree[section]), key, flag, value);
        }
        // An empty key is kept, to stop start-up: dropping it would leave the server open.
        for (name, role, flag, key) in [
            ("admin", "admin", "admin-key", &self.access.admin_key),
            ("api", "route", "api-key", &self.api_key),
        ] {
            if let Some(key) = key
                && let Some(keys) = list(&mut tree["keys"])
            {
                sources.add(format!("keys[{}].key", keys.len()), flag);
                keys.push(json!({"name": name, "role": role, "key": key}));
            }
        }
        self.routing.apply_model(tree, &mut sources);
        sources
    }
}

impl RoutingFlags {
    /// A kind makes that model the only one. The other flags amend the first remote model.
    fn apply_model(&self, tree: &mut Value, sources: &mut Sources) {
        let kind = given(&self.model_kind);
        let remote = [
            ("url", "model-url", given(&self.model_url)),
            ("api_key", "model-api-key", given(&self.model_api_key)),
        ];
        let (model, for_remote) = (
            given(&self.model),
            remote.iter().any(|(.., value)| value.is_some()),
        );
        if kind.is_none() && model.is_none() && !for_remote {
            return;
        }
        let Some(models) = list(&mut tree["models"]) else {
            return;
        };
        if let Some(kind) = &kind {
            models.retain(|model| model["kind"] == *kind);
            models.truncate(1);
        }
        if models.is_empty() {
            models.push(if for_remote {
                json!({})
            } else {
                json!({"kind": "local"})
            });
            sources.add("models[0].kind".into(), "model-kind");
        }
        let place = models
            .iter()
            .position(|model| model["kind"] != "local")
            .unwrap_or(0);
        let path = format!("models[{place}]");
        for (key, flag, value) in [("kind", "model-kind", kind), ("model", "model", model)]
            .into_iter()
            .chain(remote)
        {
            sources.set((&path, &mut models[place]), key, flag, value);
        }
    }
}

fn list(value: &mut Value) -> Option<&mut Vec<Value>> {
    if value.is_null() {
        *value = json!([]);
    }
    value.as_array_mut()
}

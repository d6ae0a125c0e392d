//! The flags and environment variables that beat the config file. They are laid over its tree
//! before anything is checked, so the same rules hold for all three.

use std::ffi::OsString;
use std::path::Path;

use clap::Args;
use serde_json::{Value, json};

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Settings (each beats the config file)")]
pub(crate) struct Overrides {
    #[command(flatten)]
    pub routing: RoutingFlags,
    /// The address and port to serve on [default: 127.0.0.1:8080]
    #[arg(long, env = "ROUTER_LISTEN", value_name = "ADDRESS")]
    pub listen: Option<String>,
    /// Where agents and conversations are kept: sqlite://FILE, postgres://... or memory [default: sqlite://decision-router.db]
    #[arg(long, env = "ROUTER_STORE", value_name = "URL", hide_env_values = true)]
    pub store: Option<String>,
    /// A key that may do everything. Prefer the variable: other users can see a process's flags
    #[arg(
        long,
        env = "ROUTER_ADMIN_KEY",
        value_name = "KEY",
        hide_env_values = true
    )]
    pub admin_key: Option<String>,
    /// A key that may only route requests
    #[arg(
        long,
        env = "ROUTER_API_KEY",
        value_name = "KEY",
        hide_env_values = true
    )]
    pub api_key: Option<String>,
    /// Serve beyond loopback without keys, so that anyone who can connect may register and call agents
    #[arg(long, env = "ROUTER_ALLOW_ANONYMOUS", value_parser = yes_or_no)]
    pub allow_anonymous: bool,
    /// The host names that clients reach a server without keys by, separated by commas
    #[arg(long, env = "ROUTER_ALLOWED_HOSTS", value_name = "HOSTS")]
    pub allowed_hosts: Option<String>,
    /// How logs are written: plain or json [default: plain]
    #[arg(long, env = "ROUTER_LOG_FORMAT", value_name = "FORMAT")]
    pub log_format: Option<String>,
}

/// The overrides that bear on decisions, which commands that serve nothing take too.
#[derive(Args, Clone, Default)]
pub(crate) struct RoutingFlags {
    /// The TOML config file
    #[arg(long, short, env = "ROUTER_CONFIG", value_name = "FILE")]
    pub config: Option<OsString>,
    /// The one decision model to use: local, systemone, openai-decisions or chat [default: local]
    #[arg(long, env = "ROUTER_MODEL_KIND", value_name = "KIND")]
    pub model_kind: Option<String>,
    /// The remote model's full endpoint
    #[arg(
        long,
        env = "ROUTER_MODEL_URL",
        value_name = "URL",
        hide_env_values = true
    )]
    pub model_url: Option<String>,
    /// The model's name; for local, a hub model or a folder
    #[arg(long, env = "ROUTER_MODEL", value_name = "NAME")]
    pub model: Option<String>,
    /// The remote model's key
    #[arg(
        long,
        env = "ROUTER_MODEL_API_KEY",
        value_name = "KEY",
        hide_env_values = true
    )]
    pub model_api_key: Option<String>,
    /// Call every agent that is at least this probable, and not only the likeliest
    #[arg(
        long,
        env = "ROUTER_ACTIVATION_THRESHOLD",
        value_name = "P",
        allow_negative_numbers = true
    )]
    pub activation_threshold: Option<String>,
    /// How several agents are called: NONE, SEQUENTIAL, PARALLEL or PARALLEL_SUBSCRIBE [default: NONE]
    #[arg(long, env = "ROUTER_TOOL_EXECUTION_MODE", value_name = "MODE")]
    pub tool_execution_mode: Option<String>,
}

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

/// Reads a switch's variable. An empty one is off, and so that no typing error opens a server,
/// an unknown word is refused.
pub(crate) fn yes_or_no(word: &str) -> Result<bool, &'static str> {
    match word.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" | "" => Ok(false),
        _ => Err("it must be true or false"),
    }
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
            .allowed_hosts
            .as_deref()
            .filter(|hosts| !hosts.is_empty());
        let hosts = hosts.map(|hosts| hosts.split(',').map(str::trim).collect());
        for (section, key, flag, value) in [
            ("server", "listen", "listen", given(&self.listen)),
            (
                "server",
                "allow_anonymous",
                "allow-anonymous",
                self.allow_anonymous.then_some(true.into()),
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
            ("admin", "admin", "admin-key", &self.admin_key),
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

//! Reads the config file, overrides it with flags and environment variables, and builds a router.
//! Lower-level modules define their own settings, which this module combines.

mod assemble;
mod decisions;
mod expand;
mod file;
mod flags;
mod overrides;
mod providers;
mod reload;
mod server;
mod teams;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::fmt::Display;
use std::sync::Arc;

pub(crate) use assemble::{Running, StartError};
pub(crate) use decisions::DecisionLogSettings;
pub(crate) use flags::{AccessFlags, LlmFlags, Overrides, RoutingFlags, yes_or_no};
use indexmap::IndexMap;
pub(crate) use reload::{ConfigChanges, RereadError};
use serde_json::Value;
use serde_json::value::RawValue;
pub(crate) use server::{Key, KeyRole, ServerSettings};

use self::file::{parse_toml, read_text};
use crate::agent::{AgentSpec, Team, check_name, name_key, stable_hash};
use crate::chain::{CacheSettings, LlmSettings, ModelSettings};
use crate::conversation::ConversationSettings;
use crate::json::{self, FieldError, Fields, Invalid};
use crate::limits::Limits;
use crate::outbound::{AddressGuard, BreakerSettings, Redactor, Tls, TlsSettings};
use crate::protocols::describes_itself;
use crate::routing::RoutingSettings;
use crate::store::StoreUrl;

/// Looks up an environment variable by its name.
pub(crate) type Env<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Settings that have been validated, both individually and in combination.
pub(crate) struct Config {
    pub server: ServerSettings,
    pub keys: Vec<Key>,
    teams: Vec<Arc<Team>>,
    pub store: StoreUrl,
    pub cache: CacheSettings,
    pub breaker: BreakerSettings,
    pub limits: Limits,
    pub conversations: ConversationSettings,
    pub decisions: DecisionLogSettings,
    pub routing: RoutingSettings,
    pub routers: IndexMap<String, RoutingSettings>,
    /// Empty if no model is configured, in which case the local model is used.
    pub models: Vec<ModelSettings>,
    pub llm: Option<LlmSettings>,
    pub agents: Vec<AgentSpec>,
    tls_files: TlsSettings,
    /// The content of `tls_files`, which [`Self::parse`] does not read.
    tls: Tls,
    /// The values of the config file's `${VAR}` references.
    secrets: Redactor,
    /// The settings as they were written, after overriding and expansion. A reload compares these.
    tree: Value,
    overrides: Overrides,
}

/// All the errors in a configuration, one per line.
#[derive(Debug, thiserror::Error)]
#[error("the configuration is not valid:\n  {}", .0.join("\n  "))]
pub(crate) struct ConfigError(Vec<String>);

impl ConfigError {
    fn in_file(file: impl Display, reason: impl Display) -> Self {
        Self(vec![format!("{file}: {reason}")])
    }
}

impl Config {
    /// Loads the configuration from the config file, the flags and this process's environment.
    pub(crate) fn load(overrides: &Overrides) -> Result<Self, ConfigError> {
        let text = overrides.file().map(read_text).transpose()?;
        Self::from_text(&text.unwrap_or_default(), overrides)
    }

    pub(crate) fn from_text(text: &str, overrides: &Overrides) -> Result<Self, ConfigError> {
        let mut config = Self::parse(text, overrides, &|name| std::env::var(name).ok())?;
        config.tls = config.tls_files.load().map_err(|invalid| {
            let (file, invalid) = (file_name(overrides), invalid.prefixed("tls"));
            let line = |error| error_line(&file, error, &config.secrets);
            ConfigError(invalid.errors().iter().map(line).collect())
        })?;
        Ok(config)
    }

    fn parse(text: &str, overrides: &Overrides, env: Env) -> Result<Self, ConfigError> {
        let file = file_name(overrides);
        let mut tree = parse_toml(text).map_err(|reason| ConfigError::in_file(&file, reason))?;
        // Overrides are applied before expansion, so that the variables in an overridden value do
        // not have to be set.
        let flags = overrides.apply(&mut tree);
        let mut expansion = expand::expand(&mut tree, env, |path| flags.source(path).is_none());
        let secrets = Redactor::default().with(expansion.values.iter().map(String::as_str));
        if let Some(llm) = tree.get_mut("llm").and_then(Value::as_object_mut) {
            let filled = providers::fill_in(llm, env);
            expansion.invalid.check("llm.model", filled);
        }
        let config = Self::from_tree(tree, overrides, &secrets);

        // Any other error in a field with an unset variable follows from that, and is not reported.
        let unset = expansion.invalid.errors();
        let invalid = match config {
            Ok(config) if unset.is_empty() => return Ok(config),
            config => config.err().unwrap_or_default(),
        };
        let is_new = |error: &&FieldError| unset.iter().all(|cause| cause.field != error.field);
        let errors = unset.iter().chain(invalid.errors().iter().filter(is_new));
        let source = |error: &FieldError| flags.source(&error.field).unwrap_or(&file);
        let lines = errors.map(|error| error_line(source(error), error, &secrets));
        Err(ConfigError(lines.collect()))
    }

    fn from_tree(tree: Value, overrides: &Overrides, secrets: &Redactor) -> Result<Self, Invalid> {
        let json = json::raw(&tree);
        Fields::read(&json, |fields| Self::read(fields, tree, overrides, secrets))
    }

    /// Reads every section from `fields`, which are those of `tree`.
    fn read(fields: &mut Fields, tree: Value, overrides: &Overrides, secrets: &Redactor) -> Self {
        let limits = fields.section("limits", Limits::read);
        let server = fields.section("server", ServerSettings::read);
        let keys = fields.each("keys", Key::read).unwrap_or_default();
        if fields.is_clean("server") {
            let keyless = keys.is_empty() && fields.is_clean("keys");
            fields.part("", server.check_access(&keys, keyless));
        }
        let teams = teams::read_teams(fields, &keys);
        let routing = fields.section("routing", |routing| {
            RoutingSettings::default().read_overrides(routing, &limits)
        });
        let tables: IndexMap<String, &RawValue> = fields.get("routers").unwrap_or_default();
        let mut routers = IndexMap::new();
        for (name, json) in tables {
            let path = format!("routers.{name}");
            fields.check(&path, check_name(&name));
            let read = |router: &mut Fields| routing.read_overrides(router, &limits);
            routers.insert(name, fields.nested(&path, Some(json), read));
        }
        let mut config = Self {
            agents: read_agents(fields, &limits, &server.guard, secrets),
            store: fields.section("store", |store| store.get("url").unwrap_or_default()),
            cache: fields.section("cache", CacheSettings::read),
            breaker: fields.section("breaker", BreakerSettings::read),
            conversations: fields.section("conversations", ConversationSettings::read),
            decisions: fields.section("decisions", DecisionLogSettings::read),
            tls_files: fields.section("tls", TlsSettings::read),
            llm: (fields.get("llm")).map(|it| fields.nested("llm", Some(it), LlmSettings::read)),
            models: Vec::new(),
            server,
            keys,
            teams,
            limits,
            routing,
            routers,
            tls: Tls::default(),
            secrets: secrets.clone(),
            tree,
            overrides: overrides.clone(),
        };
        let splits = config.routing.split_input || config.routers.values().any(|it| it.split_input);
        if splits && config.llm.is_none() {
            fields.reject("llm", "is required, because split_input is set");
        }
        let read = |model: &mut Fields| ModelSettings::read(model, config.llm.as_ref());
        config.models = fields.each("models", read).unwrap_or_default();
        if fields.is_clean("models") {
            fields.part("", ModelSettings::check_order(&config.models));
        }
        for (index, model) in config.models.iter_mut().enumerate() {
            let entry = &config.tree["models"][index];
            let llm = (entry["kind"] == "llm").then(|| &config.tree["llm"]);
            model.fingerprint = stable_hash(&(entry, llm));
        }
        config
    }
}

fn error_line(source: &str, error: &FieldError, secrets: &Redactor) -> String {
    format!("{source}: {}", secrets.clean(&error.to_string()))
}

fn file_name(overrides: &Overrides) -> String {
    let file = overrides.file();
    file.map_or("settings".into(), |path| path.display().to_string())
}

fn read_agents(
    fields: &mut Fields,
    limits: &Limits,
    guard: &AddressGuard,
    secrets: &Redactor,
) -> Vec<AgentSpec> {
    let mut names = HashSet::new();
    let agents = fields.each("agents", |agent| {
        let named = agent.has("name");
        let spec = AgentSpec {
            secrets: secrets.clone(),
            ..AgentSpec::read(agent, limits)
        };
        if !named && !describes_itself(spec.protocol) {
            agent.reject("name", "is required");
        } else if !spec.name.is_empty() && !names.insert(name_key(&spec.name)) {
            let rule = "is taken by an earlier agent; names ignore letter case";
            agent.reject("name", rule);
        }
        if !spec.url.is_empty() {
            agent.part("", spec.check_address(guard));
        }
        if let Some(oauth2) = &spec.oauth2 {
            agent.part("", oauth2.check_address(guard));
        }
        spec
    });
    let agents = agents.unwrap_or_default();
    let examples: usize = agents.iter().map(|agent| agent.examples.len()).sum();
    if agents.len() > limits.max_agents || examples > limits.max_examples {
        let rule = "must stay within limits.max_agents and limits.max_examples";
        fields.reject("agents", rule);
    }
    agents
}

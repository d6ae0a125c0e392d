//! Reads the config file again, and compares it with the settings that a server is running with.

use std::path::Path;

use itertools::Itertools;
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::file::read_text;
use super::{Config, ConfigError};

/// The settings of the listener, the log, the store and the budgets, which are set up only once.
/// An empty list stands for every setting of the section.
const READ_AT_START: [(&str, &[&str]); 5] = [
    ("server", &["listen", "log_format", "worker_threads"]),
    ("store", &[]),
    (
        "limits",
        &[
            "max_in_flight",
            "max_buffered_bytes",
            "max_run_bytes",
            "max_run_bytes_per_key",
            "client_timeout_ms",
        ],
    ),
    ("conversations", &[]),
    ("decisions", &[]),
];

/// How the config file differs from the settings that were in use.
#[derive(Serialize, ToSchema)]
pub(crate) struct ConfigChanges {
    /// The sections whose changes are now in effect. `tls` is also listed if only its files changed.
    #[schema(example = json!(["keys"]))]
    pub changed: Vec<String>,
    /// The settings that keep their old values until the server is restarted.
    #[schema(example = json!(["server.listen"]))]
    pub needs_restart: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum RereadError {
    #[error("there is nothing to read again: start the server with --config and a regular file")]
    NoFile,
    #[error("{}", .0.0.join("; "))]
    Invalid(#[from] ConfigError),
}

impl Config {
    /// Returns the settings to run with next: those of the config file as it is now, except for the
    /// ones that need a restart.
    pub(crate) fn reread(&self) -> Result<(Self, ConfigChanges), RereadError> {
        // A pipe is empty the second time, which would reset every setting.
        let is_pipe = |file: &Path| file.metadata().is_ok_and(|it| !it.is_file());
        let file = self.overrides.file().filter(|file| !is_pipe(file));
        let file = file.ok_or(RereadError::NoFile)?;
        let invalid = |reason: &str| ConfigError::in_file(file.display(), reason);
        // An empty file is valid, but it is also what a server sees while an editor saves it.
        let text = read_text(file)?;
        if text.trim().is_empty() {
            return Err(invalid("is empty").into());
        }
        let written = Self::from_text(&text, &self.overrides)?;
        if written.keys.is_empty() && !self.keys.is_empty() {
            let rule =
                "keys must not all be removed from a running server; restart it to let in anyone";
            return Err(invalid(rule).into());
        }
        let mut tree = written.tree;
        let needs_restart = keep_startup_settings(&mut tree, &self.tree);
        let next = Self::from_tree(tree, &self.overrides, &written.secrets);
        let next = Self {
            tls: written.tls,
            ..next.map_err(|errors| invalid(&written.secrets.clean(&errors.to_string())))?
        };
        let mut changed = differing_fields(&next.tree, &self.tree);
        changed.extend((next.tls != self.tls).then(|| "tls".to_owned()));
        let changes = ConfigChanges {
            changed: changed.into_iter().unique().collect(),
            needs_restart,
        };
        Ok((next, changes))
    }
}

/// Sets the settings of `tree` that need a restart to their `running` values, and returns the paths of
/// those that this changes.
fn keep_startup_settings(tree: &mut Value, running: &Value) -> Vec<String> {
    let mut paths = Vec::new();
    for (section, names) in READ_AT_START {
        for name in differing_fields(&tree[section], &running[section]) {
            if names.is_empty() || names.contains(&name.as_str()) {
                paths.push(format!("{section}.{name}"));
                tree[section][&name] = running[section][&name].clone();
            }
        }
    }
    paths
}

/// Returns the names of the fields in which two tables differ.
fn differing_fields(a: &Value, b: &Value) -> Vec<String> {
    let tables = [a, b].into_iter().filter_map(Value::as_object);
    let names = tables.flat_map(|table| table.keys()).unique();
    let is_unset = |value: &Value| match value {
        Value::Object(table) => table.values().all(Value::is_null),
        value => value.is_null(),
    };
    let differs =
        |name: &&String| a[name] != b[name] && !(is_unset(&a[name]) && is_unset(&b[name]));
    names.filter(differs).cloned().collect()
}

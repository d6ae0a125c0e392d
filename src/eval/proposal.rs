//! Renders the tuned settings as TOML that the user can paste into the config file.

use super::Evaluation;
use super::report::{Cascade, Comparison, Tuning};
use crate::chain::{ModelKind, ModelSettings};
use crate::local_model::LocalSettings;

impl Evaluation {
    /// Only lines that are valid in any config file are left uncommented. A setting that belongs
    /// inside an existing entry, whose other keys are not known here, becomes a comment that says
    /// where to put it.
    pub(super) fn toml(&self, tuning: &Tuning) -> String {
        let mut toml = String::new();
        if tuning.changes_mode {
            toml += &mode_warning(&tuning.measures);
        }
        let router = self.options.router.as_ref();
        let table = router.map_or("[routing]".into(), |name| format!("[routers.\"{name}\"]"));
        toml += &match (tuning.min_probability, tuning.activation_threshold) {
            (Some(threshold), _) => format!("{table}\nmin_probability = {threshold}\n"),
            (_, Some(threshold)) => format!("{table}\nactivation_threshold = {threshold}\n"),
            _ => format!("# Keep {table} as it is.\n"),
        };
        if let Some(Cascade { accept_above, .. }) = &tuning.cascade {
            let entry = match &self.options.config.models[..] {
                [] | [_] => {
                    "# In this model's [[models]] entry, if you add a second model after it:\n# "
                }
                // Such an entry has no other keys, so it can be replaced whole.
                [first, ..] if is_default_local(first) => {
                    "# Instead of the first [[models]] entry:\n[[models]]\nkind = \"local\"\n"
                }
                _ => "# In the first [[models]] entry:\n# ",
            };
            toml += &format!("\n{entry}accept_above = {accept_above}\n");
        }
        if !tuning.agent_thresholds.is_empty() {
            toml += "\n# In these agents' own records (--save-agents writes them there):\n";
        }
        for (name, threshold) in &tuning.agent_thresholds {
            toml += &format!("# activation_threshold = {threshold:<4}  # {name}\n");
        }
        toml
    }
}

fn is_default_local(model: &ModelSettings) -> bool {
    model.learning.is_none()
        && matches!(&model.kind, ModelKind::Local(local) if *local == LocalSettings::default())
}

/// The warning is part of the TOML, so that it is pasted along with the setting.
fn mode_warning(measures: &Comparison) -> String {
    let mut warning = String::from(
        "# This changes choice mode to threshold mode, because some cases expect several agents.\n",
    );
    let changes = measures.before.changes_to(&measures.after);
    for change in changes.iter().filter(|it| it.is_worse()) {
        let [from, to] = [change.before, change.after].map(|it| it.unwrap_or(0.0) * 100.0);
        let title = change.title;
        warning += &format!("# Worse: {title} goes from {from:.1}% to {to:.1}%.\n");
    }
    warning
}

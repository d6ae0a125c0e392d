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
        let mut lines = Vec::new();
        if tuning.changes_mode {
            lines.extend(mode_warning(&tuning.measures));
        }
        let router = self.options.router.as_ref();
        let table = router.map_or("[routing]".into(), |name| format!("[routers.\"{name}\"]"));
        lines.push(
            match (tuning.min_probability, tuning.activation_threshold) {
                (Some(threshold), _) => format!("{table}\nmin_probability = {threshold}"),
                (_, Some(threshold)) => format!("{table}\nactivation_threshold = {threshold}"),
                _ => format!("# Keep {table} as it is."),
            },
        );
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
            lines.push(format!("\n{entry}accept_above = {accept_above}"));
        }
        if !tuning.agent_thresholds.is_empty() {
            let heading = "# In these agents' own records (--save-agents writes them there):";
            lines.extend([String::new(), heading.into()]);
        }
        let per_agent = tuning.agent_thresholds.iter();
        lines.extend(
            per_agent.map(|(name, threshold)| {
                format!("# activation_threshold = {threshold:<4}  # {name}")
            }),
        );
        lines.join("\n") + "\n"
    }
}

fn is_default_local(model: &ModelSettings) -> bool {
    model.learning.is_none()
        && matches!(&model.kind, ModelKind::Local(local) if *local == LocalSettings::default())
}

/// The warning is part of the TOML, so that it is pasted along with the setting.
fn mode_warning(measures: &Comparison) -> Vec<String> {
    let mut lines = vec![
        "# This changes choice mode to threshold mode, because some cases expect several agents."
            .to_owned(),
    ];
    for change in measures.before.changes_to(&measures.after) {
        if let (Some(from), Some(to)) = (change.before, change.after)
            && change.is_worse()
        {
            let (title, from, to) = (change.title, from * 100.0, to * 100.0);
            lines.push(format!(
                "# Worse: {title} goes from {from:.1}% to {to:.1}%."
            ));
        }
    }
    lines
}

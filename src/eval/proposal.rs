//! Renders the tuned settings as TOML that the user can paste into the config file.

use super::Evaluation;
use super::report::{Cascade, Comparison, Tuning};

impl Evaluation {
    /// Only lines that are valid in any config file are left uncommented. A setting that belongs
    /// inside an existing entry, whose other keys are not known here, becomes a comment that says
    /// where to put it.
    pub(super) fn toml(&self, tuning: &Tuning) -> String {
        let mut lines = Vec::new();
        if tuning.changes_mode {
            lines.extend(mode_warning(&tuning.measures));
        }
        let thresholds = [
            ("min_probability", tuning.min_probability),
            ("activation_threshold", tuning.activation_threshold),
        ];
        match thresholds
            .iter()
            .find_map(|(name, threshold)| Some((name, (*threshold)?)))
        {
            Some((name, threshold)) => {
                lines.extend([self.toml_table.clone(), format!("{name} = {threshold}")])
            }
            None => lines.push(format!("# Keep {} as it is.", self.toml_table)),
        }
        if let Some(Cascade { accept_above, .. }) = &tuning.cascade {
            let entry = match (
                self.router.chain.stages().len(),
                self.first_model_is_default_local,
            ) {
                (1, _) => {
                    "# In this model's [[models]] entry, if you add a second model after it:\n# "
                }
                (_, true) => {
                    "# Instead of the first [[models]] entry:\n[[models]]\nkind = \"local\"\n"
                }
                (_, false) => "# In the first [[models]] entry:\n# ",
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

/// The warning is part of the TOML, so that it is pasted along with the setting.
fn mode_warning(measures: &Comparison) -> Vec<String> {
    let mut lines = vec![
        "# This changes choice mode to threshold mode, because some cases expect several agents."
            .to_owned(),
    ];
    for (before, after) in measures.before.list().iter().zip(measures.after.list()) {
        if let (Some(from), Some(to)) = (before.value, after.value)
            && after.is_worse_than(before)
        {
            let (title, from, to) = (after.title, from * 100.0, to * 100.0);
            lines.push(format!(
                "# Worse: {title} goes from {from:.1}% to {to:.1}%."
            ));
        }
    }
    lines
}

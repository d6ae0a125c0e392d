//! Tuned settings as TOML to paste.

use super::tune::Cascade;
use super::{Evaluation, Tuning};

impl Evaluation {
    /// Only what is valid in any config file is live; what belongs inside an entry that is there
    /// already, with keys unknown here, is a comment that says where it goes.
    pub(super) fn toml(&self, tuning: &Tuning) -> String {
        let mut lines = Vec::new();
        let bars = [
            ("min_probability", tuning.min_probability),
            ("activation_threshold", tuning.activation_threshold),
        ];
        match bars.iter().find_map(|(name, bar)| Some((name, (*bar)?))) {
            Some((name, bar)) => lines.extend([self.table.clone(), format!("{name} = {bar}")]),
            None => lines.push(format!("# Keep {} as it is.", self.table)),
        }
        if let Some(Cascade { accept_above, .. }) = &tuning.cascade {
            let entry = match (self.router.chain.stages().len(), self.plain_local_first) {
                (1, _) => {
                    "# In this model's [[models]] entry, if you put a second model behind it:\n# "
                }
                (_, true) => {
                    "# In place of the first [[models]] entry:\n[[models]]\nkind = \"local\"\n"
                }
                (_, false) => "# In the first [[models]] entry:\n# ",
            };
            lines.push(format!("\n{entry}accept_above = {accept_above}"));
        }
        if !tuning.agent_thresholds.is_empty() {
            let heading = "# In these agents' own records (--save-agents writes them there):";
            lines.extend([String::new(), heading.into()]);
        }
        let own = tuning.agent_thresholds.iter();
        lines.extend(own.map(|(name, bar)| format!("# activation_threshold = {bar:<4}  # {name}")));
        lines.join("\n") + "\n"
    }
}

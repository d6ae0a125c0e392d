//! What a client that reads one message gets of an outcome besides its text.

use serde_json::{Value, json};

use crate::dispatch::{Part, ResultStatus};
use crate::routing::outcome::Outcome;

impl Outcome {
    /// Adds the warnings of the results to those of the decision.
    pub(crate) fn gather_warnings(&mut self) {
        for result in &self.results {
            let warnings = result.warnings.iter();
            let named = warnings.map(|text| format!("{}: {text}", result.agent));
            self.decision.warnings.extend(named);
        }
    }

    /// Takes the message, and then the data and the files. A merged answer takes the place of the others'
    /// data, but cannot hold their files. All else that the results say becomes the decision's warnings.
    pub(crate) fn take_parts(&mut self) -> Vec<Part> {
        let text = self.message.take().filter(|text| !text.is_empty());
        let mut parts = Vec::from_iter(text.map(|text| Part::Text(text.into())));
        for result in &mut self.results {
            let is_shown = result.is_merge == self.merged.is_some();
            let data = result.output();
            let data = data.filter(|it| is_shown && it.as_json().is_some());
            parts.extend(data.cloned().map(Part::Data));
            parts.extend(result.files.drain(..).map(Part::File));
            if result.truncated {
                result.warnings.push("stopped at its token limit".into());
            }
        }
        self.gather_warnings();
        parts
    }

    /// Returns the status, the agents that answered, and any warnings.
    pub(crate) fn summary(&self) -> Value {
        let answered = self.results.iter().filter(|it| it.reply.is_some());
        let agents = Vec::from_iter(answered.filter(|it| !it.is_merge).map(|it| &it.agent));
        let mut summary = json!({"status": self.status, "agents": agents});
        if !self.decision.warnings.is_empty() {
            summary["warnings"] = json!(self.decision.warnings);
        }
        summary
    }

    /// The agents that wait for the user's answer, even if another has failed.
    pub(crate) fn askers(&self) -> impl Iterator<Item = &str> {
        let results = self.results.iter();
        let asking = results.filter(|it| it.status == ResultStatus::InputRequired);
        asking.map(|it| it.agent.as_str())
    }
}

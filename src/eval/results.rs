//! Writes each case with its result, as JSON Lines that can be read as cases again.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::value::RawValue;

use super::report::is_case_correct;
use super::{Case, Evaluation, Prediction};
use crate::agent::{Content, Turn};

#[derive(Serialize)]
struct SavedCase<'a> {
    input: &'a Content,
    #[serde(skip_serializing_if = "Option::is_none")]
    decision_input: Option<&'a Content>,
    #[serde(skip_serializing_if = "Option::is_none")]
    history: Option<&'a [Turn]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    agents: Option<&'a [String]>,
    expected: Vec<&'a str>,
    #[serde(flatten)]
    other_fields: IndexMap<&'a str, &'a RawValue>,
    result: SavedResult<'a>,
}

#[derive(Serialize)]
struct SavedResult<'a> {
    line: usize,
    correct: bool,
    selected: Vec<&'a str>,
    /// The most probable agent, whether or not it was selected.
    top: Option<&'a str>,
    probabilities: IndexMap<&'a str, f64>,
    none_probability: Option<f64>,
    model: Option<&'a str>,
    duration_ms: f64,
    warnings: &'a [String],
    failure: Option<&'a str>,
}

impl Evaluation {
    pub(super) fn save_results(&self, predictions: &[Prediction], path: &Path) -> io::Result<()> {
        let mut file = BufWriter::new(File::create(path)?);
        for (case, prediction) in self.cases.iter().zip(predictions) {
            serde_json::to_writer(&mut file, &self.saved_case(case, prediction))?;
            file.write_all(b"\n")?;
        }
        file.flush()
    }

    fn saved_case<'a>(&'a self, case: &'a Case, prediction: &'a Prediction) -> SavedCase<'a> {
        let name = |index| self.agents.name(index);
        let stages = self.router.chain.stages();
        // The cases may be the saved results of an earlier run.
        let other_fields = case
            .other_fields
            .iter()
            .filter(|(name, _)| *name != "result");
        SavedCase {
            input: &case.request.input,
            decision_input: case.request.decision_input.as_ref(),
            history: case.request.history.as_deref(),
            agents: case.request.own_agents(),
            expected: case.expected_names(&self.agents),
            other_fields: other_fields
                .map(|(name, json)| (&**name, &**json))
                .collect(),
            result: SavedResult {
                line: case.line,
                correct: is_case_correct(self.mode(), case, prediction),
                selected: prediction.selected.iter().copied().map(name).collect(),
                top: prediction.best().map(name),
                probabilities: prediction
                    .ranked
                    .iter()
                    .map(|&(index, p)| (name(index), p))
                    .collect(),
                none_probability: prediction.none,
                model: prediction.stage.map(|index| stages[index].model.name()),
                duration_ms: prediction.duration_ms,
                warnings: &prediction.warnings,
                failure: prediction.failure.as_deref(),
            },
        }
    }
}

//! Writes each case with its result, as JSON Lines that can be read as cases again.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::report::is_case_correct;
use super::{Case, Evaluation, Prediction};
use crate::json::{compact, raw};

impl Evaluation {
    pub(super) fn save_results(&self, predictions: &[Prediction], path: &Path) -> io::Result<()> {
        let mut file = BufWriter::new(File::create(path)?);
        for (case, prediction) in self.cases.iter().zip(predictions) {
            let mut fields = case.fields.clone();
            fields.insert("expected".into(), raw(&case.expected_names(&self.agents)));
            fields.insert("result".into(), raw(&self.result(case, prediction)));
            writeln!(file, "{}", compact(raw(&fields).get()))?;
        }
        file.flush()
    }

    fn result(&self, case: &Case, prediction: &Prediction) -> Value {
        let name = |index| self.agents.name(index);
        let stages = self.router.chain.stages();
        let probabilities = prediction.ranked.iter().map(|&(index, p)| (name(index), p));
        json!({
            "line": case.line,
            "correct": is_case_correct(self.mode(), case, prediction),
            "selected": Vec::from_iter(prediction.selected.iter().copied().map(name)),
            "top": prediction.best().map(name),
            "probabilities": IndexMap::<_, _>::from_iter(probabilities),
            "none_probability": prediction.none,
            "model": prediction.stage.map(|index| stages[index].model.name()),
            "duration_ms": prediction.duration_ms,
            "warnings": prediction.warnings,
            "failure": prediction.failure,
        })
    }
}

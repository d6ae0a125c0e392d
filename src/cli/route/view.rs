//! A routed request, for people: a bar for each probability, then what the agents answered.

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

use crate::agent::Content;
use crate::cli::terminal::{Paint, harmless, one_line, table};

const BAR_CELLS: usize = 25;
/// Beside the selected agents: enough to show who came close.
const OTHERS_SHOWN: usize = 5;
/// The longest that a name can be, in wide characters.
const NAME_COLUMNS: usize = 128;
const MESSAGE_COLUMNS: usize = 1000;

/// The reply of `POST /route`, or a problem that holds its decision. Enums are read as text,
/// since a newer server may have more values.
#[derive(Deserialize)]
pub(in crate::cli) struct Routed {
    /// A problem has its HTTP status here.
    pub status: Value,
    output: Option<Content>,
    decision: Decision,
    results: Vec<CallResult>,
}

#[derive(Deserialize)]
struct Decision {
    mode: String,
    reason: String,
    fallback_cause: Option<String>,
    model: Option<String>,
    cached: bool,
    duration_ms: f64,
    selected: Vec<String>,
    probabilities: IndexMap<String, f64>,
    none_probability: Option<f64>,
    min_probability: Option<f64>,
    #[serde(default)]
    thresholds: IndexMap<String, f64>,
    #[serde(default)]
    warnings: Vec<String>,
}

#[derive(Deserialize)]
struct CallResult {
    agent: String,
    status: String,
    duration_ms: f64,
    error: Option<CallError>,
}

#[derive(Deserialize)]
struct CallError {
    message: String,
}

fn label(text: &str) -> String {
    one_line(text, NAME_COLUMNS)
}

impl Routed {
    pub(in crate::cli) fn view(&self, paint: Paint) -> String {
        let mut text = self.decision.bars(paint) + &self.decision.summary(paint);
        let many = self
            .output
            .as_ref()
            .filter(|_| self.decision.mode != "choice");
        let many: Option<IndexMap<String, Content>> =
            many.and_then(|outputs| serde_json::from_str(outputs.as_str()).ok());
        for result in &self.results {
            let status = label(&result.status.replace('_', " "));
            let took = paint.dim(&format!("({status}, {:.0} ms)", result.duration_ms));
            text += &format!("\n  {} {took}\n", paint.bold(&label(&result.agent)));
            let output = match &many {
                Some(outputs) => outputs.get(&result.agent),
                None => self.output.as_ref(),
            };
            // The indent keeps an agent's lines from passing for ours.
            for line in output.map(shown).unwrap_or_default().lines() {
                text += format!("    {line}").trim_end();
                text += "\n";
            }
            if let Some(error) = &result.error {
                let message = one_line(&error.message, MESSAGE_COLUMNS);
                text += &format!("    {}\n", paint.bad(&message));
            }
        }
        text
    }
}

/// JSON is laid out, unless that would change one of its numbers.
fn shown(output: &Content) -> String {
    let tree = output.as_json().map(|_| output.to_value());
    let exact =
        tree.filter(|tree| crate::json::raw(tree).get() == crate::json::compact(output.as_str()));
    harmless(&exact.map_or_else(|| output.as_str().to_owned(), |tree| format!("{tree:#}")))
}

impl Decision {
    fn bars(&self, paint: Paint) -> String {
        let agents = self.probabilities.iter().map(|(name, &p)| {
            let needs = self.thresholds.get(name).copied().or(self.min_probability);
            (name.as_str(), p, needs, self.selected.contains(name))
        });
        let none = self.none_probability;
        let none = none.map(|p| ("(none of these)", p, None, false));
        let mut all: Vec<_> = agents.chain(none).collect();
        all.sort_by(|a, b| b.1.total_cmp(&a.1));
        let (total, mut others) = (all.len(), 0..OTHERS_SHOWN);
        all.retain(|&(.., selected)| selected || others.next().is_some());
        let row = |&(name, p, needs, selected): &(&str, f64, Option<f64>, bool)| {
            let filled = ((p * BAR_CELLS as f64).round() as usize).min(BAR_CELLS);
            let (full, empty) = ("█".repeat(filled), "░".repeat(BAR_CELLS - filled));
            let needs = needs.map(|bar| format!("needs {bar}")).unwrap_or_default();
            let (full, remark) = match selected {
                true => (paint.good(&full), paint.good("selected")),
                false => (full, paint.dim(&needs)),
            };
            vec![
                label(name),
                full + &paint.dim(&empty),
                format!("{p:.2}"),
                remark,
            ]
        };
        let mut text = table("  ", "llrl", &Vec::from_iter(all.iter().map(row)));
        if total > all.len() {
            text += &format!(
                "  {}\n",
                paint.dim(&format!("and {} more", total - all.len()))
            );
        }
        text
    }

    fn summary(&self, paint: Paint) -> String {
        let who = match self.selected.is_empty() {
            true => "nobody".to_owned(),
            false => self.selected.join(", "),
        };
        let why = match (self.reason.as_str(), &self.model, &self.fallback_cause) {
            (_, _, Some(cause)) => format!("the fallback, because of {cause}"),
            ("model", Some(model), _) => {
                format!("decided by {model} in {:.0} ms", self.duration_ms)
            }
            (reason, ..) => reason.replace('_', " "),
        };
        let cached = if self.cached { ", cached" } else { "" };
        let line = one_line(&format!("-> {who} ({why}{cached})"), usize::MAX);
        let warnings = self.warnings.iter();
        let warnings =
            warnings.map(|text| format!("  warning: {}\n", one_line(text, MESSAGE_COLUMNS)));
        format!("  {}\n{}", paint.dim(&line), String::from_iter(warnings))
    }
}

//! Renders a routed request for the terminal: a bar chart of the probabilities, then the agents'
//! outputs.

use console::style;
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

use crate::agent::Content;
use crate::cli::terminal::{one_line, sanitize, table};

const BAR_CELLS: usize = 25;
/// How many unselected agents are shown, which is enough to see those that came close.
const OTHERS_SHOWN: usize = 5;
/// The width of the longest valid name, if it consists of wide characters.
const NAME_COLUMNS: usize = 128;
const MESSAGE_COLUMNS: usize = 1000;

/// The reply of `POST /route`, or an error response that contains the decision. Enums are read as
/// strings, since a newer server may have more values.
#[derive(Deserialize)]
pub(in crate::cli) struct Routed {
    /// In an error response, this is the HTTP status code.
    pub status: Value,
    output: Option<Content>,
    merged: Option<Content>,
    decision: DecisionView,
    results: Vec<ResultView>,
}

#[derive(Deserialize)]
struct DecisionView {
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
struct ResultView {
    agent: String,
    status: String,
    input: Option<String>,
    #[serde(default)]
    merge: bool,
    duration_ms: f64,
    error: Option<ErrorView>,
    text: Option<String>,
    #[serde(default)]
    files: Vec<FileView>,
    #[serde(default)]
    truncated: bool,
    #[serde(default)]
    warnings: Vec<String>,
}

#[derive(Deserialize)]
struct FileView {
    name: Option<String>,
    media_type: Option<String>,
    url: Option<String>,
}

#[derive(Deserialize)]
struct ErrorView {
    message: String,
}

fn label(text: &str) -> String {
    one_line(text, NAME_COLUMNS)
}

impl Routed {
    pub(in crate::cli) fn view(&self) -> String {
        let mut text = self.decision.chart() + &self.decision.summary();
        let by_agent = self
            .output
            .as_ref()
            .filter(|_| self.decision.mode != "choice");
        let by_agent: Option<IndexMap<String, Content>> =
            by_agent.and_then(|outputs| serde_json::from_str(outputs.as_str()).ok());
        for result in &self.results {
            let status = label(&result.status.replace('_', " "));
            let took = style(format!("({status}, {:.0} ms)", result.duration_ms)).dim();
            text += &format!("\n  {} {took}\n", style(label(&result.agent)).bold());
            let output = match &by_agent {
                _ if result.merge => self.merged.as_ref(),
                Some(outputs) => outputs.get(&result.agent),
                None => self.output.as_ref().filter(|_| result.status != "declined"),
            };
            // The indent prevents an agent's output from being mistaken for the command's own.
            let agent_text = result.text.as_deref().map(sanitize);
            for part in agent_text.into_iter().chain(output.map(format_output)) {
                for line in part.lines() {
                    text += format!("    {line}").trim_end();
                    text += "\n";
                }
            }
            for note in result.notes() {
                text += &format!("  {}\n", one_line(&note, MESSAGE_COLUMNS));
            }
            if let Some(error) = &result.error {
                let message = one_line(&error.message, MESSAGE_COLUMNS);
                text += &format!("    {}\n", style(message).red());
            }
        }
        text
    }
}

impl ResultView {
    /// One line for the part of a split request, for each file and for each warning.
    fn notes(&self) -> impl Iterator<Item = String> {
        let files = self.files.iter().map(|file| {
            let location = file.url.as_deref().unwrap_or("its content is in --json");
            let known = file.name.iter().chain(&file.media_type).map(String::as_str);
            format!(
                "file: {}",
                Vec::from_iter(known.chain([location])).join(", ")
            )
        });
        let truncated = self
            .truncated
            .then_some("the agent stopped at its token limit");
        let warnings = truncated
            .into_iter()
            .chain(self.warnings.iter().map(String::as_str));
        let part = self.input.iter().map(|part| format!("its part: {part}"));
        part.chain(files)
            .chain(warnings.map(|text| format!("warning: {text}")))
    }
}

/// Pretty-prints JSON output, unless that would change one of its numbers.
fn format_output(output: &Content) -> String {
    let tree = output.as_json().map(|_| output.to_value());
    let exact =
        tree.filter(|tree| crate::json::raw(tree).get() == crate::json::compact(output.as_str()));
    sanitize(&exact.map_or_else(|| output.as_str().to_owned(), |tree| format!("{tree:#}")))
}

impl DecisionView {
    fn chart(&self) -> String {
        let agents = self.probabilities.iter().map(|(name, &p)| {
            let threshold = self.thresholds.get(name).copied().or(self.min_probability);
            (name.as_str(), p, threshold, self.selected.contains(name))
        });
        let none = self.none_probability;
        let none = none.map(|p| ("(none of these)", p, None, false));
        let mut all: Vec<_> = agents.chain(none).collect();
        all.sort_by(|a, b| b.1.total_cmp(&a.1));
        let total = all.len();
        let mut others = 0..OTHERS_SHOWN;
        all.retain(|&(.., selected)| selected || others.next().is_some());
        let row = |&(name, p, threshold, selected): &(&str, f64, Option<f64>, bool)| {
            let filled = ((p * BAR_CELLS as f64).round() as usize).min(BAR_CELLS);
            let (full, empty) = ("█".repeat(filled), "░".repeat(BAR_CELLS - filled));
            let needs = threshold
                .map(|threshold| format!("needs {threshold}"))
                .unwrap_or_default();
            let (full, remark) = if selected {
                (style(full).green(), style("selected").green())
            } else {
                (style(full), style(&*needs).dim())
            };
            let bar = format!("{full}{}", style(empty).dim());
            vec![label(name), bar, format!("{p:.2}"), remark.to_string()]
        };
        let mut text = table("  ", "llrl", &Vec::from_iter(all.iter().map(row)));
        if total > all.len() {
            let more = format!("and {} more", total - all.len());
            text += &format!("  {}\n", style(more).dim());
        }
        text
    }

    fn summary(&self) -> String {
        let agents = if self.selected.is_empty() {
            "nobody".to_owned()
        } else {
            self.selected.join(", ")
        };
        let reason = match (self.reason.as_str(), &self.model, &self.fallback_cause) {
            (_, _, Some(cause)) => format!("the fallback, because of {cause}"),
            ("model", Some(model), _) => {
                format!("decided by {model} in {:.0} ms", self.duration_ms)
            }
            (reason, ..) => reason.replace('_', " "),
        };
        let cached = if self.cached { ", cached" } else { "" };
        let line = one_line(&format!("-> {agents} ({reason}{cached})"), usize::MAX);
        let warnings = self.warnings.iter();
        let warnings =
            warnings.map(|text| format!("  warning: {}\n", one_line(text, MESSAGE_COLUMNS)));
        format!("  {}\n{}", style(line).dim(), String::from_iter(warnings))
    }
}

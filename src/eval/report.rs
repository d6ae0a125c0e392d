//! Builds the report of an evaluation. Serialised, it is the output of `eval --json`.

use std::cmp::Reverse;
use std::sync::atomic::Ordering::Relaxed;

use indexmap::IndexMap;
use serde::Serialize;

use super::metrics::{
    Change, Latency, Measures, PrecisionRecall, Proportion, calibration_error, is_correct,
};
use super::{Case, Evaluation, Prediction};
use crate::decision::Usage;
use crate::routing::Mode;

/// About as many confused pairs as a user would work on at once.
const MAX_CONFUSIONS: usize = 10;
const MAX_SAMPLES: usize = 3;

#[derive(Serialize)]
pub(crate) struct Report {
    pub mode: Mode,
    pub cases: usize,
    /// End-to-end accuracy in choice mode, F1 in threshold mode.
    pub score: f64,
    #[serde(flatten)]
    pub measures: Measures,
    pub calibration_error: Option<f64>,
    pub switches: Accuracy,
    pub stays: Accuracy,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group_by: Option<String>,
    /// In the order in which their values first appear.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<Group>,
    pub undecided: Proportion,
    pub latency_ms: Option<Latency>,
    pub usage: Usage,
    pub models: Vec<ModelReport>,
    pub agents: Vec<AgentReport>,
    pub confusions: Vec<Confusion>,
    pub failures: Vec<MessageCount>,
    pub warnings: Vec<MessageCount>,
    /// Notes about the input files, as opposed to warnings about individual decisions.
    pub notes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tuning: Option<Tuning>,
}

#[derive(Serialize)]
pub(crate) struct Accuracy {
    pub top1: Proportion,
    pub end_to_end: Proportion,
}

/// The cases that have the same value in the field that the report is grouped by.
#[derive(Serialize)]
pub(crate) struct Group {
    /// Null for the cases that have no value.
    pub value: Option<String>,
    pub cases: usize,
    #[serde(flatten)]
    pub measures: Measures,
    pub calibration_error: Option<f64>,
}

#[derive(Serialize)]
pub(crate) struct ModelReport {
    pub name: String,
    pub answered: Proportion,
    pub right: Proportion,
    pub failures: u64,
}

#[derive(Serialize)]
pub(crate) struct AgentReport {
    pub name: String,
    pub expected: usize,
    pub selected: usize,
    #[serde(flatten)]
    pub retrieval: PrecisionRecall,
}

/// A pair of agents that were confused. Null on either side means no agent.
#[derive(Serialize)]
pub(crate) struct Confusion {
    pub expected: Option<String>,
    pub selected: Option<String>,
    pub count: usize,
    pub samples: Vec<SampleInput>,
}

#[derive(Serialize)]
pub(crate) struct SampleInput {
    pub line: usize,
    pub input: String,
}

/// A message, the number of cases that produced it, and the line of the first such case.
#[derive(Serialize)]
pub(crate) struct MessageCount {
    pub message: String,
    pub count: usize,
    pub line: usize,
}

#[derive(Serialize)]
pub(crate) struct Tuning {
    /// The mode that the settings are for, which determines what the scores measure.
    pub mode: Mode,
    /// The score of the current settings.
    pub before: f64,
    /// The score with the proposed shared threshold and `accept_above`.
    pub after: f64,
    /// The score with the agents' own thresholds too, if any are proposed.
    pub after_with_agent_thresholds: Option<f64>,
    /// The score to expect on new cases, by cross-validation.
    pub held_out: f64,
    /// Whether the proposal would move the router from choice mode to threshold mode.
    pub changes_mode: bool,
    pub measures: Comparison,
    /// Null if the current setting scores as well.
    pub min_probability: Option<f64>,
    pub activation_threshold: Option<f64>,
    pub agent_thresholds: IndexMap<String, f64>,
    pub cascade: Option<Cascade>,
    /// Cases that a model failed on while tuning. They count as wrong.
    pub failures: usize,
    pub toml: String,
}

/// The main measures under the current settings, and under the proposed ones.
#[derive(Serialize)]
pub(crate) struct Comparison {
    pub before: Measures,
    pub after: Measures,
    /// The fields of the measures that get worse.
    pub worse: Vec<&'static str>,
}

impl Comparison {
    pub(super) fn new(before: Measures, after: Measures) -> Self {
        let changes = before.changes_to(&after).into_iter();
        let worse = changes.filter(Change::is_worse).map(|it| it.field);
        Self {
            before,
            after,
            worse: worse.collect(),
        }
    }
}

/// The first model's `accept_above`, and how that model performs with it.
#[derive(Serialize)]
pub(crate) struct Cascade {
    pub accept_above: f64,
    pub answered: Proportion,
    pub right: Proportion,
}

type CaseResult<'a> = (&'a Case, &'a Prediction);

impl Evaluation {
    pub(super) fn report(&self, predictions: &[Prediction]) -> Report {
        let mode = self.mode();
        let all = Vec::from_iter(self.cases.iter().zip(predictions));
        let decided = Vec::from_iter(all.iter().copied().filter(|(_, it)| it.failure.is_none()));
        let turns = |switches| {
            let turns = all.iter().filter(|it| it.0.switches == Some(switches));
            let measures = measures(mode, turns);
            let (top1, end_to_end) = (measures.top1, measures.end_to_end);
            Accuracy { top1, end_to_end }
        };
        let mut usage = Usage::default();
        predictions.iter().for_each(|it| usage += it.usage);
        let overall = measures(mode, &all);
        Report {
            mode,
            cases: all.len(),
            score: overall.score(mode),
            measures: overall,
            calibration_error: calibration(mode, &all),
            switches: turns(true),
            stays: turns(false),
            group_by: self.options.group_by.clone(),
            groups: self.groups(&all),
            undecided: Proportion::of(predictions.iter().map(|it| it.failure.is_some())),
            latency_ms: Latency::of(decided.iter().map(|(_, it)| it.duration_ms).collect()),
            usage,
            models: self.models(&all),
            agents: self.agents(&all),
            confusions: self.confusions(&decided),
            failures: count_messages(&all, |it| it.failure.as_slice()),
            warnings: count_messages(&all, |it| &it.warnings),
            notes: self.notes(),
            tuning: None,
        }
    }

    fn groups(&self, all: &[CaseResult]) -> Vec<Group> {
        let Some(field) = &self.options.group_by else {
            return Vec::new();
        };
        let mut members = IndexMap::<_, Vec<CaseResult>>::new();
        for &(case, prediction) in all {
            let value = case.value_of(field, &self.agents);
            members.entry(value).or_default().push((case, prediction));
        }
        let groups = members.into_iter().map(|(value, results)| Group {
            value,
            cases: results.len(),
            measures: measures(self.mode(), &results),
            calibration_error: calibration(self.mode(), &results),
        });
        groups.collect()
    }

    fn models(&self, all: &[CaseResult]) -> Vec<ModelReport> {
        let stages = self.router.chain.stages().iter().enumerate();
        let reports = stages.map(|(index, stage)| {
            let is_answered = |(_, it): &CaseResult| it.stage == Some(index);
            ModelReport {
                name: stage.model.name().to_owned(),
                answered: Proportion::of(all.iter().map(is_answered)),
                right: measures(self.mode(), all.iter().filter(|it| is_answered(it))).end_to_end,
                failures: stage.counts.failures.load(Relaxed),
            }
        });
        reports.collect()
    }

    fn agents(&self, all: &[CaseResult]) -> Vec<AgentReport> {
        let mut counts = vec![PrecisionRecall::default(); self.agents.specs().len()];
        for (case, prediction) in all {
            for &index in &case.expected {
                counts[index].add(1, 0, prediction.selected.contains(&index).into());
            }
            for &index in &prediction.selected {
                counts[index].add(0, 1, 0);
            }
        }
        let report = |(index, retrieval): (usize, PrecisionRecall)| AgentReport {
            name: self.agents.name(index).to_owned(),
            expected: retrieval.expected,
            selected: retrieval.selected,
            retrieval,
        };
        counts.into_iter().enumerate().map(report).collect()
    }

    /// For every wrong case, pairs each agent that was missed with each that was selected in error.
    fn confusions(&self, decided: &[CaseResult]) -> Vec<Confusion> {
        let only_in = |these: &[usize], those: &[usize]| {
            let only = these.iter().filter(|index| !those.contains(index));
            let only: Vec<_> = only.copied().map(Some).collect();
            if only.is_empty() { vec![None] } else { only }
        };
        let mut found = IndexMap::<_, Vec<&Case>>::new();
        for &(case, prediction) in decided {
            // If the router must select an agent, an out-of-scope case is not a confusion.
            let is_forced = self.must_choose() && case.expected.is_empty();
            if is_forced || is_case_correct(self.mode(), case, prediction) {
                continue;
            }
            for missed in only_in(&case.expected, &prediction.selected) {
                for extra in only_in(&prediction.selected, &case.expected) {
                    found.entry((missed, extra)).or_default().push(case);
                }
            }
        }
        found.sort_by_key(|&pair, cases| (Reverse(cases.len()), pair));
        let name = |index: Option<usize>| index.map(|index| self.agents.name(index).to_owned());
        let sample = |case: &&Case| SampleInput {
            line: case.line,
            input: case.request.model_input().as_str().to_owned(),
        };
        let worst = found.into_iter().take(MAX_CONFUSIONS);
        let worst = worst.map(|((missed, extra), cases)| Confusion {
            expected: name(missed),
            selected: name(extra),
            count: cases.len(),
            samples: cases.iter().take(MAX_SAMPLES).map(sample).collect(),
        });
        worst.collect()
    }
}

pub(super) fn is_case_correct(mode: Mode, case: &Case, prediction: &Prediction) -> bool {
    is_correct(mode, &case.expected, prediction.selection())
}

fn measures<'a>(mode: Mode, results: impl IntoIterator<Item = &'a CaseResult<'a>>) -> Measures {
    let mut measures = Measures::default();
    for (case, it) in results {
        measures.add(mode, &case.expected, it.best(), it.selection());
    }
    measures
}

/// Compares each top agent's probability with whether that agent was expected. An out-of-scope case
/// is left out if the model was forced to choose an agent, as its probability then means nothing.
fn calibration(mode: Mode, results: &[CaseResult]) -> Option<f64> {
    calibration_error(results.iter().filter_map(|(case, prediction)| {
        let forced = mode == Mode::Choice && prediction.none.is_none() && case.expected.is_empty();
        let &(best, p) = prediction.ranked.first().filter(|_| !forced)?;
        Some((p, case.expected.contains(&best)))
    }))
}

fn count_messages(all: &[CaseResult], messages: fn(&Prediction) -> &[String]) -> Vec<MessageCount> {
    let mut found = IndexMap::new();
    for (case, prediction) in all {
        for message in messages(prediction) {
            let first = || MessageCount {
                message: message.clone(),
                count: 0,
                line: case.line,
            };
            found.entry(message).or_insert_with(first).count += 1;
        }
    }
    found.sort_by_key(|_, it| Reverse(it.count));
    found.into_values().collect()
}

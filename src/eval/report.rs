//! Builds the report of an evaluation. Serialised, it is the output of `eval --json`.

use std::cmp::Reverse;
use std::sync::atomic::Ordering::Relaxed;

use indexmap::IndexMap;
use serde::Serialize;

use super::metrics::{
    Latency, MeasureCounter, Measures, PairCounts, PrecisionRecall, Proportion, calibration_error,
    is_correct,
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
        let pairs = after.list().into_iter().zip(before.list());
        let worse = pairs.filter(|(after, before)| after.is_worse_than(before));
        Self {
            before,
            after,
            worse: worse.map(|(after, _)| after.field).collect(),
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
        let all = || self.cases.iter().zip(predictions);
        let decided = || all().filter(|(_, prediction)| prediction.failure.is_none());
        let turns = |switches| all().filter(move |(case, _)| case.switches == Some(switches));
        let mut usage = Usage::default();
        predictions
            .iter()
            .for_each(|prediction| usage += prediction.usage);
        let overall = measures(mode, all());
        Report {
            mode,
            cases: predictions.len(),
            score: overall.score(mode),
            measures: overall,
            calibration_error: calibration(mode, all()),
            switches: accuracy(mode, turns(true)),
            stays: accuracy(mode, turns(false)),
            group_by: self.group_by.clone(),
            groups: self.groups(predictions),
            undecided: Proportion::of(
                predictions
                    .iter()
                    .map(|prediction| prediction.failure.is_some()),
            ),
            latency_ms: Latency::of(
                decided()
                    .map(|(_, prediction)| prediction.duration_ms)
                    .collect(),
            ),
            usage,
            models: self.models(predictions),
            agents: self.agents(predictions),
            confusions: self.confusions(decided()),
            failures: count_messages(
                all().map(|(case, prediction)| (case, prediction.failure.as_slice())),
            ),
            warnings: count_messages(
                all().map(|(case, prediction)| (case, prediction.warnings.as_slice())),
            ),
            notes: self.notes.clone(),
            tuning: None,
        }
    }

    fn groups(&self, predictions: &[Prediction]) -> Vec<Group> {
        let Some(field) = &self.group_by else {
            return Vec::new();
        };
        let mut members = IndexMap::<_, Vec<CaseResult>>::new();
        for (case, prediction) in self.cases.iter().zip(predictions) {
            let value = case.value_of(field, &self.agents);
            members.entry(value).or_default().push((case, prediction));
        }
        let groups = members.into_iter().map(|(value, results)| Group {
            value,
            cases: results.len(),
            measures: measures(self.mode(), results.iter().copied()),
            calibration_error: calibration(self.mode(), results.into_iter()),
        });
        groups.collect()
    }

    fn models(&self, predictions: &[Prediction]) -> Vec<ModelReport> {
        let stages = self.router.chain.stages().iter().enumerate();
        let reports = stages.map(|(index, stage)| {
            let is_from_stage = |prediction: &Prediction| prediction.stage == Some(index);
            let answered = self
                .cases
                .iter()
                .zip(predictions)
                .filter(|(_, prediction)| is_from_stage(prediction));
            ModelReport {
                name: stage.model.name().to_owned(),
                answered: Proportion::of(predictions.iter().map(is_from_stage)),
                right: measures(self.mode(), answered).end_to_end,
                failures: stage.counts.failures.load(Relaxed),
            }
        });
        reports.collect()
    }

    fn agents(&self, predictions: &[Prediction]) -> Vec<AgentReport> {
        let mut counts = vec![PairCounts::default(); self.agents.specs().len()];
        for (case, prediction) in self.cases.iter().zip(predictions) {
            for &index in &case.expected {
                counts[index].expected += 1;
                counts[index].both += usize::from(prediction.selected.contains(&index));
            }
            for &index in &prediction.selected {
                counts[index].selected += 1;
            }
        }
        let report = |(index, pairs): (usize, PairCounts)| AgentReport {
            name: self.agents.name(index).to_owned(),
            expected: pairs.expected,
            selected: pairs.selected,
            retrieval: pairs.retrieval(),
        };
        counts.into_iter().enumerate().map(report).collect()
    }

    /// For every wrong case, pairs each agent that was missed with each that was selected in error.
    fn confusions<'a>(&self, decided: impl Iterator<Item = CaseResult<'a>>) -> Vec<Confusion> {
        let only_in = |these: &[usize], those: &[usize]| {
            let only = these.iter().filter(|index| !those.contains(index));
            let only: Vec<_> = only.copied().map(Some).collect();
            if only.is_empty() { vec![None] } else { only }
        };
        let mut found = IndexMap::<_, Vec<&Case>>::new();
        // If the router must select an agent, an out-of-scope case is not a confusion.
        let relevant =
            decided.filter(|(case, _)| !(self.must_choose() && case.expected.is_empty()));
        for (case, prediction) in
            relevant.filter(|(case, prediction)| !is_case_correct(self.mode(), case, prediction))
        {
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

fn measures<'a>(mode: Mode, results: impl Iterator<Item = CaseResult<'a>>) -> Measures {
    let mut counter = MeasureCounter::default();
    for (case, prediction) in results {
        counter.add(
            mode,
            &case.expected,
            prediction.best(),
            prediction.selection(),
        );
    }
    counter.measures()
}

fn accuracy<'a>(mode: Mode, results: impl Iterator<Item = CaseResult<'a>>) -> Accuracy {
    let Measures {
        top1, end_to_end, ..
    } = measures(mode, results);
    Accuracy { top1, end_to_end }
}

fn calibration<'a>(mode: Mode, results: impl Iterator<Item = CaseResult<'a>>) -> Option<f64> {
    calibration_error(
        results.filter_map(|(case, prediction)| calibration_point(mode, case, prediction)),
    )
}

/// Returns the top agent's probability, and whether that agent was expected. An out-of-scope case
/// is left out if the model was forced to choose an agent, as its probability then means nothing.
fn calibration_point(mode: Mode, case: &Case, prediction: &Prediction) -> Option<(f64, bool)> {
    let forced = mode == Mode::Choice && prediction.none.is_none() && case.expected.is_empty();
    let &(best, p) = prediction.ranked.first().filter(|_| !forced)?;
    Some((p, case.expected.contains(&best)))
}

fn count_messages<'a>(all: impl Iterator<Item = (&'a Case, &'a [String])>) -> Vec<MessageCount> {
    let mut found = IndexMap::new();
    for (case, messages) in all {
        for message in messages {
            found.entry(message).or_insert((0, case.line)).0 += 1;
        }
    }
    found.sort_by_key(|_, &(count, _)| Reverse(count));
    let to_count = |(message, (count, line)): (&String, _)| MessageCount {
        message: message.clone(),
        count,
        line,
    };
    found.into_iter().map(to_count).collect()
}

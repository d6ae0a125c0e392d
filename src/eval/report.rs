//! What an evaluation found. Its JSON is the output of `eval --json`.

use std::cmp::Reverse;
use std::sync::atomic::Ordering::Relaxed;

use indexmap::IndexMap;
use serde::Serialize;

use super::measures::{Latency, Pairs, Retrieval, Share, calibration_error, is_right};
use super::{Case, Evaluation, Trial, Tuning};
use crate::decision::Usage;
use crate::routing::Mode;

/// As many as someone would work on at once.
const CONFUSIONS: usize = 10;
const SAMPLES: usize = 3;

#[derive(Serialize)]
pub(crate) struct Report {
    pub mode: Mode,
    pub cases: usize,
    /// End-to-end accuracy in choice mode, F1 in threshold mode.
    pub score: f64,
    #[serde(flatten)]
    pub accuracy: Accuracy,
    pub turned_away: Share,
    pub wrongly_turned_away: Share,
    #[serde(flatten)]
    pub retrieval: Retrieval,
    pub calibration_error: Option<f64>,
    pub switches: Accuracy,
    pub stays: Accuracy,
    pub undecided: Share,
    pub latency_ms: Option<Latency>,
    pub usage: Usage,
    pub models: Vec<ModelReport>,
    pub agents: Vec<AgentReport>,
    pub confusions: Vec<Confusion>,
    pub failures: Vec<Remark>,
    pub warnings: Vec<Remark>,
    /// About the files, not about any one decision.
    pub notes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tuning: Option<Tuning>,
}

#[derive(Serialize)]
pub(crate) struct Accuracy {
    pub top1: Share,
    pub end_to_end: Share,
}

#[derive(Serialize)]
pub(crate) struct ModelReport {
    pub name: String,
    pub answered: Share,
    pub right: Share,
    pub failures: u64,
}

#[derive(Serialize)]
pub(crate) struct AgentReport {
    pub name: String,
    pub expected: usize,
    pub selected: usize,
    #[serde(flatten)]
    pub retrieval: Retrieval,
}

/// Null, on either side, is no agent.
#[derive(Serialize)]
pub(crate) struct Confusion {
    pub expected: Option<String>,
    pub selected: Option<String>,
    pub count: usize,
    pub samples: Vec<Sample>,
}

#[derive(Serialize)]
pub(crate) struct Sample {
    pub line: usize,
    pub input: String,
}

/// A message, how many cases got it, and the line of the first.
#[derive(Serialize)]
pub(crate) struct Remark {
    pub message: String,
    pub count: usize,
    pub line: usize,
}

type Tried<'a> = (&'a Case, &'a Trial);

impl Evaluation {
    pub(super) fn report(&self, trials: &[Trial]) -> Report {
        let mode = self.mode();
        let all = || self.cases.iter().zip(trials);
        let decided = || all().filter(|(_, trial)| trial.failure.is_none());
        let turned_away = |out_of_scope| {
            let cases = all().filter(|(case, _)| case.expected.is_empty() == out_of_scope);
            Share::of(cases.map(|(_, t)| t.failure.is_none() && t.selected.is_empty()))
        };
        let turns = |switches| all().filter(move |(case, _)| case.switches == Some(switches));
        let (mut pairs, mut usage) = (Pairs::default(), Usage::default());
        for (case, trial) in all() {
            pairs.add(&case.expected, &trial.selected);
            usage += trial.usage;
        }
        let (overall, retrieval) = (accuracy(mode, all()), pairs.retrieval());
        let score = retrieval.f1.filter(|_| mode == Mode::Threshold);
        Report {
            mode,
            cases: trials.len(),
            score: score.or(overall.end_to_end.share).unwrap_or(0.0),
            accuracy: overall,
            turned_away: turned_away(true),
            wrongly_turned_away: turned_away(false),
            retrieval,
            calibration_error: calibration_error(all().filter_map(|tried| statement(mode, tried))),
            switches: accuracy(mode, turns(true)),
            stays: accuracy(mode, turns(false)),
            undecided: Share::of(trials.iter().map(|trial| trial.failure.is_some())),
            latency_ms: Latency::of(decided().map(|(_, trial)| trial.duration_ms).collect()),
            usage,
            models: self.models(trials),
            agents: self.agents(trials),
            confusions: self.confusions(decided()),
            failures: remarks(all().map(|(case, trial)| (case, trial.failure.as_slice()))),
            warnings: remarks(all().map(|(case, trial)| (case, trial.warnings.as_slice()))),
            notes: self.notes.clone(),
            tuning: None,
        }
    }

    fn models(&self, trials: &[Trial]) -> Vec<ModelReport> {
        let stages = self.router.chain.stages().iter().enumerate();
        let reports = stages.map(|(place, stage)| {
            let own = |trial: &Trial| trial.stage == Some(place);
            let answered = self.cases.iter().zip(trials).filter(|(_, t)| own(t));
            ModelReport {
                name: stage.model.name().to_owned(),
                answered: Share::of(trials.iter().map(own)),
                right: accuracy(self.mode(), answered).end_to_end,
                failures: stage.counts.failures.load(Relaxed),
            }
        });
        reports.collect()
    }

    fn agents(&self, trials: &[Trial]) -> Vec<AgentReport> {
        let mut each = vec![Pairs::default(); self.roster.specs().len()];
        for (case, trial) in self.cases.iter().zip(trials) {
            for &place in &case.expected {
                each[place].expected += 1;
                each[place].both += usize::from(trial.selected.contains(&place));
            }
            for &place in &trial.selected {
                each[place].selected += 1;
            }
        }
        let report = |(place, pairs): (usize, Pairs)| AgentReport {
            name: self.roster.name(place).to_owned(),
            expected: pairs.expected,
            selected: pairs.selected,
            retrieval: pairs.retrieval(),
        };
        each.into_iter().enumerate().map(report).collect()
    }

    /// Pairs each agent that a wrong case missed with each that it got in error.
    fn confusions<'a>(&self, decided: impl Iterator<Item = Tried<'a>>) -> Vec<Confusion> {
        let only_in = |these: &[usize], those: &[usize]| {
            let only = these.iter().filter(|place| !those.contains(place));
            let only: Vec<_> = only.copied().map(Some).collect();
            if only.is_empty() { vec![None] } else { only }
        };
        let mut found = IndexMap::<_, Vec<&Case>>::new();
        // A router that may turn nothing away has not confused what it had to send somewhere.
        let fair = decided.filter(|(case, _)| !(self.must_choose() && case.expected.is_empty()));
        for (case, trial) in fair.filter(|&tried| !right(self.mode(), tried)) {
            for missed in only_in(&case.expected, &trial.selected) {
                for extra in only_in(&trial.selected, &case.expected) {
                    found.entry((missed, extra)).or_default().push(case);
                }
            }
        }
        found.sort_by_key(|&pair, cases| (Reverse(cases.len()), pair));
        let name = |place: Option<usize>| place.map(|place| self.roster.name(place).to_owned());
        let sample = |case: &&Case| Sample {
            line: case.line,
            input: case.request.model_input().as_str().to_owned(),
        };
        let worst = found.into_iter().take(CONFUSIONS);
        let worst = worst.map(|((missed, extra), cases)| Confusion {
            expected: name(missed),
            selected: name(extra),
            count: cases.len(),
            samples: cases.iter().take(SAMPLES).map(sample).collect(),
        });
        worst.collect()
    }
}

fn right(mode: Mode, (case, trial): Tried) -> bool {
    let selected = trial.failure.is_none().then_some(&*trial.selected);
    is_right(mode, &case.expected, selected)
}

fn accuracy<'a>(mode: Mode, tried: impl Iterator<Item = Tried<'a>> + Clone) -> Accuracy {
    let in_scope = tried.clone().filter(|(case, _)| !case.expected.is_empty());
    let first = |(case, trial): Tried| trial.best().is_some_and(|p| case.expected.contains(&p));
    Accuracy {
        top1: Share::of(in_scope.map(first)),
        end_to_end: Share::of(tried.map(|tried| right(mode, tried))),
    }
}

/// The best agent's probability, and whether it was right. A model that had to choose an agent
/// for a request that none fits has stated nothing about it.
fn statement(mode: Mode, (case, trial): Tried) -> Option<(f64, bool)> {
    let forced = mode == Mode::Choice && trial.none.is_none() && case.expected.is_empty();
    let &(best, p) = trial.ranked.first().filter(|_| !forced)?;
    Some((p, case.expected.contains(&best)))
}

fn remarks<'a>(all: impl Iterator<Item = (&'a Case, &'a [String])>) -> Vec<Remark> {
    let mut found = IndexMap::new();
    for (case, messages) in all {
        for message in messages {
            found.entry(message).or_insert((0, case.line)).0 += 1;
        }
    }
    found.sort_by_key(|_, &(count, _)| Reverse(count));
    let remark = |(message, (count, line)): (&String, _)| Remark {
        message: message.clone(),
        count,
        line,
    };
    found.into_iter().map(remark).collect()
}

//! Measures a router on labelled cases, and tunes it. Each case is a dry run through the code
//! that serves `POST /route`.

mod cases;
mod files;
mod fit;
mod measures;
mod proposal;
mod report;
mod roster;
mod trial;
mod tune;

use std::sync::Arc;

use cases::Case;
pub(crate) use files::{FileError, TextFile, decode};
use indicatif::ProgressBar;
pub(crate) use measures::Share;
pub(crate) use report::{Remark, Report};
use roster::Roster;
use trial::Trial;
pub(crate) use tune::Tuning;

use crate::config::Config;
use crate::decision::local::LocalSettings;
use crate::decision::{ModelKind, ModelSettings};
use crate::registry::Rules;
use crate::routing::{Mode, Router};

/// Keeps a remote model busy, and stays under the rate limits of providers' lowest tiers.
const REMOTE_CONCURRENCY: usize = 8;

#[derive(Debug, thiserror::Error)]
pub(crate) enum EvalError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("there are no agents: name a file of them with --agents, or a --config that has some")]
    NoAgents,
    #[error("--tune needs at least {min} cases, got {0}", min = tune::MIN_CASES)]
    TooFewCases(usize),
    #[error("there is nothing to tune: no model gave probabilities")]
    NoProbabilities,
    #[error("{0}")]
    Start(String),
}

/// What to evaluate.
pub(crate) struct Plan {
    /// Its `routing` holds the settings under evaluation.
    pub config: Config,
    /// The named router that those settings are of.
    pub router: Option<String>,
    pub agents: Option<TextFile>,
    pub cases: TextFile,
    pub concurrency: Option<usize>,
    pub tune: bool,
    pub progress: ProgressBar,
}

pub(crate) struct Evaluation {
    router: Arc<Router>,
    pub roster: Roster,
    cases: Vec<Case>,
    notes: Vec<String>,
    /// The heading in the config file under which tuned settings belong.
    table: String,
    /// Whether the first model is `local` with no keys of its own, so that its entry can be rewritten.
    plain_local_first: bool,
    concurrency: usize,
    tune: bool,
    progress: ProgressBar,
}

impl Evaluation {
    /// Reads the files, then loads the models.
    pub(crate) async fn prepare(plan: Plan) -> Result<Self, EvalError> {
        let config = &plan.config;
        let roster = Roster::read(&config.agents, plan.agents.as_ref(), &config.limits)?;
        if roster.specs().len() == 0 {
            return Err(EvalError::NoAgents);
        }
        let (drafts, ignored) = cases::read(&plan.cases, &roster)?;
        if plan.tune && drafts.len() < tune::MIN_CASES {
            return Err(EvalError::TooFewCases(drafts.len()));
        }
        let rules = Rules {
            limits: config.limits,
            breaker: config.breaker,
            client: None,
        };
        let router = config
            .router_over(roster.entries(&rules), None, rules)
            .await;
        let router = router.map_err(|error| EvalError::Start(error.to_string()))?;
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let mut models = config.models.iter();
        let usual = match models.any(|model| matches!(model.kind, ModelKind::Remote(_))) {
            true => REMOTE_CONCURRENCY,
            false => cores,
        };
        let mut evaluation = Self {
            cases: cases::check(drafts, &plan.cases, &roster, &router)?,
            router: Arc::new(router),
            roster,
            notes: Vec::new(),
            table: plan
                .router
                .map_or("[routing]".into(), |name| format!("[routers.\"{name}\"]")),
            plain_local_first: config.models.first().is_some_and(is_plain_local),
            concurrency: plan.concurrency.unwrap_or(usual),
            tune: plan.tune,
            progress: plan.progress,
        };
        evaluation.notes = evaluation.notes(config, Vec::from_iter(ignored));
        Ok(evaluation)
    }

    pub(crate) async fn run(&self) -> Result<Report, EvalError> {
        let trials = self.trials(&self.router).await;
        let mut report = self.report(&trials);
        if self.tune && report.undecided.count < report.cases {
            report.tuning = Some(self.tune(&trials, &report).await?);
        }
        Ok(report)
    }

    fn mode(&self) -> Mode {
        match self.router.settings.activation_threshold {
            Some(_) => Mode::Threshold,
            None => Mode::Choice,
        }
    }

    fn must_choose(&self) -> bool {
        self.mode() == Mode::Choice && self.router.settings.min_probability.is_none()
    }

    /// What would make the figures mislead someone who did not know it.
    fn notes(&self, config: &Config, ignored: Vec<String>) -> Vec<String> {
        let count = |holds: &dyn Fn(&Case) -> bool| self.cases.iter().filter(|c| holds(c)).count();
        let specs = self.roster.specs();
        let examples: std::collections::HashSet<&str> = specs
            .flat_map(|spec| spec.examples.iter().map(String::as_str))
            .collect();
        let choice = self.mode() == Mode::Choice;
        let forced = self.must_choose();
        let counted = [
            (
                count(&|case| examples.contains(case.request.model_input().as_str())),
                "cases that are also an agent's example, which flatters the figures",
            ),
            (
                count(&|case| choice && case.expected.len() > 1),
                "cases that expect several agents, of which only --activation-threshold can select more than one",
            ),
            (
                count(&|case| forced && case.expected.is_empty()),
                "out-of-scope cases, which only --min-probability can turn away",
            ),
            (
                config.agents.iter().filter(|a| a.name.is_empty()).count(),
                "agents of the config file that are left out, because only a call would tell their name",
            ),
        ];
        let counted = counted.into_iter().filter(|&(count, _)| count > 0);
        let mut notes: Vec<_> = counted.map(|(n, what)| format!("{what}: {n}")).collect();
        if !ignored.is_empty() {
            notes.push(format!("ignored in the cases: {}", ignored.join(", ")));
        }
        notes
    }
}

fn is_plain_local(model: &ModelSettings) -> bool {
    matches!(&model.kind, ModelKind::Local(local) if *local == LocalSettings::default())
}

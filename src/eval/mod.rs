//! Evaluates a router on labelled cases, and tunes its thresholds. Each case is a dry run through
//! the code that serves `POST /route`.

mod agents;
mod cases;
mod examples;
mod files;
mod fit;
mod metrics;
mod prediction;
mod proposal;
mod report;
mod results;
mod tasks;
mod tune;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use agents::AGENTS;
use agents::AgentSet;
pub(crate) use cases::CASES;
use cases::Case;
pub(crate) use files::{FileError, TextFile};
use indicatif::ProgressBar;
pub(crate) use metrics::{Latency, PrecisionRecall, Proportion};
use prediction::Prediction;
pub(crate) use report::{Comparison, Group, MessageCount, Report, Tuning};
pub(crate) use tasks::read_tasks;

use crate::chain::ModelKind;
use crate::config::Config;
use crate::registry::RegistrySettings;
use crate::routing::{Mode, Router};

/// High enough to keep a remote model busy, and low enough for the rate limits of providers'
/// lowest tiers.
const REMOTE_CONCURRENCY: usize = 8;

#[derive(Debug, thiserror::Error)]
pub(crate) enum EvalError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error(
        "there are no agents: pass an agents file with --agents, or a --config file that defines some"
    )]
    NoAgents,
    #[error("--tune needs at least {min} cases, got {0}", min = tune::MIN_CASES)]
    TooFewCases(usize),
    #[error("there is nothing to tune: no model gave probabilities")]
    NoProbabilities,
    #[error("{0}")]
    Start(String),
    #[error("cannot read tasks from {path}: {1}", path = .0.display())]
    Tasks(PathBuf, String),
    #[error("cannot write {path}: {1}", path = .0.display())]
    Write(PathBuf, std::io::Error),
}

impl EvalError {
    fn start(error: impl ToString) -> Self {
        Self::Start(error.to_string())
    }
}

/// What to evaluate.
pub(crate) struct EvalOptions {
    /// `config.routing` holds the settings under evaluation.
    pub config: Config,
    /// The named router that those settings come from, if any.
    pub router: Option<String>,
    pub agents: Option<TextFile>,
    pub cases: TextFile,
    pub concurrency: Option<usize>,
    /// The field or column by whose values the cases are also scored.
    pub group_by: Option<String>,
    pub tune: bool,
    /// Counts the agents whose examples have been generated.
    pub example_progress: ProgressBar,
    /// Counts the decisions.
    pub progress: ProgressBar,
}

pub(crate) struct Evaluation {
    router: Arc<Router>,
    pub agents: AgentSet,
    cases: Vec<Case>,
    /// What there was to note about reading the cases and generating examples.
    notes: Vec<String>,
    options: EvalOptions,
}

impl Evaluation {
    /// Reads the files, then loads the models and any generated examples.
    pub(crate) async fn prepare(mut options: EvalOptions) -> Result<Self, EvalError> {
        let config = &options.config;
        let agents = AgentSet::read(&config.agents, options.agents.as_ref(), &config.limits)?;
        if agents.specs().len() == 0 {
            return Err(EvalError::NoAgents);
        }
        let unchecked = cases::read(&options.cases, &agents)?;
        let mut ignored = cases::other_fields(&unchecked);
        if let Some(field) = &mut options.group_by {
            *field = cases::find_field(field, &ignored).map_err(|it| options.cases.error(it))?;
        }
        ignored.retain(|name| Some(name) != options.group_by.as_ref() && name != "key_tags");
        if options.tune && unchecked.len() < tune::MIN_CASES {
            return Err(EvalError::TooFewCases(unchecked.len()));
        }
        let registry_settings = RegistrySettings {
            limits: config.limits,
            breaker: config.breaker,
            generates_examples: config.example_llm().is_some(),
            ..RegistrySettings::default()
        };
        let entries = agents.entries(&registry_settings);
        let router = config.router_with_agents(entries, None, registry_settings);
        let router = router.await.map_err(EvalError::start)?;
        router.chain.disable_load_shedding();
        let cases = cases::check(unchecked, &options.cases, &agents, &router)?;
        let mut notes = Vec::new();
        if !ignored.is_empty() {
            let names = Vec::from_iter(ignored).join(", ");
            notes.push(format!("ignored in the cases: {names}"));
        }
        if let Some(writer) = config.example_writer(&router.chain) {
            let progress = &options.example_progress;
            notes.extend(examples::generate(&writer, &router.registry, progress).await?);
        }
        Ok(Self {
            router: Arc::new(router),
            agents,
            cases,
            notes,
            options,
        })
    }

    /// Each case's result is written to `results` before any tuning, which may still fail.
    pub(crate) async fn run(&self, results: Option<&Path>) -> Result<Report, EvalError> {
        let predictions = self.predict(&self.router).await;
        if let Some(path) = results {
            let written = self.save_results(&predictions, path);
            written.map_err(|error| EvalError::Write(path.to_owned(), error))?;
        }
        let mut report = self.report(&predictions);
        if self.options.tune && report.undecided.count < report.cases {
            report.tuning = Some(self.tune(&predictions, &report).await?);
        }
        Ok(report)
    }

    fn concurrency(&self) -> usize {
        let mut models = self.options.config.models.iter();
        match self.options.concurrency {
            Some(given) => given,
            None if models.any(|it| matches!(it.kind, ModelKind::Remote(_))) => REMOTE_CONCURRENCY,
            None => std::thread::available_parallelism().map_or(1, usize::from),
        }
    }

    fn mode(&self) -> Mode {
        Mode::of(&self.router.settings)
    }

    /// Whether the settings force the router to select an agent for every request.
    fn must_choose(&self) -> bool {
        self.mode() == Mode::Choice && self.router.settings.min_probability.is_none()
    }

    /// Notes about the input files that a reader needs in order to interpret the results.
    fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        let mut note = |count: usize, what: &str| {
            notes.extend((count > 0).then(|| format!("{what}: {count}")))
        };
        let count = |test: &dyn Fn(&Case) -> bool| self.cases.iter().filter(|it| test(it)).count();
        let examples = self.agents.specs().flat_map(|spec| &spec.examples);
        let examples: HashSet<&str> = examples.map(String::as_str).collect();
        note(
            count(&|case| examples.contains(case.request.model_input().as_str())),
            "cases that are also an agent's example, which inflates the scores",
        );
        note(
            count(&|case| self.mode() == Mode::Choice && case.expected.len() > 1),
            "cases that expect several agents, which needs --activation-threshold, since choice mode selects only one",
        );
        note(
            count(&|case| self.must_choose() && case.expected.is_empty()),
            "out-of-scope cases, which only --min-probability can reject",
        );
        let configured = self.options.config.agents.iter();
        note(
            configured.filter(|it| it.name.is_empty()).count(),
            "agents of the config file that are left out, because their name is only known after discovery",
        );
        [&notes[..], &self.notes].concat()
    }
}

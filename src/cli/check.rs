//! `decision-router check`, which validates the configuration and asks each model a test question.

use std::iter::once;
use std::sync::Arc;

use tokio::time::{Instant, timeout_at};

use super::terminal::{counted, sanitize};
use super::{Failure, print, warn};
use crate::chain::Stage;
use crate::config::{Config, Overrides};
use crate::decision::{Answer, Candidate, Query};
use crate::routing::planner;

const INPUT: &str = "Will it rain tomorrow?";
const SAMPLE_AGENTS: [(&str, &str); 2] = [
    ("billing", "Invoices and refunds"),
    ("weather", "Weather forecasts"),
];

pub(super) async fn run(overrides: &Overrides) -> Result<(), Failure> {
    let mut config = Config::load(overrides).map_err(Failure::usage)?;
    print("The configuration is valid.\n")?;
    config.store.warnings().into_iter().for_each(warn);
    config.agent_warnings().into_iter().for_each(warn);
    config.add_llm_to_models();
    let chain = config.chain(None, None).await.map_err(Failure::failed)?;
    let routers = config.routers.iter();
    let routers = routers.map(|(name, settings)| (format!("routers.{name}"), settings));
    for (table, settings) in once(("routing".into(), &config.routing)).chain(routers) {
        for warning in settings.unused_warnings(chain.reads_questions()) {
            warn(format!("[{table}] {warning}"));
        }
    }
    let (mut failed, all) = (0, chain.stages().len());
    for stage in chain.stages() {
        let name = stage.model.name();
        let line = match ask(stage, &config).await {
            Ok(report) => format!("The model {name} {report}"),
            Err(error) => {
                failed += 1;
                format!("The model {name} failed: {error}\n")
            }
        };
        print(&sanitize(&line))?;
    }
    match failed {
        0 => Ok(()),
        _ => Err(Failure::failed(format!("{failed} of {all} models failed"))),
    }
}

/// Returns the config file's agents, or samples if it has too few for a decision.
fn candidates(config: &Config) -> Vec<Arc<Candidate>> {
    let named = (config.agents.iter()).filter(|spec| spec.enabled && !spec.name.is_empty());
    let own = Vec::from_iter(named.cloned().map(|mut spec| {
        spec.fill_description();
        Arc::new(Candidate::new(spec.name, spec.description, spec.examples))
    }));
    if own.len() >= SAMPLE_AGENTS.len() {
        return own;
    }
    let sample = |(name, description)| Arc::new(Candidate::new(name, description, Vec::new()));
    SAMPLE_AGENTS.map(sample).into()
}

/// Makes one decision under `[routing]`, and describes it.
async fn ask(stage: &Stage, config: &Config) -> Result<String, String> {
    let settings = &config.routing;
    let questions = Arc::new(planner::questions(candidates(config), settings, true));
    let agents = &questions.candidates;
    let prepared = stage.model.prepare(agents).await;
    prepared.map_err(|error| error.to_string())?;
    let started = Instant::now();
    let query = Query::new(INPUT, Arc::clone(&questions), started + settings.timeout());
    let answer = timeout_at(query.deadline, stage.ask(&query))
        .await
        .map_err(|_| "it did not answer within routing.timeout_ms")?
        .map_err(|error| error.to_string())?;
    let millis = started.elapsed().as_millis();

    let selected = planner::select(&answer.verdict, settings, |_| None).indices;
    let selected = Vec::from_iter(selected.into_iter().map(|index| {
        let known = planner::probabilities(&answer.verdict).find(|it| it.0 == index);
        let probability = known.map_or("no probability".into(), |(_, p)| format!("{p:.2}"));
        format!("{} ({probability})", agents[index].name)
    }));
    let selected = if selected.is_empty() {
        "no agent".into()
    } else {
        selected.join(", ")
    };
    let mut report = format!("answers in {millis} ms: {INPUT:?} goes to {selected}.\n");
    if let Some(remote) = &stage.remote {
        if let Some(found) = remote.found_settings() {
            report += &format!("  Its server accepts: {found}\n");
        }
        let (count, cost) = (agents.len(), cost(&answer));
        report += &format!("  A decision among {count} agents takes {cost}.\n");
    }
    Ok(report)
}

fn cost(answer: &Answer) -> String {
    let calls = counted(answer.calls, "call");
    match answer.usage {
        Some(usage) => format!(
            "{calls}, with {} input and {} output tokens",
            usage.input_tokens, usage.output_tokens
        ),
        None => format!("{calls}, whose tokens the server does not report"),
    }
}

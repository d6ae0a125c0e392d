//! `decision-router check`, which validates the configuration and asks each model a test question.

use std::sync::Arc;

use tokio::time::{Instant, timeout_at};

use super::terminal::sanitize;
use super::{Failure, note, print};
use crate::config::{Config, Overrides};
use crate::decision::{Ask, Candidate, Query, Questions, Stage, Verdict};

pub(super) async fn run(overrides: &Overrides) -> Result<(), Failure> {
    let config = Config::load(overrides).map_err(Failure::usage)?;
    print("The configuration is valid.\n")?;
    for warning in config.store.warnings() {
        note(&format!("warning: {warning}"));
    }
    for warning in config.agent_warnings() {
        note(&format!("warning: {warning}"));
    }
    let chain = config.chain(None, None).await.map_err(Failure::failed)?;
    let reads_questions = chain.reads_questions();
    let routers = config.routers.iter();
    let routers = routers.map(|(name, settings)| (format!("routers.{name}"), settings));
    for (table, settings) in [("routing".into(), &config.routing)]
        .into_iter()
        .chain(routers)
    {
        for warning in settings.unused_warnings(reads_questions) {
            note(&format!("warning: [{table}] {warning}"));
        }
    }
    let mut failed = 0;
    for stage in chain.stages() {
        let name = stage.model.name();
        let started = Instant::now();
        let line = match ask(stage, started + config.routing.timeout()).await {
            Ok(answer) => format!(
                "The model {name} answers in {} ms: {answer}.\n",
                started.elapsed().as_millis()
            ),
            Err(error) => {
                failed += 1;
                format!("The model {name} failed: {error}\n")
            }
        };
        print(&sanitize(&line))?;
    }
    match failed {
        0 => Ok(()),
        _ => Err(Failure::failed(format!(
            "{failed} of {} models failed",
            chain.stages().len()
        ))),
    }
}

async fn ask(stage: &Stage, deadline: Instant) -> Result<String, String> {
    const INPUT: &str = "Will it rain tomorrow?";
    let agents = [
        ("billing", "Invoices and refunds"),
        ("weather", "Weather forecasts"),
    ];
    let candidates =
        agents.map(|(name, description)| Arc::new(Candidate::new(name, description, Vec::new())));
    let questions = Questions::new(
        candidates.into(),
        Ask::choice("Which agent should handle this request?", false),
    );
    let query = Query::new(INPUT, Arc::new(questions), deadline);
    let answer = timeout_at(deadline, stage.ask(&query))
        .await
        .map_err(|_| "it did not answer within routing.timeout_ms")?;
    let Verdict::Choice(choice) = answer.map_err(|error| error.to_string())?.verdict else {
        return Err("it made no choice".into());
    };
    let chosen = choice.chosen.map_or("no agent", |index| agents[index].0);
    let probability = choice
        .probability()
        .map_or("no probability".into(), |p| format!("{p:.2}"));
    Ok(format!("{INPUT:?} goes to {chosen} ({probability})"))
}

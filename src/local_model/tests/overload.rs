//! Tests of the encoder while its threads are all taken.

use std::sync::mpsc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::*;
use crate::decision::Fault;

/// Keeps every decision thread busy until the result is dropped.
fn occupy(model: &LocalModel) -> Vec<mpsc::Sender<()>> {
    let query = choice(&help_desk(), "Hello");
    let occupy_one = |_| {
        let (release, released) = mpsc::channel();
        let job = move |_: &_| Ok(released.recv());
        let running = model.pool.run_decision(&query, job);
        assert!(running.now_or_never().is_none());
        release
    };
    (0..model.pool.cores.count).map(occupy_one).collect()
}

/// Queues decisions until one is refused, which must happen without a wait.
fn fill<'a>(
    model: &'a LocalModel,
    query: &'a Query,
) -> Vec<BoxFuture<'a, Result<Answer, ModelError>>> {
    let mut waiting = Vec::new();
    for _ in 0..100 * model.pool.cores.count {
        let mut decision = tokio::task::unconstrained(model.decide(query)).boxed();
        if let Some(refused) = (&mut decision).now_or_never() {
            assert_eq!(refused.unwrap_err().fault, Fault::Overloaded);
            return waiting;
        }
        waiting.push(decision);
    }
    panic!("no decision was refused");
}

async fn model_and_long_query() -> (LocalModel, Query) {
    let model = unshared_model(None).await;
    let agents = help_desk();
    model.prepare(&agents).await.unwrap();
    (model, choice(&agents, "I want a refund. ".repeat(75)))
}

#[tokio::test]
async fn a_full_encoder_refuses_decisions_and_shortlists_but_not_background_work() {
    let (model, query) = model_and_long_query().await;
    let busy = occupy(&model);
    let waiting = fill(&model, &query);
    let refused = model.shortlist(&query, 2).await.unwrap_err();
    assert_eq!(refused.fault, Fault::Overloaded);
    model.prepare(&travel_desk()).await.unwrap();
    model.overlaps(travel_desk(), 10).await.unwrap();

    take_passes(&model);
    drop((waiting, busy));
    assert_selects(
        &model,
        &choice(&query.questions.candidates, "Refund me"),
        &["billing"],
    )
    .await;
    assert_eq!(take_passes(&model), 1, "abandoned decisions are not run");
}

#[tokio::test]
async fn an_admitted_decision_gives_up_if_no_thread_becomes_free() {
    let (model, query) = model_and_long_query().await;
    let _busy = occupy(&model);
    tokio::time::pause();
    let refused = model.decide(&query).await.unwrap_err();
    assert_eq!(refused.fault, Fault::Overloaded);
    assert!(Instant::now() < query.deadline);
}

#[test]
fn the_encoder_works_while_the_blocking_pool_is_full() {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_all().max_blocking_threads(1).build();
    runtime.unwrap().block_on(async {
        let model = unshared_model(None).await;
        let (_release, released) = mpsc::channel::<()>();
        tokio::task::spawn_blocking(move || released.recv());
        let query = choice(&help_desk(), "I want a refund");
        let decided = assert_selects(&model, &query, &["billing"]);
        let in_time = tokio::time::timeout_at(query.deadline, decided).await;
        in_time.unwrap();
    });
}

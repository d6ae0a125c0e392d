//! Tests of when texts are encoded, and of overlap detection.

use futures_util::FutureExt;
use sha2::{Digest, Sha256};

use super::*;
use crate::store::StoreUrl;

#[tokio::test]
async fn a_new_example_costs_one_pass_and_takes_effect_immediately() {
    let model = unshared_model(None).await;
    let before = help_desk();
    let input = "Refund the upgrade";
    model.prepare(&before).await.unwrap();
    take_passes(&model);

    let mut after = before.clone();
    after[1] = agent("support", &before[1].description, &[input]);
    model.prepare(&after).await.unwrap();
    assert_eq!(take_passes(&model), 1);
    assert_selects(&model, &choice(&after, input), &["support"]).await;
    assert!(probabilities(&model, &choice(&before, input)).await[1] < 0.1);
    assert_eq!(take_passes(&model), 2);
}

#[tokio::test]
async fn a_restart_encodes_only_what_the_store_lacks_and_decides_the_same() {
    let store = Arc::new(Store::open(&StoreUrl::Memory).await.unwrap());
    let first = unshared_model(Some(store.clone())).await;
    let restart = || with_pool(&first.pool, Some(store.clone()));
    first.prepare(&travel_desk()).await.unwrap();
    let ask = || choice(&travel_desk(), "Is it cold in Rome?");
    let before = probabilities(&first, &ask()).await;
    take_passes(&first);

    let second = restart();
    second.prepare(&travel_desk()).await.unwrap();
    assert_eq!(take_passes(&second), 0);
    assert_eq!(probabilities(&second, &ask()).await, before);
    take_passes(&second);

    let agents = travel_desk();
    let texts = agents.iter().flat_map(|it| profile::reference_texts(it));
    let hashes: Vec<TextHash> = texts.map(|(_, it)| Sha256::digest(it).into()).collect();
    let encoder = &first.pool.encoder.id;
    let stored = async |hashes| store.vectors(encoder, hashes).await.unwrap();
    let (_, vector) = stored(&hashes[..1]).await.remove(0);
    let damaged = [(hashes[0], &vector[1..])];
    store.retain_vectors(encoder, &hashes[1..]).await.unwrap();
    store.save_vectors(encoder, &damaged).await.unwrap();
    restart().prepare(&travel_desk()).await.unwrap();
    assert_eq!(take_passes(&first), 1);

    restart().prepare(&travel_desk()[..1]).await.unwrap();
    assert_eq!(stored(&hashes).await.len(), 3);
}

#[tokio::test]
async fn the_store_keeps_no_vectors_of_examples_that_have_gone_out_of_use() {
    let store = Arc::new(Store::open(&StoreUrl::Memory).await.unwrap());
    let model = unshared_model(Some(store.clone())).await;
    let examples = Vec::from_iter((0..6).map(|n| format!("Where is order {n}?")));
    let hashes: Vec<TextHash> = examples
        .iter()
        .map(|it| Sha256::digest(it).into())
        .collect();
    let encoder = &model.pool.encoder.id;
    let stored = async |hashes| store.vectors(encoder, hashes).await.unwrap().len();
    let orders = |example: &str| [agent("orders", "Orders", &[example])];

    let mut current = orders(&examples[0]);
    model.prepare(&current).await.unwrap();
    // Another replica has encoded this one for a write that it has yet to commit.
    store
        .save_vectors(encoder, &[(hashes[5], &[0][..])])
        .await
        .unwrap();
    for example in &examples[1..5] {
        let next = orders(example);
        model.prepare(&next).await.unwrap();
        current = next;
    }
    assert_eq!(
        (stored(&hashes[..3]).await, stored(&hashes[3..]).await),
        (0, 3)
    );

    drop(current);
    model.prepare(&[]).await.unwrap();
    assert_eq!(stored(&hashes).await, 1);
}

#[tokio::test]
async fn concurrent_requests_encode_unprepared_agents_once() {
    let model = unshared_model(None).await;
    let query = choice(&travel_desk()[..1].to_vec(), "Is it cold in Rome?");
    let race = (0..4).map(|_| assert_selects(&model, &query, &["weather"]));
    futures_util::future::join_all(race).await;
    assert_eq!(take_passes(&model), 3 + 4);
}

#[tokio::test]
async fn a_request_does_not_wait_for_an_import() {
    let model = unshared_model(None).await;
    let agents = help_desk();
    model.prepare(&agents).await.unwrap();
    let orders = (0..5000).map(|n| format!("Where is order {n}?")).collect();
    let import = [Arc::new(Candidate::new("orders", "Orders", orders))];
    let query = choice(&agents, "I want a refund");
    tokio::select! {
        biased;
        _ = model.prepare(&import) => unreachable!("the request waited for the import"),
        () = assert_selects(&model, &query, &["billing"]) => {}
    }
}

#[tokio::test]
async fn a_cancelled_job_stops_encoding() {
    let model = model().await;
    let (started, has_started) = tokio::sync::oneshot::channel();
    let (cancel, was_cancelled) = std::sync::mpsc::channel();
    let (report, reported) = tokio::sync::oneshot::channel();
    let job = model.pool.run_background(move |worker| {
        started.send(()).unwrap();
        was_cancelled.recv().unwrap();
        report.send(worker.encode("hello").is_ok()).unwrap();
        Ok(())
    });
    drop(futures_util::future::select(job.boxed(), has_started).await);
    cancel.send(()).unwrap();
    assert!(!reported.await.unwrap());
}

#[tokio::test]
async fn files_of_another_kind_are_rejected_at_load_time() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["tokenizer.json", "model.onnx"] {
        std::fs::write(folder.path().join(name), "<html>").unwrap();
    }
    let model = folder.path().to_str().map(Into::into);
    let error = LocalModel::load(
        &LocalSettings {
            model,
            ..LocalSettings::default()
        },
        0,
        None,
        &[],
    )
    .await
    .err();
    let error = error.unwrap().to_string();
    assert!(error.contains("no usable tokenizer"), "{error}");
}

#[tokio::test]
async fn agents_for_the_same_job_overlap_and_others_do_not() {
    let model = model().await;
    let mut agents = travel_desk();
    assert!(model.overlaps(agents.clone(), 10).await.unwrap().is_empty());

    let forecast = [
        "Is it going to rain tomorrow?",
        "How is the weather in Kyoto?",
    ];
    agents.push(agent("outlook", "What the sky will do", &forecast));
    agents.push(agent("payments", "Payments, refunds and invoices", &[]));
    let overlaps = model.overlaps(agents.clone(), 10).await.unwrap();
    let pairs: Vec<_> = overlaps.iter().map(|it| it.agents.join("+")).collect();
    assert_eq!(pairs, ["weather+outlook", "billing+payments"]);
    let example = overlaps[0]
        .examples
        .iter()
        .find(|it| it.text == forecast[0]);
    let example = example.unwrap();
    assert_eq!((&*example.agent, &*example.goes_to), ("outlook", "weather"));
    assert_eq!(model.overlaps(agents, 1).await.unwrap().len(), 1);
}

#[tokio::test]
async fn an_example_given_to_two_agents_is_an_overlap() {
    let agents = vec![
        agent("weather", "Weather forecasts", &["Cancel it", "Is it hot?"]),
        agent("billing", "Invoices", &["Cancel it", "Send my invoice"]),
    ];
    let overlaps = model().await.overlaps(agents, 10).await.unwrap();
    assert_eq!(overlaps[0].score, 0.5);
    assert!(overlaps[0].examples.iter().all(|it| it.text == "Cancel it"));
    assert!(
        model()
            .await
            .overlaps(Vec::new(), 10)
            .await
            .unwrap()
            .is_empty()
    );
}

//! What is encoded when, and which agents overlap.

use std::collections::HashMap;
use std::sync::Mutex;

use futures_util::FutureExt;

use super::*;

#[derive(Default)]
struct Shelf(Mutex<HashMap<TextHash, Vec<u8>>>);

#[async_trait::async_trait]
impl VectorStore for Shelf {
    async fn load(&self, _: &str, texts: &[TextHash]) -> Vec<(TextHash, Vec<u8>)> {
        let rows = self.0.lock().unwrap();
        let row = |text: &TextHash| Some((*text, rows.get(text)?.clone()));
        texts.iter().filter_map(row).collect()
    }

    async fn save(&self, _: &str, vectors: &[(TextHash, &[u8])]) {
        let rows = vectors.iter().map(|(text, bytes)| (*text, bytes.to_vec()));
        self.0.lock().unwrap().extend(rows);
    }

    async fn retain(&self, _: &str, texts: &[TextHash]) {
        self.0
            .lock()
            .unwrap()
            .retain(|text, _| texts.contains(text));
    }
}

#[tokio::test]
async fn a_taught_example_costs_one_pass_and_wins_at_once() {
    let (model, before) = (own_model(None).await, help_desk());
    let input = "Refund the upgrade";
    model.prepare(&before).await.unwrap();
    passes(&model);

    let mut after = before.clone();
    after[1] = agent("support", &before[1].description, &[input]);
    model.prepare(&after).await.unwrap();
    assert_eq!(passes(&model), 1);
    assert_selects(&model, &choice(&after, input), &["support"]).await;
    assert!(probabilities(&model, &choice(&before, input)).await[1] < 0.1);
    assert_eq!(passes(&model), 2);
}

#[tokio::test]
async fn a_restart_encodes_only_what_the_store_lost_and_decides_alike() {
    let shelf = Arc::new(Shelf::default());
    let first = own_model(Some(shelf.clone())).await;
    let restart = || LocalModel::new(Arc::clone(&first.lanes), Some(shelf.clone()));
    first.prepare(&travel_desk()).await.unwrap();
    let ask = || choice(&travel_desk(), "Is it cold in Rome?");
    let before = probabilities(&first, &ask()).await;
    passes(&first);

    let second = restart();
    second.prepare(&travel_desk()).await.unwrap();
    assert_eq!(passes(&second), 0);
    assert_eq!(probabilities(&second, &ask()).await, before);
    passes(&second);

    shelf.0.lock().unwrap().values_mut().next().unwrap().pop();
    restart().prepare(&travel_desk()).await.unwrap();
    assert_eq!(passes(&first), 1);

    restart().prepare(&travel_desk()[..1]).await.unwrap();
    assert_eq!(shelf.0.lock().unwrap().len(), 3);
}

#[tokio::test]
async fn requests_that_race_for_unprepared_agents_encode_them_once() {
    let model = own_model(None).await;
    let query = choice(&travel_desk()[..1].to_vec(), "Is it cold in Rome?");
    let race = (0..4).map(|_| assert_selects(&model, &query, &["weather"]));
    futures_util::future::join_all(race).await;
    assert_eq!(passes(&model), 3 + 4);
}

#[tokio::test]
async fn a_request_overtakes_an_import() {
    let (model, agents) = (own_model(None).await, help_desk());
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
async fn a_job_whose_caller_hung_up_encodes_no_more() {
    let model = model().await;
    let (started, has_started) = tokio::sync::oneshot::channel();
    let (hang_up, has_hung_up) = std::sync::mpsc::channel();
    let (report, reported) = tokio::sync::oneshot::channel();
    let job = model.lanes.run(move |lane| {
        started.send(()).unwrap();
        has_hung_up.recv().unwrap();
        report.send(lane.encode("hello").is_ok()).unwrap();
        Ok(())
    });
    drop(futures_util::future::select(job.boxed(), has_started).await);
    hang_up.send(()).unwrap();
    assert!(!reported.await.unwrap());
}

#[tokio::test]
async fn files_of_another_kind_are_refused_at_the_start() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["tokenizer.json", "model.onnx"] {
        std::fs::write(folder.path().join(name), "<html>").unwrap();
    }
    let model = folder.path().to_str().map(Into::into);
    let error = LocalModel::load(&LocalSettings { model }, None).await.err();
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
    let shown = overlaps[0]
        .examples
        .iter()
        .find(|it| it.text == forecast[0]);
    let shown = shown.unwrap();
    assert_eq!((&*shown.agent, &*shown.goes_to), ("outlook", "weather"));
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

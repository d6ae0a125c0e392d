//! Tests of `decision-router demo`, with the real local model.

use std::process::Stdio;

use reqwest::Client;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::{Events, Reply, command};

#[tokio::test]
async fn the_demo_shows_three_requests_and_its_curl_lines_work() {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("router.toml"), "not TOML").unwrap();
    let mut demo = command()
        .args(["demo", "--listen", "127.0.0.1:0"])
        .envs([
            ("ROUTER_CONFIG", "router.toml"),
            ("ROUTER_STORE", "sqlite://x.db"),
        ])
        .current_dir(dir.path())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut stdout = BufReader::new(demo.stdout.take().unwrap());
    let mut shown = String::new();
    // The first start may have to download the encoder, so this wait has no limit.
    while !shown.contains("Ctrl-C") {
        assert_ne!(stdout.read_line(&mut shown).await.unwrap(), 0, "{shown}");
    }
    for part in [
        "█",
        "-> weather (",
        "for Lisbon tomorrow",
        "-> billing, support (",
        "billing (declined",
        "I would book a train to Rome",
    ] {
        assert!(shown.contains(part), "no {part:?} in:\n{shown}");
    }

    let client = Client::builder().no_proxy().build().unwrap();
    let mut curls = shown
        .lines()
        .filter(|line| line.starts_with("  curl"))
        .map(|line| {
            let url = line
                .split(' ')
                .find(|word| word.starts_with("http://127.0.0.1:"));
            client
                .post(url.unwrap())
                .body(line.split('\'').nth(1).unwrap().to_owned())
        });
    let sum = Reply::to(curls.next().unwrap()).await.expect(200);
    assert_eq!(sum["output"], "Sample answer: That is 36.");
    let events = Events::to(curls.next().unwrap()).await.rest().await;
    assert_eq!(events[0].1["selected"], json!(["travel", "weather"]));
    let pieces = events
        .iter()
        .filter(|(name, data)| name == "delta" && data["agent"] == "travel");
    let text: String = pieces
        .filter_map(|(_, data)| data["text"].as_str())
        .collect();
    assert_eq!(
        Value::from(text),
        events.last().unwrap().1["output"]["travel"]
    );
    assert_eq!(
        Reply::to(curls.next().unwrap()).await.expect(200)["source"],
        "api"
    );

    for (agent, status, words) in [
        ("travel", "input_required", "Where do you want to go?"),
        ("travel", "ok", "a flight to Oslo"),
        ("person", "ok", "until you say bye"),
        ("person", "ok", "until you say bye"),
        ("person", "ok", "Goodbye"),
    ] {
        let reply = Reply::to(curls.next().unwrap()).await.expect(200);
        let result = &reply["results"][0];
        assert_eq!(
            json!([result["agent"], result["status"]]),
            json!([agent, status])
        );
        assert!(reply["output"].as_str().unwrap().contains(words), "{reply}");
    }

    let console = shown
        .split("console at ")
        .nth(1)
        .unwrap()
        .lines()
        .next()
        .unwrap();
    let released = json!({"input": "Will it rain in Oslo?", "conversation_id": "c1"});
    let released = Reply::to(
        client
            .post(format!("{console}route"))
            .body(released.to_string()),
    )
    .await;
    assert_eq!(released.json["decision"]["selected"], json!(["weather"]));
    let decisions = Reply::to(client.get(format!("{console}decisions"))).await;
    assert!(decisions.text.contains("15% of 240"), "{}", decisions.text);
    assert_eq!(std::fs::read_dir(dir.path()).unwrap().count(), 1);
}

//! With `[llm]` alone, the local model takes over where it agrees, and no request is stored.

use super::*;
use crate::support::each;

#[tokio::test]
async fn the_llm_decides_until_the_local_model_is_measured_to_agree_and_no_input_is_stored() {
    let server = llm().await;
    let app = TestApp::start(&config(&server)).await;
    let targets = Mock::agents().await;
    let mut agents = agents();
    for agent in agents.as_array_mut().unwrap() {
        agent["url"] = format!("{}/agent", targets.url).into();
    }
    app.register(agents).await;
    all_written(&app).await;
    let route = async |text: &str, round: usize| {
        let input = format!("{text} Zebra {round}");
        app.route(json!({"input": input})).await["decision"].take()
    };
    let status = async || app.get("/learning").await.expect(200);
    for round in 0.. {
        assert!(round < 100, "{}", status().await);
        let decisions = json!([route(RAIN, round).await, route(FROZEN, round).await]);
        assert_eq!(each(&decisions, "selected"), json!([["weather"], ["zeta"]]));
        assert!(round > 20 || each(&decisions, "model") == json!(["double", "double"]));
        if each(&decisions, "model") == json!(["local", "local"]) {
            break;
        }
        status().await;
    }
    let status = status().await;
    assert_eq!(
        (&status["enabled"], &status["target_agreement"]),
        (&json!(true), &json!(0.95))
    );
    let router = &status["routers"][0];
    assert_eq!(
        (&router["agreement"], &router["labels"]["model"]),
        (&json!(1.0), &json!(0))
    );

    let app = app.restart().await;
    let decision = decide(&app, &format!("{RAIN} Zebra 1")).await;
    assert_eq!(decision["model"], "local");
    for file in std::fs::read_dir(app.dir()).unwrap() {
        let bytes = std::fs::read(file.unwrap().path()).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains("Zebra"));
    }
}

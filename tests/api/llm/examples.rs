//! The examples that a server has the LLM write.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use axum::http::StatusCode;
use axum::response::IntoResponse;
use reqwest::Method;
use tokio::sync::Semaphore;

use super::*;
use crate::support::each;

const LOCAL: &str = "[[models]]\nkind = 'local'\n";

async fn local_router(server: &Mock) -> TestApp {
    let app = TestApp::start(&(config(server) + LOCAL)).await;
    app.register(agents()).await;
    all_written(&app).await;
    app
}

async fn patch(app: &TestApp, name: &str, patch: Value) -> Value {
    let path = format!("/agents/{name}");
    app.send(Method::PATCH, &path, patch).await.expect(200)
}

async fn failure(app: &TestApp, name: &str) -> String {
    let path = format!("/agents/{name}");
    eventually(async || app.get(&path).await.json["generation"]["state"] == "failed").await;
    app.get(&path).await.json["generation"]["error"].to_string()
}

fn numbered(count: usize) -> Value {
    let agent = |n| json!({"name": format!("n{n}"), "url": URL});
    (0..count).map(agent).collect()
}

#[tokio::test]
async fn examples_are_written_once_for_each_description_and_are_in_use_from_the_next_start() {
    let server = llm().await;
    let app = local_router(&server).await;
    assert_eq!(decide(&app, FROZEN).await["selected"], json!(["zeta"]));
    let request = example_requests(&server)
        .into_iter()
        .find(|it| it["agent"] == "zeta");
    let expected = json!({
        "agent": "zeta", "description": "The second floor's desk",
        "other_agents": [{"name": "weather", "description": "Weather forecasts"}],
    });
    assert_eq!(request, Some(expected));

    let edited = patch(
        &app,
        "zeta",
        json!({"tags": ["it"], "examples": ["No wifi"]}),
    )
    .await;
    assert_eq!(edited["generated_examples"], recorded_examples("zeta"));
    let put = app
        .send(Method::PUT, "/agents/zeta", edited)
        .await
        .expect(200);
    assert_eq!(put["examples"], json!(["No wifi"]));
    let app = app.restart().await;
    let zeta = app.get("/agents/zeta").await.json;
    assert_eq!(zeta["generated_examples"], recorded_examples("zeta"));
    assert_eq!(server.seen().len(), 2);

    let edited = patch(&app, "zeta", json!({"description": "IT"})).await;
    assert_eq!(edited.get("generated_examples"), None);
    all_written(&app).await;
    assert_eq!(server.seen().len(), 3);
}

#[tokio::test]
async fn own_examples_and_feedback_outrank_generated_ones() {
    let app = local_router(&llm().await).await;
    patch(
        &app,
        "weather",
        json!({"examples": ["the screen is  FROZEN"]}),
    )
    .await;
    let zeta = app.get("/agents/zeta").await.json;
    assert_eq!(
        zeta["generated_examples"],
        json!(["laptop froze again", "My computer is stuck"])
    );
    let selected = async |input| decide(&app, input).await["selected"][0].take();
    assert_eq!(selected("The screen is frozen").await, "weather");

    assert_eq!(selected("Is it sunny today?").await, "weather");
    let feedback = json!({"input": "Is it sunny?", "expected": ["zeta"]});
    assert_eq!(
        app.post("/feedback", feedback).await.json["in_effect"],
        true
    );
    assert_eq!(selected("Is it sunny today?").await, "zeta");

    let ten = Value::from_iter((0..10).map(|n| format!("Example {n}")));
    let zeta = patch(&app, "zeta", json!({"examples": ten})).await;
    assert_eq!(
        zeta.get("generated_examples").or(zeta.get("generation")),
        None
    );
}

#[tokio::test]
async fn a_text_that_is_written_for_two_agents_is_used_for_neither() {
    let server = Mock::start(async |seen: Seen| {
        let agent = &example_request(&seen).unwrap()["agent"];
        says(json!({"examples": ["I need help", agent]}))
    })
    .await;
    let agents = all_written(&local_router(&server).await).await;
    assert_eq!(
        each(&agents, "generated_examples"),
        json!([["weather"], ["zeta"]])
    );
}

#[tokio::test]
async fn a_remote_model_never_sees_generated_examples_and_needs_none() {
    let server = llm().await;
    let app = TestApp::start(&config(&server)).await;
    app.register(agents()).await;
    all_written(&app).await;
    assert_eq!(decide(&app, RAIN).await["model"], "double");
    assert!(!server.last().text.contains("umbrella"));
    for rest in ["[[models]]\nkind = 'llm'", "write_examples = false"] {
        let app = TestApp::start(&(config(&server) + rest)).await;
        let registered = app.register(agents()).await;
        assert_eq!(each(&registered, "generation"), json!([null, null]));
    }
}

#[tokio::test]
async fn nothing_waits_for_examples_and_at_most_four_are_written_at_once() {
    let (gate, running) = (Arc::new(Semaphore::new(0)), Arc::new(AtomicUsize::new(0)));
    let (held, counted) = (Arc::clone(&gate), Arc::clone(&running));
    let server = Mock::start(move |seen| {
        let (gate, running) = (Arc::clone(&held), Arc::clone(&counted));
        async move {
            assert!(running.fetch_add(1, SeqCst) < 4);
            drop(gate.acquire().await);
            running.fetch_sub(1, SeqCst);
            answer(&seen)
        }
    })
    .await;
    let app = TestApp::start(&(config(&server) + LOCAL)).await;
    app.register(numbered(9)).await;
    server.arrived(4).await;
    assert_eq!(decide(&app, RAIN).await["model"], "local");
    let count = async |state| app.get("/agents").await.text.matches(state).count();
    eventually(async || (count("\"writing\"").await, count("\"pending\"").await) == (4, 5)).await;
    gate.add_permits(9);
    all_written(&app).await;
    assert_eq!(server.seen().len(), 9);
}

#[tokio::test]
async fn two_replicas_share_the_examples_and_pay_for_each_agent_once() {
    let server = llm().await;
    let first = TestApp::start(&(config(&server) + LOCAL)).await;
    let store = format!(
        "sqlite://{}",
        first.dir().join("decision-router.db").display()
    );
    let second = TestApp::start_with(&(config(&server) + LOCAL), &[("ROUTER_STORE", &store)]).await;
    first.register(numbered(40)).await;
    eventually(async || second.get("/agents/n39").await.status == 200).await;
    assert_eq!(all_written(&first).await, all_written(&second).await);
    assert_eq!(server.seen().len(), 40);
}

#[tokio::test]
async fn a_failure_is_shown_on_the_agent_and_is_tried_again_after_a_restart() {
    let server = Mock::start(async |seen: Seen| match seen.number {
        0 => (StatusCode::UNAUTHORIZED, "Wrong key sk-0123456789").into_response(),
        1 => says("Sure! Here are some examples:"),
        _ => answer(&seen),
    })
    .await;
    let config = format!("{}api_key = 'sk-0123456789'\n{LOCAL}", config(&server));
    let mut app = TestApp::start(&config).await;
    app.register(agents()[0].take()).await;
    for cause in [
        "401: Wrong key <redacted>; check api_key",
        "did not answer with a JSON object",
    ] {
        eventually(async || failure(&app, "weather").await.contains(cause)).await;
        assert_eq!(decide(&app, RAIN).await["selected"], json!(["weather"]));
        app = app.restart().await;
    }
    let agents = all_written(&app).await;
    assert_eq!(
        agents[0]["generated_examples"],
        recorded_examples("weather")
    );
}

#[tokio::test]
async fn an_agent_gets_five_calls_an_hour_and_an_earlier_description_needs_none() {
    let server = llm().await;
    let app = local_router(&server).await;
    for number in 2..=5 {
        patch(
            &app,
            "zeta",
            json!({"description": format!("Version {number}")}),
        )
        .await;
        all_written(&app).await;
    }
    patch(&app, "zeta", json!({"description": "Version 6"})).await;
    assert!(failure(&app, "zeta").await.contains("5 times an hour"));
    patch(&app, "zeta", json!({"description": "Version 2"})).await;
    all_written(&app).await;
    assert_eq!(server.seen().len(), 1 + 5);
}

#[tokio::test]
async fn generated_examples_stay_within_max_examples() {
    let server = llm().await;
    let app = TestApp::start(&format!("limits.max_examples = 5\n{}", config(&server))).await;
    app.register(agents()).await;
    assert!(failure(&app, "zeta").await.contains("limits.max_examples"));
    assert!(server.seen().is_empty());
}

#[tokio::test]
async fn a_neighbour_is_shown_only_if_every_admin_of_the_agent_can_see_it() {
    let server = llm().await;
    let keys = "keys = [{ name = 'ops', key = 'ops', role = 'admin' }, \
                { name = 'hr', key = 'hr', role = 'admin', tags = ['hr'] }, \
                { name = 'it', key = 'it', role = 'admin', tags = ['it'] }, \
                { name = 'app', key = 'app', tags = ['public'] }]\n";
    let mut app = TestApp::start(&format!("{keys}{}", config(&server))).await;
    let agent = |name, tags: &[&str]| json!({"name": name, "url": URL, "tags": tags});
    let agents = [
        agent("hr", &["hr"]),
        agent("it", &["it"]),
        agent("both", &["hr", "it"]),
        agent("public", &["public"]),
    ];
    app.with_key("ops").register(json!(agents)).await;
    all_written(&app).await;
    for request in example_requests(&server) {
        let expected = match request["agent"].as_str().unwrap() {
            "hr" | "it" => vec!["both"],
            "both" => vec![],
            _ => vec!["both", "hr", "it"],
        };
        let mut shown: Vec<String> =
            serde_json::from_value(each(&request["other_agents"], "name")).unwrap();
        shown.sort();
        assert_eq!(shown, expected, "{request}");
    }
}

#[tokio::test]
async fn a_rate_limit_pauses_the_calls_for_every_agent() {
    let limited = || (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "600")]);
    let server = Mock::start(move |_| std::future::ready(limited())).await;
    let app = TestApp::start(&(config(&server) + LOCAL)).await;
    app.register(numbered(20)).await;
    assert!(failure(&app, "n0").await.contains("429"));
    eventually(async || !app.get("/agents").await.text.contains("writing")).await;
    let (calls, listed) = (server.seen().len(), app.get("/agents").await.text);
    assert!(calls <= 4, "{calls}");
    assert_eq!(listed.matches("pending").count(), 20 - calls);
}

#[tokio::test]
async fn a_reload_keeps_the_calls_that_are_running() {
    let gate = Arc::new(Semaphore::new(0));
    let held = Arc::clone(&gate);
    let server = Mock::start(move |seen| {
        let gate = Arc::clone(&held);
        async move {
            drop(gate.acquire().await);
            answer(&seen)
        }
    })
    .await;
    let app = TestApp::start(&(config(&server) + LOCAL)).await;
    app.register(agents()).await;
    server.arrived(2).await;
    app.post("/config/reload", json!({})).await.expect(200);
    gate.add_permits(2);
    all_written(&app).await;
    assert_eq!(server.seen().len(), 2);
}

#[tokio::test]
async fn an_agent_whose_examples_all_fit_another_is_shown_as_failed() {
    let server = Mock::start(async |_| says(json!({"examples": ["I need help"]}))).await;
    let app = TestApp::start(&(config(&server) + LOCAL)).await;
    app.register(agents()).await;
    assert!(failure(&app, "zeta").await.contains("another agent"));
}

#[tokio::test]
async fn overlaps_show_generated_examples_without_the_config_files_secrets() {
    let server = llm().await;
    let desk = format!(
        "[[agents]]\nname = 'desk'\nurl = '{URL}'\n\
        examples = ['Is it sunny in ${{CITY}}?', 'Is my computer stuck?']\n"
    );
    let config = config(&server) + LOCAL + &desk;
    let app = TestApp::start_with(&config, &[("CITY", "Bergen")]).await;
    app.register(agents()).await;
    all_written(&app).await;
    let overlaps = app.get("/overlaps").await.text;
    for shown in ["My computer is stuck", "Is it sunny in <redacted>?"] {
        assert!(overlaps.contains(shown), "{overlaps}");
    }
}

#[tokio::test]
async fn overlaps_come_from_generated_examples_and_show_a_team_only_its_own_agents() {
    let server = Mock::start(async |seen: Seen| {
        let agent = example_request(&seen).unwrap()["agent"].take();
        let examples = match agent.as_str().unwrap() {
            "weather" => recorded_examples("weather"),
            "upstairs" => json!(["My laptop keeps freezing"]),
            _ => recorded_examples("zeta"),
        };
        says(json!({"examples": examples}))
    })
    .await;
    let keys = "keys = [{ name = 'ops', key = 'ops', role = 'admin' }, \
                { name = 'it', key = 'it', role = 'admin', tags = ['it'] }]\n";
    let mut app = TestApp::start(&format!("{keys}{}", config(&server))).await;
    let agents = json!([
        {"name": "weather", "url": URL, "description": "Weather forecasts", "tags": ["it"]},
        {"name": "zeta", "url": URL, "description": "The second floor's desk", "tags": ["it"]},
        {"name": "repairs", "url": URL, "description": "Mends what is broken", "tags": ["it"]},
        {"name": "upstairs", "url": URL, "description": "Ask for Maria"},
    ]);
    app.with_key("ops").register(agents).await;
    eventually(async || {
        let listed = app.get("/agents").await.text;
        !listed.contains("pending") && !listed.contains("writing")
    })
    .await;
    let all = app.get("/overlaps").await.expect(200)["overlaps"].take();
    assert_eq!(all[0]["agents"], json!(["zeta", "repairs"]), "{all}");
    assert!(
        all.to_string().contains("My laptop keeps freezing"),
        "{all}"
    );

    let own = app.with_key("it").get("/overlaps").await.expect(200)["overlaps"].take();
    assert_eq!(each(&own, "agents"), json!([["zeta", "repairs"]]));
    assert!(!own.to_string().contains("keeps freezing"), "{own}");
}

//! Tests of `eval --tune`.

use super::*;
use crate::support::{Seen, json_reply};

#[tokio::test]
async fn a_tuned_min_probability_pastes_into_the_config_and_gives_its_gain() {
    let fixture = Fixture::start().await;
    let cases = cases(&[(20, "a=0.9 b=0.1", "a"), (20, "a=0.6 b=0.4", "")]);
    let tuning = &fixture.report(&cases, "--tune").await["tuning"];
    assert_eq!(
        (&tuning["before"], &tuning["after"]),
        (&json!(0.5), &json!(1.0))
    );
    fixture.configure(tuning["toml"].as_str().unwrap());
    let again = fixture.report(&cases, "--tune").await;
    assert_eq!(again["score"], 1.0);
    assert_eq!(again["tuning"]["min_probability"], Value::Null);
}

/// Tunes the `models`, runs the advised settings, and checks each predicted figure against that run.
async fn tune_and_verify(fixture: &Fixture, models: &[String], cases: &str) -> Value {
    fixture.write("agents.json", AGENTS);
    fixture.write("router.toml", &models.concat());
    let flags = "--tune --save-agents agents.json";
    let tuning = fixture.report(cases, flags).await["tuning"].take();
    let toml = tuning["toml"].as_str().unwrap();
    fixture.write("router.toml", &(models.concat() + toml));

    let cascade = &tuning["cascade"];
    if let Some(threshold) = cascade["accept_above"].as_f64() {
        let mut models = models.to_vec();
        models[0] += &format!("accept_above = {threshold}\n");
        if models.len() == 1 {
            models.push(fixture.model.config());
        }
        fixture.write("router.toml", &(models.concat() + toml));
    }
    let real = fixture.report(cases, "").await;
    if !cascade.is_null() {
        assert_eq!(cascade["answered"], real["models"][0]["answered"], "{toml}");
        assert_eq!(cascade["right"], real["models"][0]["right"], "{toml}");
    }
    for (field, predicted) in tuning["measures"]["after"].as_object().unwrap() {
        assert_eq!(predicted, &real[field], "{field} with {toml}");
    }
    let score = tuning["after_with_agent_thresholds"].as_f64();
    assert_eq!(score.or(tuning["after"].as_f64()), real["score"].as_f64());
    assert_eq!(tuning["mode"], real["mode"]);
    tuning
}

/// Cases for `a`, whose label is wrong more often the less sure the model is. `no_match` in a hundred
/// of the unsure ones are for nobody, and `pairs` in a hundred of all are also for `c`.
fn noisy_cases(seed: u64, no_match: u8, pairs: u8) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let case = |number| {
        let (a, is_pair) = (random.u8(40..100), random.u8(..100) < pairs);
        let expected = match random.u8(30..90) < a {
            true if is_pair => "a,c",
            true => "a",
            false if random.u8(..100) < no_match => "",
            false => "b",
        };
        let c = if is_pair && pairs > 20 { 30 } else { 0 };
        let input = format!("a=0.{a} b=0.{:02} c=0.{c} #{number}", (100 - a) / 2);
        format!("{}\n", json!({"input": input, "expected": expected}))
    };
    (0..80).map(case).collect()
}

#[tokio::test]
async fn every_predicted_figure_equals_a_run_with_the_advised_settings() {
    let fixture = Fixture::start().await;
    let second = Mock::start(async |mut seen: Seen| {
        let request = seen.json["state"]["request"].as_str().unwrap();
        seen.json["state"]["request"] = request.replace("a=0.4", "a=0.0").into();
        Model::answer(&seen)
    })
    .await;
    let chain = [fixture.model.config(), Model::config_for(&second)];
    for (seed, no_match, pairs) in [(1, 0, 0), (2, 90, 0), (3, 0, 5), (4, 90, 5), (5, 50, 50)] {
        let cases = noisy_cases(seed, no_match, pairs);
        tune_and_verify(&fixture, &chain[..1], &cases).await;
        tune_and_verify(&fixture, &chain, &cases).await;
    }
}

#[tokio::test]
async fn a_few_cases_for_two_agents_do_not_stop_min_probability_from_being_tuned() {
    let fixture = Fixture::start().await;
    // No activation_threshold selects `a` in the first kind of case without `b` in the second.
    let cases = cases(&[
        (30, "a=0.5 b=0.1", "a"),
        (30, "a=0.9 b=0.6", "a"),
        (20, "a=0.3 b=0.1", ""),
        (3, "a=0.9 b=0.1", "a,b"),
    ]);
    let tuning = tune_and_verify(&fixture, &[fixture.model.config()], &cases).await;
    assert!(tuning["min_probability"].is_number(), "{tuning}");
    assert_eq!(tuning["after"], 1.0);
}

#[tokio::test]
async fn a_model_whose_agreement_is_measured_gets_no_accept_above() {
    let fixture = Fixture::start().await;
    let local = "[[models]]\nkind = 'local'\ntarget_agreement = 0.95\n";
    let models = [local.to_owned(), fixture.model.config()];
    let tuning = tune_and_verify(&fixture, &models, &noisy_cases(1, 90, 0)).await;
    assert_eq!(tuning["cascade"], Value::Null);
}

#[tokio::test]
async fn an_overfitted_threshold_is_not_proposed() {
    let fixture = Fixture::start().await;
    let cases = cases(&[(30, "a=0.9", "a"), (1, "a=0.89", "")]);
    let tuning = &fixture.report(&cases, "--tune").await["tuning"];
    assert_eq!(tuning["after"], tuning["before"]);
    assert_eq!(tuning["min_probability"], Value::Null);
}

#[tokio::test]
async fn multi_label_cases_tune_shared_and_per_agent_thresholds() {
    let fixture = Fixture::start().await;
    let cases = cases(&[
        (30, "a=0.9 b=0.3 c=0.1", "a,b"),
        (30, "a=0.6 b=0.1 c=0.3", "c"),
    ]);
    let tuning = &fixture
        .report(&cases, "--tune --save-agents agents.json")
        .await["tuning"];
    assert_eq!(tuning["after"], 6.0 / 7.0);
    assert_eq!(tuning["after_with_agent_thresholds"], 1.0);
    assert_eq!(tuning["agent_thresholds"], json!({"a": 0.76}));
    fixture.configure(tuning["toml"].as_str().unwrap());
    assert_eq!(fixture.report(&cases, "").await["f1"], 1.0);

    let secret = AGENTS.replace(r#""tags": ["rare"]"#, r#""headers": {"x-key": "s3cret"}"#);
    fixture.write("agents.json", &secret);
    let ran = fixture
        .eval(&cases, "--tune --save-agents ./agents.json")
        .await;
    ran.exits(2).says("name another file");
}

#[tokio::test]
async fn a_tuned_accept_above_passes_only_uncertain_cases_to_the_next_model() {
    let fixture = Fixture::start().await;
    let second_model = Mock::start(async |mut seen: Seen| {
        seen.json["state"] =
            json!({"request": seen.json["state"].to_string().replace("b=0.3", "b=0.99")});
        Model::answer(&seen)
    })
    .await;
    fixture.configure(&Model::config_for(&second_model));
    let cases = cases(&[(30, "a=0.9 b=0.1", "a"), (10, "a=0.7 b=0.3", "b")]);
    let tuning = &fixture.report(&cases, "--tune").await["tuning"];
    assert_eq!(
        (&tuning["before"], &tuning["after"]),
        (&json!(0.75), &json!(1.0))
    );
    let threshold = &tuning["cascade"]["accept_above"];
    let toml = tuning["toml"].as_str().unwrap();
    fixture.configure(&format!(
        "accept_above = {threshold}\n{}{toml}",
        Model::config_for(&second_model)
    ));
    let report = fixture.report(&cases, "").await;
    assert_eq!(report["score"], 1.0);
    assert_eq!(counts(&report["models"][1]["answered"]), (10, 40));
}

/// A model that answers as [`Model`] does, after which `edit` changes its answers by question id.
async fn edited_model(edit: fn(&Seen, &mut Value)) -> Mock {
    Mock::start(move |seen: Seen| async move {
        let body = axum::body::to_bytes(Model::answer(&seen).into_body(), usize::MAX).await;
        let mut reply: Value = serde_json::from_slice(&body.unwrap()).unwrap();
        edit(&seen, &mut reply["answers"]);
        json_reply(reply)
    })
    .await
}

#[tokio::test]
async fn tuning_follows_the_models_choice_even_if_it_is_not_the_most_probable() {
    let fixture = Fixture::start().await;
    let always_b = edited_model(|_, answers| {
        for answer in answers.as_object_mut().unwrap().values_mut() {
            answer["choice"] = "b".into();
        }
    })
    .await;
    let config = Model::config_for(&always_b);
    fixture.write("router.toml", &config);
    let cases = cases(&[
        (10, "a=0.6 b=0.4", "b"),
        (10, "a=0.5 b=0.5", "b"),
        (20, "a=0.8 b=0.2", ""),
    ]);
    let routed = fixture.report(&cases, "--min-probability 0.3").await;
    assert_eq!(routed["score"], 1.0);

    let tuning = &fixture.report(&cases, "--tune").await["tuning"];
    assert_eq!(tuning["after"], 1.0);
    fixture.write("router.toml", &(config + tuning["toml"].as_str().unwrap()));
    assert_eq!(fixture.report(&cases, "").await["score"], 1.0);
}

#[tokio::test]
async fn tuning_passes_a_refused_question_to_the_next_model_as_the_router_does() {
    let fixture = Fixture::start().await;
    let refusing = edited_model(|seen, answers| {
        if seen.json["state"].to_string().contains("b=") {
            answers["b"] = json!({"type": "refusal"});
        }
    })
    .await;
    let (first, second) = (Model::config_for(&refusing), fixture.model.config());
    let cases = cases(&[(30, "a=0.99", "a"), (10, "a=0.99 b=0.99", "a,b")]);
    let flags = "--activation-threshold 0.5";
    fixture.write(
        "router.toml",
        &format!("{first}accept_above = 0.5\n{second}"),
    );
    assert_eq!(fixture.report(&cases, flags).await["score"], 1.0);

    let tuning = &fixture.report(&cases, &format!("{flags} --tune")).await["tuning"];
    assert_eq!(tuning["after"], 1.0);
    assert_eq!(counts(&tuning["cascade"]["answered"]), (30, 40));
}

#[tokio::test]
async fn tuning_applies_an_agents_threshold_that_is_lower_than_any_it_tries() {
    let fixture = Fixture::start().await;
    let agents = json!([{"name": "a"}, {"name": "b", "activation_threshold": 0.001}]);
    fixture.write("agents.json", &agents.to_string());
    let cases = cases(&[(20, "a=0.9 b=0.005", "a,b")]);
    let report = fixture
        .report(&cases, "--activation-threshold 0.5 --tune")
        .await;
    assert_eq!(report["score"], 1.0);
    assert_eq!(report["tuning"]["after"], 1.0);
}

#[tokio::test]
async fn tuning_maps_a_subset_of_candidates_back_to_their_agents() {
    let fixture = Fixture::start().await;
    let cases = cases(&[(15, "c=0.9 a=0.001", "c"), (15, "a=0.9 c=0.001", "a")]);
    for mode in ["--min-probability", "--activation-threshold"] {
        let flags = format!("--tune --candidates c,a {mode} 0.5");
        assert_eq!(fixture.report(&cases, &flags).await["tuning"]["after"], 1.0);
    }
}

#[tokio::test]
async fn a_change_of_mode_is_proposed_only_together_with_what_it_makes_worse() {
    let fixture = Fixture::start().await;
    let cases = cases(&[
        (60, "a=0.9 b=0.8", "a,b"),
        (7, "c=0.3", "c"),
        (33, "a=0.9 c=0.4", "a"),
    ]);
    let tuning = &fixture.report(&cases, "--tune").await["tuning"];
    let measures = &tuning["measures"];
    assert!(tuning["after"].as_f64() > tuning["before"].as_f64());
    assert_eq!(tuning["changes_mode"], true);
    assert_eq!(
        measures["worse"],
        json!(["end_to_end", "wrongly_turned_away"])
    );
    assert_eq!(counts(&measures["before"]["end_to_end"]), (100, 100));
    assert_eq!(counts(&measures["after"]["wrongly_turned_away"]), (7, 100));

    let ran = fixture.eval(&cases, "--tune").await.exits(0);
    ran.says("End-to-end accuracy 100.0% 93.0% -7.0 worse")
        .says("# This changes choice mode to threshold mode")
        .says("# Worse: In scope, rejected goes from 0.0% to 7.0%.");
    fixture.configure(tuning["toml"].as_str().unwrap());
    let applied = fixture.report(&cases, "--tune").await;
    assert_eq!(applied["end_to_end"], measures["after"]["end_to_end"]);
    assert_eq!(applied["tuning"]["changes_mode"], false);
}

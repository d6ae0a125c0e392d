//! Tests of the probabilities that are read from a chat model's reply.

use super::*;
use crate::decision::{Fault, Relevance, Verdict};

const AGENTS: [&str; 2] = ["post", "pay"];

fn completion(positions: &[&[(&str, f64)]]) -> Value {
    let position = |top: &&[(&str, f64)]| {
        let each = top
            .iter()
            .map(|(t, p)| json!({"token": t, "logprob": p.ln()}));
        json!({"token": top[0].0, "top_logprobs": each.collect::<Value>()})
    };
    let content: Value = positions.iter().map(position).collect();
    json!({"choices": [{"logprobs": {"content": content}}]})
}

async fn chat(config: Value, reply: Value, query: &Query) -> Result<Answer, ModelError> {
    let model = TestModel::replying(Format::Chat, config, reply).await;
    model.decide(query).await
}

async fn logprobs(reply: Value, query: &Query) -> Result<Answer, ModelError> {
    chat(json!({"probabilities": "logprobs"}), reply, query).await
}

async fn stated(text: &str, query: &Query) -> Result<Answer, ModelError> {
    let reply = json!({"choices": [{"message": {"content": text}}]});
    chat(json!({"probabilities": "stated"}), reply, query).await
}

/// The probabilities of an answer, in thousandths.
fn rounded(answer: Answer) -> Vec<f64> {
    let all: Vec<f64> = match answer.verdict {
        Verdict::Choice(c) => c
            .probabilities
            .into_iter()
            .chain([c.none])
            .flatten()
            .collect(),
        Verdict::Relevance(answers) => answers
            .into_iter()
            .map(|answer| match answer {
                Relevance::Probability(p) => p,
                other => panic!("{other:?}"),
            })
            .collect(),
    };
    all.into_iter().map(|p| (p * 1000.0).round()).collect()
}

#[tokio::test]
async fn spellings_of_a_label_are_added_up() {
    let top = [
        ("Yes", 0.3),
        ("No", 0.2),
        (" no", 0.2),
        ("NO", 0.1),
        ("Not", 0.2),
    ];
    let answer = logprobs(completion(&[&top]), &yes_no(&["pay"])).await;
    assert_eq!(rounded(answer.unwrap()), [375.0]);
}

#[tokio::test]
async fn the_label_is_read_after_leading_punctuation_but_not_after_words() {
    let label = [("A", 0.2), ("C", 0.6), ("D", 0.2)];
    let query = choice(&AGENTS, true);
    let punctuated = completion(&[&[("**", 0.99), ("A", 0.01)], &label]);
    let answer = logprobs(punctuated, &query).await.unwrap();
    assert!(matches!(&answer.verdict, Verdict::Choice(c) if c.chosen.is_none()));
    assert_eq!(rounded(answer), [250.0, 0.0, 750.0]);
    let thinking = completion(&[&[("<think>", 0.99), ("A", 0.01)], &label]);
    let error = logprobs(thinking, &query).await.unwrap_err();
    assert!(error.to_string().contains("thinking model"), "{error}");
}

#[tokio::test]
async fn a_reply_without_alternative_logprobs_names_the_setting_to_change() {
    let bare = json!({"choices": [{"message": {"content": "A"}, "logprobs": null}]});
    for reply in [bare, completion(&[]), completion(&[&[("A", 1.0)]])] {
        let error = logprobs(reply, &choice(&AGENTS, false)).await;
        let error = error.unwrap_err().to_string();
        assert!(error.contains(r#"probabilities = "auto""#), "{error}");
    }
}

#[tokio::test]
async fn stated_probabilities_are_found_among_words_and_never_add_up_to_more_than_one() {
    let text = "<think>{hm}</think>```json\n{\"pay\": 0.9, \"post\": 0.6}\n``` {done}";
    let answer = stated(text, &choice(&AGENTS, false)).await.unwrap();
    assert_eq!(rounded(answer), [400.0, 600.0]);
    let answer = stated(text, &yes_no(&AGENTS)).await.unwrap();
    assert_eq!(rounded(answer), [600.0, 900.0]);
    for bad in ["pay", r#"{"pay": 90, "post": 10}"#, r#"{"x": 1}"#, "{}"] {
        let error = stated(bad, &choice(&AGENTS, false)).await.unwrap_err();
        assert_eq!(error.fault, Fault::BadAnswer, "{bad}");
    }
}

#[tokio::test]
async fn a_sure_model_that_lists_one_alternative_keeps_its_own_probability() {
    let answer = logprobs(completion(&[&[("B", 0.9955)]]), &choice(&AGENTS, false)).await;
    let Verdict::Choice(choice) = answer.unwrap().verdict else {
        panic!("no choice");
    };
    assert!((choice.probability().unwrap() - 0.9955).abs() < 1e-9);
    let no = logprobs(completion(&[&[("No", 0.9955)]]), &yes_no(&["a"])).await;
    assert_eq!(rounded(no.unwrap()), [0.0]);
}

#[tokio::test]
async fn options_beyond_the_listed_alternatives_do_not_inflate_the_winner() {
    let top = [("A", 0.6), ("B", 0.1), ("C", 0.1)];
    let query = choice(&["a", "b", "c", "d", "e"], false);
    let answer = logprobs(completion(&[&top]), &query).await.unwrap();
    assert_eq!(rounded(answer), [600.0, 100.0, 100.0, 0.0, 0.0]);
}

#[tokio::test]
async fn logprobs_that_cannot_be_the_models_probabilities_are_not_used() {
    let all_certain = [("B", 1.0), ("A", 1.0)];
    let after_sampling = [("A", 1.0), ("B", 1e-300)];
    for top in [
        &all_certain[..],
        &after_sampling,
        &[("A", 0.3)],
        &[("A", 2.0)],
    ] {
        let error = logprobs(completion(&[top]), &choice(&AGENTS, false)).await;
        assert_eq!(error.unwrap_err().fault, Fault::Unsupported, "{top:?}");
    }
}

#[tokio::test]
async fn stated_answers_are_read_as_models_write_them() {
    let agents = ["post", "Claims Desk"];
    for text in [
        r#"{"Claims_Desk": 0.9}"#,
        r#"{"Claims Desk": 0.9}"#,
        r#"{"claims_desk": "0.9", "POST": 0}"#,
        r#"{"reason": "A claim {probably}", "Claims_Desk": 0.9, "confidence": 0.5}"#,
        r#"{"probabilities": {"claims desk": 0.9}, "meta": {}, "reason": "A claim"}"#,
        r#"{"post": {"Claims_Desk": 0.9}}"#,
        r#"{"reasoning": {"post": "No parcel"}, "answer": {"Claims_Desk": 0.9}}"#,
        r#"{"Claims_Desk": 0.9} So my answer is {"Claims_Desk": 0.9}"#,
        r#"{"Claims_Desk": 0.9, "claims desk": 0.1, "post": null, "Lawyer": 0.1}"#,
    ] {
        for query in [choice(&agents, false), yes_no(&agents)] {
            assert_eq!(
                rounded(stated(text, &query).await.unwrap()),
                [0.0, 900.0],
                "{text}"
            );
        }
    }
}

#[tokio::test]
async fn only_an_answer_that_names_nothing_means_that_nobody_fits() {
    for text in ["{}", r#"{"answers": {}}"#, r#"{"reason": "Off topic"}"#] {
        let answer = stated(text, &yes_no(&AGENTS)).await.unwrap();
        assert_eq!(rounded(answer), [0.0, 0.0], "{text}");
        stated(text, &choice(&AGENTS, true)).await.unwrap_err();
    }
    for text in [
        r#"{"sales": 0.9}"#,
        r#"{"sales": 0.97, "pay": 0.03}"#,
        r#"{"answer": {"sales": 0.9}, "meta": {}}"#,
        r#"{"likely": {"sales": 0.97}, "unlikely": {"pay": 0.03}}"#,
        r#"{"agent": "pay"}"#,
        r#"{"pay": "yes"}"#,
    ] {
        for query in [yes_no(&AGENTS), choice(&AGENTS, false)] {
            let error = stated(text, &query).await.unwrap_err();
            assert_eq!(error.fault, Fault::BadAnswer, "{text}");
        }
    }
}

#[tokio::test]
async fn a_reply_with_several_different_answers_is_not_read_as_the_first() {
    for text in [
        r#"[{"post": 0.1}, {"pay": 0.9}]"#,
        r#"[{"post": 0.1}, { "pa"#,
        r#"{"post": 0.9} No, it is about money: {"pay": 0.9}"#,
        r#"I would answer {} if nothing fitted. {"pay": 0.9}"#,
        r#"{"unlikely": {"post": 0.1}, "likely": {"pay": 0.9}}"#,
        r#"{"answer": {"post": 0.1, "likely": {"pay": 0.9}}}"#,
    ] {
        for query in [yes_no(&AGENTS), choice(&AGENTS, false)] {
            let error = stated(text, &query).await.unwrap_err();
            assert_eq!(error.fault, Fault::BadAnswer, "{text}");
            assert!(error.to_string().contains("several"), "{text}: {error}");
        }
    }
}

#[tokio::test]
async fn content_in_parts_is_read_without_the_models_thinking() {
    let content = json!([
        {"type": "thinking", "thinking": [{"type": "text", "text": r#"{"post": 1}"#}]},
        {"type": "reasoning", "text": r#"{"post": 1}"#},
        {"type": "text", "text": r#"{"pay":"#},
        {"type": "text", "text": " 0.7}"},
    ]);
    let reply = json!({"choices": [{"message": {"content": content}}]});
    let answer = chat(json!({}), reply, &choice(&AGENTS, false)).await;
    assert_eq!(rounded(answer.unwrap()), [0.0, 700.0]);
}

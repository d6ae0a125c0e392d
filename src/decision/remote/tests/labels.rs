//! Tests of which chat replies count as an answer.

use super::*;
use crate::decision::{Fault, Verdict};

/// Asks a model that writes these tokens, each with a probability of 0.98.
async fn reply_with(tokens: &[&str], query: &Query) -> Result<Answer, ModelError> {
    reply_beside(tokens, ("B", 0.02), query).await
}

/// Asks a model that writes these tokens, and gives some probability to another at each position.
async fn reply_beside(
    tokens: &[&str],
    other: (&str, f64),
    query: &Query,
) -> Result<Answer, ModelError> {
    let position = |token: &&str| {
        let top = [(*token, 1.0 - other.1), other];
        let top = top.map(|(token, p)| json!({"token": token, "logprob": p.ln()}));
        json!({"token": token, "top_logprobs": top})
    };
    let content: Value = tokens.iter().map(position).collect();
    let choice = json!({"message": {"content": tokens.concat()}, "logprobs": {"content": content}});
    let config = json!({"probabilities": "logprobs"});
    let model = TestModel::replying(Format::Chat, config, json!({"choices": [choice]})).await;
    model.decide(query).await
}

fn ten_agents() -> Query {
    let names: Vec<String> = (0..10).map(|n| format!("desk{n}")).collect();
    choice(&names, false)
}

#[tokio::test]
async fn a_word_that_begins_a_sentence_is_not_a_label() {
    let choices: [&[&str]; 12] = [
        &["I", " **", "cannot", "**"],
        &["I", "...", " I", " cannot"],
        &["A", " \"", "refund", "\""],
        &["Answer", ":", " I", " cannot"],
        &["I", " cannot", " help", " with"],
        &["I", "'m", " sorry", ","],
        &["I", "’d", " say"],
        &["**", "I", " cannot"],
        &["A", " refund", " is", " due"],
        &["a", " good", " choice"],
        &["E", "-mail", " them"],
        &["B", "illing"],
    ];
    for tokens in choices {
        let error = reply_with(tokens, &ten_agents()).await.unwrap_err();
        assert_eq!(error.fault, Fault::BadAnswer, "{tokens:?}");
    }
    let yes_no = reply_with(&["No", " puedo", " ayudar"], &yes_no(&["a"])).await;
    assert_eq!(yes_no.unwrap_err().fault, Fault::BadAnswer);
}

#[tokio::test]
async fn a_label_may_be_followed_by_punctuation_or_its_agents_name() {
    let cases: [(&[&str], usize); 11] = [
        (&["A", " is", " the", " best"], 0),
        (&["E", " because", " it"], 4),
        (&["**", "I", "**", " The"], 8),
        (&["Answer", ":", " A"], 0),
        (&["I"], 8),
        (&["I", "."], 8),
        (&["I", "\n\n", "The"], 8),
        (&["**", "A", "**"], 0),
        (&["A", ".", " desk", "0"], 0),
        (&["A", " desk", "0"], 0),
        (&["C", " is", " best"], 2),
    ];
    for (tokens, expected) in cases {
        let verdict = reply_with(tokens, &ten_agents()).await.unwrap().verdict;
        let is_expected = matches!(verdict, Verdict::Choice(c) if c.chosen == Some(expected));
        assert!(is_expected, "{tokens:?}");
    }
    for tokens in [["No", ",", " it", " is"], ["No", " it", " is", " not"]] {
        reply_with(&tokens, &yes_no(&["a"])).await.unwrap();
    }
}

#[tokio::test]
async fn a_label_that_the_model_did_not_write_must_have_been_likely() {
    let (tokens, query) = (["Sorry", ",", " I", " cannot"], ten_agents());
    let unlikely = reply_beside(&tokens, ("C", 0.06), &query).await;
    assert_eq!(unlikely.unwrap_err().fault, Fault::BadAnswer);
    let likely = reply_beside(&["The", " best", " one"], ("C", 0.4), &query).await;
    assert!(matches!(likely.unwrap().verdict, Verdict::Choice(c) if c.chosen == Some(2)));
}

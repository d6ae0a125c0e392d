//! A mock System One server whose answers are controlled by the request's input.

use std::ops::Deref;

use serde_json::{Map, Value, json};

use super::{Mock, Seen, json_reply};

/// Gives each option or question the probability that the input states, as in `a=0.9 b=0.1`, and
/// gives the others 0.01. `none=0.8` sets the "none of these" option. The input `down` gets a 400
/// response.
pub struct Model(Mock);

impl Deref for Model {
    type Target = Mock;

    fn deref(&self) -> &Mock {
        &self.0
    }
}

impl Model {
    pub async fn start() -> Self {
        Self(Mock::start(async |seen: Seen| Self::answer(&seen)).await)
    }

    /// Returns the config file entry for this model. Other tables may follow it.
    pub fn config(&self) -> String {
        Self::config_for(&self.0)
    }

    /// Returns the config file entry for a System One server that the test provides.
    pub fn config_for(server: &Mock) -> String {
        format!(
            "[[models]]\nkind = \"systemone\"\nmodel = \"double\"\nurl = \"{}\"\n",
            server.url
        )
    }

    pub fn answer(seen: &Seen) -> axum::response::Response {
        let state = &seen.json["state"];
        let input = state["request"]
            .as_str()
            .map_or_else(|| state.to_string(), String::from);
        if input == "down" {
            let mut refusal = json_reply(json!({"detail": "the model is down"}));
            *refusal.status_mut() = axum::http::StatusCode::BAD_REQUEST;
            return refusal;
        }
        let stated = |name: &str| {
            let name = if name.starts_with("none") {
                "none"
            } else {
                name
            };
            let mut pairs = input
                .split([' ', '"'])
                .filter_map(|word| word.split_once('='));
            pairs
                .find(|(of, _)| *of == name)
                .map_or(0.01, |(_, p)| p.parse().unwrap())
        };
        let questions = seen.json["questions"].as_object().unwrap();
        let answers = questions.iter().map(|(id, question)| {
            let Some(options) = question["criteria"].as_object() else {
                return (id.clone(), json!({"type": "noul", "noul": stated(id)}));
            };
            let choice = options.keys().rev().max_by(|a, b| f64::total_cmp(&stated(a), &stated(b)));
            let probabilities: Map<_, _> = options.keys().map(|name| (name.clone(), stated(name).into())).collect();
            (id.clone(), json!({"type": "choice", "choice": choice, "confidence": 0.5, "probabilities": probabilities}))
        });
        let answers: Value = answers.collect();
        json_reply(
            json!({"model": "double-1", "answers": answers, "usage": {"input_tokens": 10, "output_tokens": 2}}),
        )
    }
}

//! Asks again with less history when a model refuses a request, so that one turn that trips a content
//! filter does not end its conversation. This happens within one form of the request, so neither the
//! search for a form nor the breaker sees a refusal that the history caused.

use super::ModelCall;
use super::search::shows_form_works;
use super::state::PromptState;
use crate::agent::Role;
use crate::decision::{Answer, Fault, ModelError};

impl ModelCall<'_> {
    pub(super) async fn run(self) -> Result<Answer, ModelError> {
        let mut outcome = self.run_once().await;
        let mut shorter = None;
        for (kept, left_out) in [(Some(Role::User), "answer"), (None, "turn")] {
            if !may_be_refusal(&outcome) {
                break;
            }
            let mut query = Box::new(self.query.clone());
            query.history.retain(|turn| Some(turn.role) == kept);
            let state = PromptState::new(&query, &self.endpoint.settings);
            if state.encoded == shorter.as_ref().unwrap_or(self.state).encoded {
                continue;
            }
            let call = ModelCall {
                state: shorter.insert(state),
                failing_since: self.failing_since.clone(),
                ..self
            };
            outcome = Box::pin(call.run_once()).await;
            if let Ok(answer) = &mut outcome {
                answer.warnings.push(format!(
                    "the model refused the request with its history, and was asked again without the previous {left_out}"
                ));
            }
        }
        outcome
    }
}

/// Providers report a content filter in too many ways to recognise them by their words.
fn may_be_refusal(outcome: &Result<Answer, ModelError>) -> bool {
    use Fault::{BadAnswer, Refused, Status, Unsupported};
    match outcome {
        Ok(answer) => answer.calls > 0 && !shows_form_works(answer),
        Err(error) => matches!(
            error.fault,
            Refused | BadAnswer | Unsupported | Status(400 | 403 | 413 | 422 | 451)
        ),
    }
}

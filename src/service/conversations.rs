//! The service's operations on stored conversations. A caller sees only those of its own key.

use super::{Erased, Principal, Service, ServiceError};
use crate::conversation::{LoadError, Transcript};

impl Service {
    pub(crate) async fn conversation(
        &self,
        principal: &Principal,
        id: &str,
    ) -> Result<Transcript, ServiceError> {
        principal.allowance().count_request()?;
        let lease = principal.allowance().lease();
        let conversations = &self.shared.conversations;
        match conversations.transcript(principal.name(), id, &lease).await {
            Ok(transcript) => transcript.ok_or_else(not_found),
            Err(LoadError::OverBudget(error)) => Err(error.into()),
            Err(LoadError::Store(error)) => Err(error.into()),
        }
    }

    /// Erases a conversation. It is not found if nothing of it was left.
    pub(crate) async fn delete_conversation(
        &self,
        principal: &Principal,
        id: &str,
    ) -> Result<(), ServiceError> {
        principal.allowance().count_request()?;
        let subject = self.shared.store.conversation_subject(principal.name(), id);
        let existed = self.erase(subject).await? != Erased::default();
        existed.then_some(()).ok_or_else(not_found)
    }
}

fn not_found() -> ServiceError {
    let message = "there is no such conversation: it has expired, or belongs to another key";
    ServiceError::NotFound(message.into())
}

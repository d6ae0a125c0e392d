//! The service's operations on stored conversations. A caller sees only those of its own key.

use super::{Principal, Service, ServiceError};
use crate::routing::Transcript;

impl Service {
    pub(crate) async fn conversation(
        &self,
        principal: &Principal,
        id: &str,
    ) -> Result<Transcript, ServiceError> {
        let transcript = self.conversations.transcript(principal.name(), id).await?;
        transcript.ok_or_else(not_found)
    }

    pub(crate) async fn delete_conversation(
        &self,
        principal: &Principal,
        id: &str,
    ) -> Result<(), ServiceError> {
        let existed = self.conversations.delete(principal.name(), id).await?;
        existed.then_some(()).ok_or_else(not_found)
    }
}

fn not_found() -> ServiceError {
    let message = "there is no such conversation: it has expired, or belongs to another key";
    ServiceError::NotFound(message.into())
}

//! Asks agents to delete the sessions that no conversation has any more. A failure is only logged.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::state::State;
use crate::dispatch::Call;
use crate::protocols;
use crate::registry::{Entry, Registry};
use crate::store::Subject;

/// The time for deleting all of one erasure's sessions, or one turn's.
const TIMEOUT: Duration = Duration::from_secs(5);
const CONCURRENT_DELETIONS: usize = 8;

pub(super) struct Session<'a> {
    pub agent: &'a Entry,
    pub state: Value,
    pub conversation_id: Option<String>,
}

/// Prefixes a conversation's id with its owner, so that an agent never sees the same id from two
/// callers.
pub(crate) fn scoped_conversation_id(owner: &str, id: &str) -> String {
    match owner {
        "" => id.to_owned(),
        owner => format!("{owner}:{id}"),
    }
}

/// Deletes the sessions of conversations that have been erased, each of which comes with its record.
pub(crate) async fn delete_erased_sessions(registry: &Registry, erased: Vec<(Subject, String)>) {
    let (agents, mut sessions) = (registry.snapshot(), Vec::new());
    for (it, record) in erased {
        let stored: State = serde_json::from_str(&record).unwrap_or_default();
        sessions.extend(stored.sessions(&agents).map(|(agent, state)| Session {
            agent,
            state: state.clone(),
            conversation_id: Some(scoped_conversation_id(&it.owner, &it.id)),
        }));
    }
    delete(registry, sessions).await;
}

pub(super) async fn delete(registry: &Registry, sessions: Vec<Session<'_>>) {
    let (deadline, mut deletions) = (Instant::now() + TIMEOUT, Vec::new());
    for session in sessions {
        let call = Call {
            conversation_id: session.conversation_id,
            state: Some(session.state),
            ..Call::new("", deadline)
        };
        deletions.push(async move {
            let spec = &session.agent.spec;
            let deletion = protocols::delete_session(spec, registry.rules.client.as_ref(), call);
            if !matches!(timeout_at(deadline, deletion).await, Ok(Some(()))) {
                tracing::warn!(agent = spec.name, "a session could not be deleted");
            }
        });
    }
    (stream::iter(deletions).for_each_concurrent(CONCURRENT_DELETIONS, |it| it)).await;
}

//! Protocol `a2a`: Agent2Agent 1.0 and 0.3, over JSON-RPC or HTTP+JSON.
//!
//! An agent that supports streaming is always asked to stream, and any other agent is polled. In
//! both cases the task's id is known early enough to cancel the task, and a non-streaming call
//! reads the same events as a streaming one.

mod answer;
mod artifacts;
mod attempt;
mod card;
pub(crate) mod codes;
mod messages;
mod parts;
mod task;
mod update;
mod version;
mod wire;

use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;

use self::attempt::MessageAttempt;
use self::codes::{
    INVALID_PARAMS, METHOD_NOT_FOUND, TASK_NOT_FOUND, UNSUPPORTED_OPERATION, VERSION_NOT_SUPPORTED,
};
pub(crate) use self::parts::read_part;
pub(crate) use self::version::{RpcMethod, Version};
use self::wire::{Interface, Operation, TaskIds};
use super::cleanup::CleanupGuard;
use super::discovery_cache::DiscoveryCache;
use super::endpoint::AgentEndpoint;
use super::{Discovery, prompt};
use crate::dispatch::{AgentCaller, Call, CallError, Deltas, Reply};

pub(super) async fn discover(endpoint: &AgentEndpoint) -> Result<Discovery, CallError> {
    let card = card::fetch(endpoint, None).await?;
    Ok(Discovery {
        metadata: Some(json!(card.interface)),
        ..card.profile
    })
}

pub(super) struct A2aAgent {
    endpoint: Arc<AgentEndpoint>,
    interface: DiscoveryCache<Interface>,
}

impl A2aAgent {
    pub(super) fn new(endpoint: Arc<AgentEndpoint>) -> Self {
        Self {
            interface: DiscoveryCache::from_spec(&endpoint.spec),
            endpoint,
        }
    }
}

#[async_trait::async_trait]
impl AgentCaller for A2aAgent {
    async fn call(&self, call: Call, deltas: Deltas) -> Result<Reply, CallError> {
        let interface = match self.interface.get() {
            Some(interface) => interface,
            None => {
                let card = Box::pin(card::fetch(&self.endpoint, Some(&call))).await?;
                self.interface.insert(card.interface)
            }
        };
        let stored = call.state.as_ref().map(TaskIds::deserialize);
        let mut ids = stored.and_then(Result::ok).unwrap_or_default();
        let mut streams = interface.streams;
        if let Some(abandoned) = ids.task_id.take_if(|_| !call.has_open_question) {
            let cancel = interface.request(Operation::Cancel(&abandoned), &self.endpoint, &call)?;
            drop(CleanupGuard::new(&self.endpoint, cancel));
        }
        let mut other_urls = interface.other_urls.iter();
        let mut current = Arc::clone(&interface);
        loop {
            let text = match ids.task_id {
                Some(_) => call.input.as_str().to_owned(),
                None => prompt::with_history(&call, ids.context_id.is_some()),
            };
            let mut attempt = MessageAttempt::new(&self.endpoint, &current, &ids, &call, &deltas);
            let result = attempt.run(text, streams).await;
            if attempt.was_accepted && !interface.other_urls.is_empty() {
                self.interface.insert(current.at(&current.url));
            }
            let error = match result {
                Ok(()) => return attempt.task.into_reply(),
                Err(error) if attempt.was_accepted => return Err(error),
                Err(error) => error,
            };
            let error_code = attempt.error_code;
            drop(attempt);
            // A rejected message has not been processed, so it is safe to send it again to another
            // path, without the stored ids or without streaming.
            if matches!(error.status, Some(404 | 405))
                && let Some(url) = other_urls.next()
            {
                current = Arc::new(interface.at(url));
                continue;
            }
            match (error_code, error.status) {
                (Some(TASK_NOT_FOUND | UNSUPPORTED_OPERATION | INVALID_PARAMS), _)
                | (_, Some(400 | 404 | 409))
                    if ids != TaskIds::default() =>
                {
                    ids = TaskIds::default();
                    other_urls = interface.other_urls.iter();
                    current = Arc::clone(&interface);
                }
                (Some(UNSUPPORTED_OPERATION), _) if streams => streams = false,
                (Some(METHOD_NOT_FOUND | VERSION_NOT_SUPPORTED), _)
                | (_, Some(400 | 404 | 405)) => {
                    return Err(self.interface.invalidate(error));
                }
                _ => return Err(error),
            }
        }
    }
}

//! Protocol `a2a`: Agent2Agent 1.0 and 0.3, over JSON-RPC or HTTP+JSON.
//!
//! An agent that can stream is always asked to, and any other is polled. Either way the task's id
//! is known early enough to cancel it, and a plain call reads the same events as a streamed one.

mod card;
mod exchange;
mod task;
mod wire;

use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;

use self::exchange::Exchange;
use self::wire::{Interface, Operation, Thread};
use super::endpoint::Endpoint;
use super::facts::Facts;
use super::farewell::Farewell;
use super::{Discovery, briefing};
use crate::agent::AgentSpec;
use crate::dispatch::{AgentCaller, Call, CallError, Deltas, Reply};

const NO_SUCH_TASK: i64 = -32001;
const UNSUPPORTED: i64 = -32004;
const WRONG_VERSION: i64 = -32009;
const NO_SUCH_METHOD: i64 = -32601;
const INVALID_PARAMS: i64 = -32602;

pub(super) async fn discover(endpoint: &Endpoint) -> Result<Discovery, CallError> {
    let card = card::fetch(endpoint, None).await?;
    Ok(Discovery {
        metadata: Some(json!(card.interface)),
        ..card.profile
    })
}

pub(super) struct A2aAgent {
    endpoint: Arc<Endpoint>,
    name: String,
    interface: Facts<Interface>,
}

impl A2aAgent {
    pub(super) fn new(spec: &AgentSpec, endpoint: Endpoint) -> Self {
        Self {
            endpoint: Arc::new(endpoint),
            name: spec.name.clone(),
            interface: Facts::of(spec),
        }
    }
}

#[async_trait::async_trait]
impl AgentCaller for A2aAgent {
    async fn call(&self, call: Call, deltas: Deltas) -> Result<Reply, CallError> {
        let ask = || async { Ok(card::fetch(&self.endpoint, Some(&call)).await?.interface) };
        let interface = self.interface.get_or(ask).await?;
        let stored = call
            .state
            .as_ref()
            .and_then(|s| Thread::deserialize(s).ok());
        let (mut thread, mut streams) = (stored.unwrap_or_default(), interface.streams);
        let has_moved_on = briefing::has_moved_on(&call, &self.name);
        if let Some(abandoned) = thread.task_id.take_if(|_| has_moved_on) {
            let cancel = interface.request(Operation::Cancel(&abandoned), &self.endpoint, &call)?;
            drop(Farewell::new(&self.endpoint, cancel));
        }
        loop {
            let text = match thread.task_id {
                Some(_) => call.input.as_str().to_owned(),
                None => briefing::message(&call, &self.name, thread.context_id.is_some()),
            };
            let mut exchange = Exchange::new(&self.endpoint, &interface, &call, &deltas);
            let error = match exchange.run(&text, &thread, streams).await {
                Ok(()) => return exchange.reply(thread),
                Err(error) if exchange.has_begun => return Err(error),
                Err(error) => error,
            };
            // A message that was turned away has not run, so it may be sent in another way.
            match (exchange.error_code, error.status) {
                (Some(NO_SUCH_TASK | UNSUPPORTED | INVALID_PARAMS), _)
                | (_, Some(400 | 404 | 409))
                    if thread != Thread::default() =>
                {
                    thread = Thread::default();
                }
                (Some(UNSUPPORTED), _) if streams => streams = false,
                (Some(NO_SUCH_METHOD | WRONG_VERSION), _) | (_, Some(400 | 404 | 405)) => {
                    return Err(self.interface.outdated_by(error));
                }
                _ => return Err(error),
            }
        }
    }
}

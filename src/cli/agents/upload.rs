//! Uploads agents within the server's body limit, by batching small agents into one request and
//! splitting a large agent over several.

use indicatif::ProgressBar;
use reqwest::{Method, StatusCode};
use serde::Serialize;
use serde_json::value::RawValue;

use super::{AgentJson, agent_path, field, note_warnings};
use crate::cli::Failure;
use crate::cli::client::{ApiResponse, Client, FieldProblem};
use crate::cli::terminal::progress_bar;
use crate::json;

/// Small enough for the default limits of proxies, and to be embedded in well under a minute.
const INITIAL_MAX_BODY_BYTES: usize = 256 * 1024;

/// The body of `POST /agents/{name}/examples`.
#[derive(Serialize)]
struct ExamplesBody<'a> {
    examples: &'a [Box<RawValue>],
}

pub(super) struct Uploader<'a> {
    client: &'a Client,
    /// The body size to stay within. It shrinks when the server rejects a body as too large.
    max_body_bytes: usize,
    /// New agents that are queued to be sent in batches.
    queued: Vec<AgentJson>,
    progress: ProgressBar,
}

impl<'a> Uploader<'a> {
    pub(super) fn new(client: &'a Client, agents: usize) -> Self {
        Self {
            client,
            max_body_bytes: INITIAL_MAX_BODY_BYTES,
            queued: Vec::new(),
            progress: progress_bar(agents, "agents"),
        }
    }

    /// Queues a new agent, which the next [`Self::flush`] sends.
    pub(super) fn create(&mut self, agent: AgentJson) {
        self.queued.push(agent);
    }

    /// Sends the queued agents in order, which becomes their registration order.
    pub(super) async fn flush(&mut self) -> Result<(), Failure> {
        let agents = std::mem::take(&mut self.queued);
        let bodies: Vec<_> = agents.iter().map(json::raw).collect();
        let mut done = 0;
        while done < agents.len() {
            let batch = done..done + self.batch_len(&bodies[done..]);
            if batch.len() == 1 {
                self.put(agents[done].clone()).await?;
            } else {
                let body = json::raw(&&bodies[batch.clone()]);
                let Some(reply) = self.send(Method::POST, "/agents", &body, true).await? else {
                    continue;
                };
                self.check(&reply, &agents[batch.clone()])?;
                self.progress.inc(batch.len() as u64);
            }
            done = batch.end;
        }
        Ok(())
    }

    /// Creates or replaces an agent. The examples that do not fit follow in further requests.
    pub(super) async fn put(&mut self, mut agent: AgentJson) -> Result<(), Failure> {
        let path = agent_path(&field::<String>(&agent, "name"));
        let examples: Vec<Box<RawValue>> = field(&agent, "examples");
        let mut done = 0;
        loop {
            let batch = &examples[done..done + self.batch_len(&examples[done..])];
            agent.insert("examples".into(), json::raw(&batch));
            let (method, path, body) = match done {
                0 => (Method::PUT, path.clone(), json::raw(&agent)),
                _ => {
                    let body = json::raw(&ExamplesBody { examples: batch });
                    (Method::POST, format!("{path}/examples"), body)
                }
            };
            if let Some(reply) = self.send(method, &path, &body, batch.len() > 1).await? {
                self.check(&reply, std::slice::from_ref(&agent))?;
                done += batch.len();
                if done == examples.len() {
                    self.progress.inc(1);
                    return Ok(());
                }
            }
        }
    }

    /// Registers an agent whose name the server discovers. Returns false if that name is taken.
    pub(super) async fn discover(&mut self, agent: &AgentJson) -> Result<bool, Failure> {
        self.flush().await?;
        let body = Some(json::raw(agent).to_string());
        let reply = self.client.send(Method::POST, "/agents", body).await?;
        self.progress.inc(1);
        match reply.status {
            StatusCode::CONFLICT => Ok(false),
            _ => self
                .check(&reply, std::slice::from_ref(agent))
                .map(|()| true),
        }
    }

    /// Returns how many of the items fit in one body. It is at least one, unless there are none.
    fn batch_len(&self, items: &[Box<RawValue>]) -> usize {
        let mut size = 0;
        let fitting = items.iter().take_while(|item| {
            size += item.get().len() + 1;
            size <= self.max_body_bytes
        });
        fitting.count().max(1).min(items.len())
    }

    /// Returns `None` if the body is too large and should be sent again in smaller parts.
    async fn send(
        &mut self,
        method: Method,
        path: &str,
        body: &RawValue,
        can_split: bool,
    ) -> Result<Option<ApiResponse>, Failure> {
        let reply = self
            .client
            .send(method, path, Some(body.to_string()))
            .await?;
        if reply.status == StatusCode::PAYLOAD_TOO_LARGE && can_split {
            self.max_body_bytes = self.max_body_bytes.min(body.get().len()) / 2;
            return Ok(None);
        }
        Ok(Some(reply))
    }

    /// Prints the response's warnings, or returns its error. The error names the failing agent
    /// where the server gives only its index.
    fn check(&self, reply: &ApiResponse, sent: &[AgentJson]) -> Result<(), Failure> {
        self.progress.suspend(|| note_warnings(reply));
        let name = |agent| match field::<String>(agent, "name") {
            name if name.is_empty() => field(agent, "url"),
            name => name,
        };
        let named = |FieldProblem { field, message }: &FieldProblem| {
            let (index, field) = field.strip_prefix('[')?.split_once(']')?;
            let name = name(sent.get(index.parse::<usize>().ok()?)?);
            Some(format!(
                "{name}: {} {message}",
                field.trim_start_matches('.')
            ))
        };
        self.client.check(reply).map_err(|failure| {
            let errors = reply.problem.iter().flat_map(|problem| &problem.errors);
            let message = match (sent, Vec::from_iter(errors.filter_map(named))) {
                ([agent], _) => format!("{}: {}", name(agent), failure.message),
                (_, errors) if errors.is_empty() => failure.message,
                (_, errors) => errors.join("; "),
            };
            Failure::new(failure.code, message)
        })
    }
}

//! Uploads agents within the server's body limit, by batching small agents into one request and
//! splitting a large agent over several. An agent that the server refuses does not stop the others.

use std::collections::BTreeMap;

use indicatif::ProgressBar;
use reqwest::{Method, StatusCode};
use serde::Serialize;
use serde_json::value::RawValue;

use super::{AgentJson, agent_path, field, note_warnings};
use crate::cli::client::{ApiResponse, Client};
use crate::cli::terminal::progress_bar;
use crate::cli::{Failure, note};
use crate::json;

/// Small enough for the default limits of proxies, and to be embedded in well under a minute.
const INITIAL_MAX_BODY_BYTES: usize = 256 * 1024;

/// The body of `POST /agents/{name}/examples`.
#[derive(Serialize)]
struct ExamplesBody<'a> {
    examples: &'a [Box<RawValue>],
}

/// An agent to send, and its line in the file.
pub(super) struct Upload {
    pub line: usize,
    pub agent: AgentJson,
}

/// Identifies an agent in a message, even if its name has yet to be discovered.
pub(super) fn label(agent: &AgentJson) -> String {
    let known = ["name", "tool", "url"].map(|name| field::<String>(agent, name));
    let known = known.into_iter().find(|text| !text.is_empty());
    known.unwrap_or_else(|| "the agent".into())
}

/// What became of the agents that were sent.
#[derive(Default)]
pub(super) struct Tally {
    pub added: usize,
    pub replaced: usize,
    pub unchanged: usize,
    /// The line of each agent that the server refused, and its label with the reason.
    pub refused: Vec<(usize, String)>,
}

pub(super) struct Uploader<'a> {
    client: &'a Client,
    /// The body size to stay within. It shrinks when the server rejects a body as too large.
    max_body_bytes: usize,
    /// New agents that are queued to be sent in batches.
    queued: Vec<Upload>,
    tally: Tally,
    progress: ProgressBar,
}

impl<'a> Uploader<'a> {
    pub(super) fn new(client: &'a Client, agents: usize) -> Self {
        Self {
            client,
            max_body_bytes: INITIAL_MAX_BODY_BYTES,
            queued: Vec::new(),
            tally: Tally::default(),
            progress: progress_bar(agents, "agents"),
        }
    }

    pub(super) fn finish(self) -> Tally {
        self.tally
    }

    /// Queues a new agent, which the next [`Self::flush`] sends.
    pub(super) fn create(&mut self, upload: Upload) {
        self.queued.push(upload);
    }

    /// Replaces an agent, and prints `warning` if the server accepts it.
    pub(super) async fn replace(
        &mut self,
        upload: &Upload,
        warning: Option<String>,
    ) -> Result<(), Failure> {
        if self.put(upload).await? {
            self.tally.replaced += 1;
            if let Some(warning) = warning {
                self.progress
                    .suspend(|| note(&format!("warning: {warning}")));
            }
        }
        Ok(())
    }

    /// Sends the queued agents in order, which becomes their registration order.
    pub(super) async fn flush(&mut self) -> Result<(), Failure> {
        let mut uploads = std::mem::take(&mut self.queued);
        let mut bodies: Vec<_> = uploads.iter().map(|it| json::raw(&it.agent)).collect();
        let mut done = 0;
        while done < uploads.len() {
            let batch = done..done + self.batch_len(&bodies[done..]);
            if batch.len() == 1 {
                self.tally.added += usize::from(self.put(&uploads[done]).await?);
                done += 1;
                continue;
            }
            let body = json::raw(&&bodies[batch.clone()]);
            let Some(reply) = self.send(Method::POST, "/agents", &body, true).await? else {
                continue;
            };
            // The reply does not say which name another team has taken.
            if reply.status == StatusCode::CONFLICT {
                for upload in &uploads[batch.clone()] {
                    self.tally.added += usize::from(self.put(upload).await?);
                }
                done = batch.end;
                continue;
            }
            let refused = reasons_by_index(&reply, batch.len());
            if refused.is_empty() {
                self.check(&reply)?;
                self.tally.added += batch.len();
                self.progress.inc(batch.len() as u64);
                done = batch.end;
            }
            // A batch is atomic, so the rest of it is sent again.
            for (index, reasons) in refused.into_iter().rev() {
                bodies.remove(done + index);
                self.refuse(&uploads.remove(done + index), &reasons.join("; "));
            }
        }
        Ok(())
    }

    /// Creates or replaces an agent. The examples that do not fit follow in further requests.
    /// Returns false if the server refuses the agent.
    async fn put(&mut self, upload: &Upload) -> Result<bool, Failure> {
        let mut agent = upload.agent.clone();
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
            let Some(reply) = self.send(method, &path, &body, batch.len() > 1).await? else {
                continue;
            };
            if done > 0 {
                self.check(&reply).map_err(|it| labelled(upload, it))?;
            } else if !self.is_stored(&reply, upload)? {
                return Ok(false);
            }
            done += batch.len();
            if done == examples.len() {
                self.progress.inc(1);
                return Ok(true);
            }
        }
    }

    /// Registers an agent whose name the server discovers, unless that name is taken. That is
    /// expected only if its address `is_known`.
    pub(super) async fn discover(
        &mut self,
        upload: &Upload,
        is_known: bool,
    ) -> Result<(), Failure> {
        self.flush().await?;
        let body = Some(json::raw(&upload.agent).to_string());
        let reply = self.client.send(Method::POST, "/agents", body).await?;
        if reply.status == StatusCode::CONFLICT && is_known {
            self.tally.unchanged += 1;
        } else if self.is_stored(&reply, upload)? {
            self.tally.added += 1;
        } else {
            return Ok(());
        }
        self.progress.inc(1);
        Ok(())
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

    /// Prints the response's warnings, or returns its error.
    fn check(&self, reply: &ApiResponse) -> Result<(), Failure> {
        self.progress.suspend(|| note_warnings(reply));
        self.client.check(reply)
    }

    /// Returns whether the server accepted the agent. Only a failure that is not the fault of this
    /// agent is an error.
    fn is_stored(&mut self, reply: &ApiResponse, upload: &Upload) -> Result<bool, Failure> {
        match self.check(reply) {
            Ok(()) => Ok(true),
            Err(failure)
                if failure.code == Failure::USAGE || reply.status == StatusCode::CONFLICT =>
            {
                self.refuse(upload, &failure.message);
                Ok(false)
            }
            Err(failure) => Err(labelled(upload, failure)),
        }
    }

    fn refuse(&mut self, upload: &Upload, reason: &str) {
        let message = format!("{}: {reason}", label(&upload.agent));
        self.tally.refused.push((upload.line, message));
        self.progress.inc(1);
    }
}

fn labelled(upload: &Upload, failure: Failure) -> Failure {
    Failure::new(
        failure.code,
        format!("{}: {}", label(&upload.agent), failure.message),
    )
}

/// Groups the errors of a batch by the index of the agent that they are about.
fn reasons_by_index(reply: &ApiResponse, batch_len: usize) -> BTreeMap<usize, Vec<String>> {
    let mut reasons = BTreeMap::<usize, Vec<String>>::new();
    for error in reply.problem.iter().flat_map(|problem| &problem.errors) {
        if let Some((index, field)) = error
            .field
            .strip_prefix('[')
            .and_then(|it| it.split_once(']'))
            && let Some(index) = index.parse().ok().filter(|&index| index < batch_len)
        {
            let reason = format!("{} {}", field.trim_start_matches('.'), error.message);
            reasons.entry(index).or_default().push(reason);
        }
    }
    reasons
}

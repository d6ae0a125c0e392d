//! Sends agents in bodies that the server takes: many to a request, or one over several.

use indicatif::ProgressBar;
use reqwest::{Method, StatusCode};
use serde_json::value::RawValue;

use super::{Record, member, path};
use crate::cli::Failure;
use crate::cli::client::{Client, FieldProblem, Reply};
use crate::cli::terminal::progress_bar;
use crate::json;

/// Within what proxies take by default, and encoded in well under a minute.
const BODY_BYTES: usize = 256 * 1024;

pub(super) struct Uploader<'a> {
    client: &'a Client,
    /// Shrinks when the server says that a body is too large.
    budget: usize,
    /// New agents that wait to share a request.
    waiting: Vec<Record>,
    progress: ProgressBar,
}

impl<'a> Uploader<'a> {
    pub(super) fn new(client: &'a Client, agents: usize) -> Self {
        Self {
            client,
            budget: BODY_BYTES,
            waiting: Vec::new(),
            progress: progress_bar(agents, "agents"),
        }
    }

    /// It is stored by the next [`Self::flush`].
    pub(super) fn create(&mut self, agent: Record) {
        self.waiting.push(agent);
    }

    /// Stores the waiting agents in their order, which becomes that of registration.
    pub(super) async fn flush(&mut self) -> Result<(), Failure> {
        let agents = std::mem::take(&mut self.waiting);
        let bodies: Vec<_> = agents.iter().map(json::raw).collect();
        let mut done = 0;
        while done < agents.len() {
            let batch = done..done + self.fitting(&bodies[done..]);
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
    pub(super) async fn put(&mut self, mut agent: Record) -> Result<(), Failure> {
        let path = path(&member::<String>(&agent, "name"));
        let examples: Vec<Box<RawValue>> = member(&agent, "examples");
        let mut done = 0;
        loop {
            let some = &examples[done..done + self.fitting(&examples[done..])];
            agent.insert("examples".into(), json::raw(&some));
            let (method, path, body) = match done {
                0 => (Method::PUT, path.clone(), json::raw(&agent)),
                _ => {
                    let body = json::raw(&serde_json::json!({ "examples": some }));
                    (Method::POST, format!("{path}/examples"), body)
                }
            };
            if let Some(reply) = self.send(method, &path, &body, some.len() > 1).await? {
                self.check(&reply, std::slice::from_ref(&agent))?;
                done += some.len();
                if done == examples.len() {
                    self.progress.inc(1);
                    return Ok(());
                }
            }
        }
    }

    /// Registers an agent that tells its own name. False if that name is taken.
    pub(super) async fn discover(&mut self, agent: &Record) -> Result<bool, Failure> {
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

    /// How many of the items go in one body: at least one, if there is one.
    fn fitting(&self, items: &[Box<RawValue>]) -> usize {
        let mut size = 0;
        let fitting = items.iter().take_while(|item| {
            size += item.get().len() + 1;
            size <= self.budget
        });
        fitting.count().max(1).min(items.len())
    }

    /// `None` if the body is too large, and should be sent again in smaller parts.
    async fn send(
        &mut self,
        method: Method,
        path: &str,
        body: &RawValue,
        divisible: bool,
    ) -> Result<Option<Reply>, Failure> {
        let reply = self
            .client
            .send(method, path, Some(body.to_string()))
            .await?;
        if reply.status == StatusCode::PAYLOAD_TOO_LARGE && divisible {
            self.budget = self.budget.min(body.get().len()) / 2;
            return Ok(None);
        }
        Ok(Some(reply))
    }

    /// Names the agent at fault, where the server gives only its place in a request.
    fn check(&self, reply: &Reply, sent: &[Record]) -> Result<(), Failure> {
        let name = |agent| match member::<String>(agent, "name") {
            name if name.is_empty() => member(agent, "url"),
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

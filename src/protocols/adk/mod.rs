//! Protocol `adk`: an app built with Google's Agent Development Kit, served by `adk api_server` or
//! by the same API of ADK for Java or Go.

mod run;
mod tools;

use std::sync::Arc;

use hyper::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use self::run::AdkRun;
pub(super) use self::run::MAX_TOKENS;
pub(super) use self::tools::{
    AdkToolCall, AdkToolResult, EARLIER_RESULTS, PendingCall, is_empty_result,
};
use super::cleanup::CleanupGuard;
use super::declining::is_decline;
use super::endpoint::{AgentEndpoint, with_path_segments};
use super::events::EventReader;
use super::{input_parts, prompt};
use crate::dispatch::{AgentCaller, Call, CallError, CallErrorCode, Deltas, Reply};
use crate::outbound::{CappedBody, Request};

/// A session's id is stored with the conversation, and becomes part of a URL.
const MAX_SESSION_ID_BYTES: usize = 1024;

pub(super) struct AdkAgent(pub Arc<AgentEndpoint>);

/// A session on the ADK server. This is stored, so its field names must not change.
#[derive(Serialize, Deserialize)]
struct Session {
    #[serde(rename = "session")]
    id: String,
    /// Absent if it equals the session's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    user: Option<String>,
}

impl Session {
    fn user(&self) -> &str {
        self.user.as_ref().unwrap_or(&self.id)
    }
}

#[derive(Deserialize)]
struct CreatedSession {
    id: String,
}

pub(super) async fn delete_session(endpoint: &Arc<AgentEndpoint>, call: &Call) -> Option<()> {
    let session = Session::deserialize(call.state.as_ref()?).ok()?;
    let request = AdkClient { endpoint, call }.session_request(Method::DELETE, &session);
    endpoint.send(request.ok()?).await.ok().map(drop)
}

/// Makes the requests of one call.
struct AdkClient<'a> {
    endpoint: &'a Arc<AgentEndpoint>,
    call: &'a Call,
}

impl AdkClient<'_> {
    fn app(&self) -> &str {
        self.endpoint.spec.app.as_deref().unwrap_or_default()
    }

    /// Takes the tree, which must not stay in memory while the agent works.
    fn request(
        &self,
        method: Method,
        path: &[&str],
        body: Option<Value>,
    ) -> Result<Request, CallError> {
        let url = with_path_segments(&self.endpoint.url(self.call)?, path.iter().copied());
        let body = body.map(|body| body.to_string().into_bytes());
        self.endpoint.request(method, url, body, Some(self.call))
    }

    fn session_request(&self, method: Method, session: &Session) -> Result<Request, CallError> {
        let (user, id) = (session.user(), &session.id);
        let path = ["apps", self.app(), "users", user, "sessions", id];
        self.request(method, &path, None)
    }

    fn delete_on_drop(&self, session: &Session) -> Result<CleanupGuard, CallError> {
        let delete = self.session_request(Method::DELETE, session)?;
        Ok(CleanupGuard::new(self.endpoint, delete))
    }

    /// Creates a session, which is deleted again unless the returned guard is disarmed. It gets its
    /// own user id, so that what an app remembers about a user does not reach another caller.
    async fn create_session(&self) -> Result<(Session, CleanupGuard), CallError> {
        let id = Uuid::now_v7().to_string();
        let session = Session { id, user: None };
        let mut cleanup = self.delete_on_drop(&session)?;
        let path = ["apps", self.app(), "users", session.user(), "sessions"];
        let request = self.request(Method::POST, &path, Some(json!({"sessionId": session.id})))?;
        let response = match self.endpoint.send(request).await {
            Ok(response) => response,
            Err(error) if error.status == Some(409) => return Ok((session, cleanup)),
            Err(mut error) => {
                cleanup.disarm();
                if matches!(error.status, Some(404 | 405)) {
                    error.message += "; check app and url (with ADK for Go, url ends in /api)";
                }
                return Err(error);
            }
        };
        // ADK for Java and some versions of ADK for Go ignore the requested id, and choose their own.
        let mut body = CappedBody::new(response, self.endpoint.limit(Some(self.call)));
        let created = serde_json::from_slice(&body.read_to_end().await?);
        let id = match created {
            Ok(CreatedSession { id }) if id != session.id => id,
            _ => return Ok((session, cleanup)),
        };
        cleanup.disarm();
        if matches!(&*id, "" | "." | "..") || id.len() > MAX_SESSION_ID_BYTES {
            return Err(self.endpoint.unexpected_reply(&id, "a usable session id"));
        }
        let user = Some(session.user().to_owned());
        let session = Session { id, user };
        let cleanup = self.delete_on_drop(&session)?;
        Ok((session, cleanup))
    }

    /// Whether a run failed because the server does not have the session. ADK for Java reports that
    /// like any other exception, so the server is asked for the session.
    async fn has_lost(&self, session: &Session, error: &CallError, run: &AdkRun) -> bool {
        let may_be_lost = match (error.status, error.code) {
            (Some(404), _) => return true,
            (Some(status), _) => status == 500,
            (None, CallErrorCode::BadReply) => run.event_count == 0,
            (None, _) => run.lacks_session,
        };
        if may_be_lost && let Ok(request) = self.session_request(Method::GET, session) {
            let response = self.endpoint.upstream.send(request).await;
            return response.is_ok_and(|response| response.status() == 404);
        }
        false
    }

    /// Runs the app. Non-streaming calls use `/run_sse` too, because unlike `/run` it reports why
    /// an agent failed.
    async fn run(
        &self,
        session: &Session,
        text: String,
        run: &mut AdkRun,
        deltas: &Deltas,
    ) -> Result<Reply, CallError> {
        let body = json!({
            "appName": self.app(),
            "userId": session.user(),
            "sessionId": session.id,
            "newMessage": {"role": "user", "parts": input_parts::for_adk(&text, self.call)},
            "streaming": deltas.is_wanted(),
        });
        drop(text);
        let request = self.request(Method::POST, &["run_sse"], Some(body))?;
        let request = request.with_idempotency_key(self.call.idempotency_key.as_ref());
        let response = self.endpoint.send_input(request, self.call).await?;
        let mut events = EventReader::new(response, self.endpoint.limit(Some(self.call)));
        while let Some(data) = events.next().await? {
            let batch = if events.is_stream {
                vec![self.endpoint.parse(&data, "an ADK event")?]
            } else {
                self.endpoint.parse(&data, "a list of ADK events")?
            };
            for event in batch {
                run.apply(event, self.endpoint);
            }
            drop(data);
            events.keep(run.size())?;
            run.text.send_deltas(deltas).await;
        }
        run.take_reply(self.endpoint)
    }
}

#[async_trait::async_trait]
impl AgentCaller for AdkAgent {
    async fn call(&self, call: Call, deltas: Deltas) -> Result<Reply, CallError> {
        let (endpoint, call) = (&self.0, &call);
        let client = AdkClient { endpoint, call };
        let stored = call.state.as_ref();
        if let Some(session) = stored.and_then(|state| Session::deserialize(state).ok()) {
            let text = prompt::with_history(call, true);
            let mut run = AdkRun::default();
            match client.run(&session, text, &mut run, &deltas).await {
                // A session that the server has lost is replaced by one that gets the whole history.
                Err(error) if client.has_lost(&session, &error, &run).await => {}
                result => return Ok(result?.with_state(json!(session))),
            }
        }
        let (session, mut cleanup) = client.create_session().await?;
        let text = prompt::with_history(call, false);
        let mut run = AdkRun::default();
        let reply = client.run(&session, text, &mut run, &deltas).await?;
        // The state of a declined answer is not kept, so nothing could delete its session later.
        let phrase = endpoint.spec.decline_phrase.as_ref();
        if !call.keeps_state || phrase.is_some_and(|it| is_decline(&reply, it)) {
            return Ok(reply);
        }
        cleanup.disarm();
        Ok(reply.with_state(json!(session)))
    }
}

//! The tools `ask` and `find_agents`.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::http::StatusCode;
use futures_util::{StreamExt, TryFutureExt};
use percent_encoding::utf8_percent_encode;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, Resource, ResourceContents,
    ServerCapabilities, ServerConfig, object,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::time::timeout;
use uuid::Uuid;

use super::descriptions;
use crate::agent::Content;
use crate::agent::template::RESERVED;
use crate::dispatch::{FileSource, Part};
use crate::json::{self, Fields};
use crate::mutex::lock;
use crate::routing::{Outcome, Request, RouteEvent, RouteRequest, Status};
use crate::server::RequestLog;
use crate::service::{Arrival, Candidates, Service, ServiceError};

/// Python's httpx gives up after five silent seconds by default.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(3);
/// How many of the agents that were not selected `find_agents` shows.
const RUNNERS_UP: usize = 4;

type Context = RequestContext<RoleServer>;

/// Serves one request.
pub(super) struct Tools {
    pub service: Arc<Service>,
    pub router: Option<String>,
    pub context_fields: Vec<(String, Content)>,
    pub arrival: Mutex<Option<Arrival>>,
    pub log: Arc<RequestLog>,
}

impl ServerHandler for Tools {
    fn get_info(&self) -> ServerConfig {
        let settings = self.service.settings();
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(
                &settings.name,
                env!("CARGO_PKG_VERSION"),
            ))
            .with_instructions(&settings.description)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(descriptions::tools(
            &self.agents(),
        )))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: Context,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = json::raw(&call.arguments.unwrap_or_default());
        // Boxed, because the library copies the future that holds this one several times.
        let calling = Box::pin(async {
            Ok(match &*call.name {
                "ask" => self.ask(&arguments, &context).await,
                "find_agents" => self.find_agents(&arguments, &context).await,
                _ => {
                    return Err(ErrorData::invalid_params(
                        "the tools are ask and find_agents",
                        None,
                    ));
                }
            })
        });
        let result = context.ct.run_until_cancelled(calling).await;
        let result = result.ok_or_else(|| ErrorData::internal_error("cancelled", None))??;
        let result = result.unwrap_or_else(|error| {
            let message = error.message();
            self.log.fail(&error.into());
            CallToolResult::error(vec![ContentBlock::text(message)])
        });
        self.log.finish(StatusCode::OK, None);
        Ok(result.into())
    }
}

impl Tools {
    /// Routing takes the caller's identity away, so this must come first.
    fn agents(&self) -> Candidates {
        let (arrival, router) = (lock(&self.arrival), self.router.as_deref());
        let agents = arrival
            .as_ref()
            .map(|it| self.service.candidates(&it.principal, router));
        agents.and_then(Result::ok).unwrap_or_default()
    }

    async fn ask(
        &self,
        arguments: &RawValue,
        context: &Context,
    ) -> Result<CallToolResult, ServiceError> {
        let request = Fields::read(arguments, |fields| {
            // A model often writes an empty text for an argument that it means to leave out.
            let mut optional = |name| fields.get(name).filter(|it: &String| !it.is_empty());
            let (given, agent) = (optional("conversation_id"), optional("agent"));
            let id = given.clone().unwrap_or_else(|| Uuid::new_v4().to_string());
            RouteRequest {
                continues: given.is_some(),
                agent,
                ..RouteRequest::with_parts(input(fields), Vec::new(), &id)
            }
        })?;
        let id = request.conversation_id.clone();
        let mut outcome = self.route(request, context).await?;
        let mut parts = outcome.take_parts();
        if outcome.status == Status::NoMatch {
            parts.push(Part::Text(
                self.service.settings().no_match_message.as_str().into(),
            ));
        }
        let mut summary = outcome.summary();
        summary["conversation_id"] = id.into();
        if outcome.askers().next().is_some() {
            summary["status"] = json!(Status::InputRequired);
        }
        let mut content = Vec::from_iter(parts.iter().map(content_block));
        content.push(ContentBlock::text(summary.to_string()));
        // Some clients show a model the structured content alone.
        let texts = content[..parts.len()]
            .iter()
            .filter_map(|it| Some(&*it.as_text()?.text));
        summary["answer"] = Vec::from_iter(texts).join("\n\n").into();
        let mut result = CallToolResult::success(content);
        result.structured_content = Some(summary);
        Ok(with_decision(result, outcome))
    }

    async fn find_agents(
        &self,
        arguments: &RawValue,
        context: &Context,
    ) -> Result<CallToolResult, ServiceError> {
        let request = RouteRequest::new(Fields::read(arguments, input)?).dry_run(true);
        let agents = self.agents();
        let outcome = self.route(request, context).await?;
        let (selected, probabilities) =
            (&outcome.decision.selected, &outcome.decision.probabilities);
        let mut others = Vec::from_iter(probabilities.keys().filter(|it| !selected.contains(it)));
        others.sort_by(|a, b| probabilities[*b].total_cmp(&probabilities[*a]));
        let describe = |name: &String| {
            let description = agents.described(name);
            json!({"name": name, "description": description, "probability": probabilities.get(name)})
        };
        let result = CallToolResult::structured(json!({
            "selected": Value::from_iter(selected.iter().map(describe)),
            "others": Value::from_iter(others.into_iter().take(RUNNERS_UP).map(describe)),
        }));
        Ok(with_decision(result, outcome))
    }

    async fn route(
        &self,
        mut request: RouteRequest,
        context: &Context,
    ) -> Result<Outcome, ServiceError> {
        request.router.clone_from(&self.router);
        let request = request.with_context_fields(self.context_fields.clone());
        let request: Request = self.service.validate(request)?;
        let arrival = lock(&self.arrival).take().ok_or(ServiceError::Internal)?;
        let Some(token) = context.meta.get_progress_token() else {
            return self.service.route(arrival, &request).await;
        };
        let deciding = self.service.route_stream(arrival, request);
        let events = deciding
            .map_ok(|it| it.into_stream().map(Ok))
            .try_flatten_stream();
        let mut events = std::pin::pin!(events);
        let (mut steps, mut message) = (0.0, "Choosing the agents".to_owned());
        loop {
            if let Ok(event) = timeout(PROGRESS_INTERVAL, events.next()).await {
                match event.unwrap_or(Err(ServiceError::Internal))? {
                    RouteEvent::End(result) => return Ok((*result)?),
                    RouteEvent::Decision(it) if !it.selected.is_empty() => {
                        message = format!("Asking {}", it.selected.join(", "));
                    }
                    _ => continue,
                }
            }
            steps += 1.0;
            let progress = ProgressNotificationParam::new(token.clone(), steps);
            (context
                .peer
                .notify_progress(progress.with_message(&message))
                .await)
                .ok();
        }
    }
}

fn input(fields: &mut Fields) -> Content {
    let text = fields.require("request").map(String::into);
    let text: Content = text.unwrap_or_else(|| "-".into());
    fields.check("request", text.check_input());
    text
}

fn with_decision(result: CallToolResult, outcome: Outcome) -> CallToolResult {
    let meta =
        json!({"decision-router/id": outcome.id, "decision-router/decision": outcome.decision});
    result.with_meta(Some(object(meta).into()))
}

fn content_block(part: &Part) -> ContentBlock {
    let file = match part {
        Part::Text(it) | Part::Data(it) => return ContentBlock::text(it.as_str()),
        Part::File(file) => file,
    };
    let (source, media_type) = (file.source.as_str(), file.mime().essence_str().to_owned());
    match file.source {
        FileSource::Url(_) => ContentBlock::resource_link(
            Resource::new(source, file.label()).with_mime_type(media_type),
        ),
        _ if file.is_image() => ContentBlock::image(source, media_type),
        _ if media_type.starts_with("audio/") => ContentBlock::audio(source, media_type),
        _ => {
            let uri = format!(
                "attachment:///{}",
                utf8_percent_encode(file.label(), RESERVED)
            );
            ContentBlock::resource(ResourceContents::blob(source, uri).with_mime_type(media_type))
        }
    }
}

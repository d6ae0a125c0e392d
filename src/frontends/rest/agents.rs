//! The routes under `/agents`.

use axum::extract::RawQuery;
use axum::http::header::{ETAG, IF_MATCH, IF_NONE_MATCH, LOCATION};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use percent_encoding::utf8_percent_encode;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};

use super::{Problem, State};
use crate::agent::template::RESERVED;
use crate::agent::{AgentSpec, RedactedAgent, check_examples};
use crate::examples::Generation;
use crate::json::{Fields, Invalid};
use crate::limits::Limits;
use crate::outbound::BreakerState;
use crate::registry::{Action, Edit, Entry, Precondition, Source, WriteResult};
use crate::server::{ImportBody, JsonBody, Params, PathName, json_response, page_size};
use crate::service::{Admin, ImportReport, ImportRequest};

/// What every write to one agent extracts. The headers hold its preconditions.
type Target = (Admin, State, PathName, HeaderMap);

/// A registered agent. It can be edited and sent back, because read-only fields are ignored.
#[derive(Serialize, ToSchema)]
#[schema(as = Agent)]
pub(super) struct AgentView<'a> {
    #[serde(flatten)]
    #[schema(value_type = AgentSpec)]
    spec: RedactedAgent<'a>,
    source: Source,
    /// Increases with every change. The `ETag` is this number in quotes.
    revision: i64,
    breaker: BreakerState,
    /// The examples that `[llm]` has written, which only the local model uses.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    generated_examples: Vec<String>,
    /// Present until those examples are in use.
    #[serde(skip_serializing_if = "Option::is_none")]
    generation: Option<Generation>,
    /// In the reply to a write: the values that it gave which will not have their full effect.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    warnings: Vec<String>,
}

impl<'a> AgentView<'a> {
    fn new(entry: &'a Entry, admin: &Admin, service: &State) -> Self {
        let generated = entry.candidate.generated.iter().flatten();
        Self {
            spec: entry.spec.redacted(),
            source: entry.source,
            revision: entry.revision,
            breaker: entry.target.health.breaker.state(),
            generated_examples: generated.map(|it| entry.spec.secrets.clean(it)).collect(),
            generation: service.generation(admin, entry),
            warnings: Vec::new(),
        }
    }

    /// Shows the agents that have just been written.
    fn written(written: &'a WriteResult, admin: &Admin, service: &State) -> Vec<Self> {
        let entries = written.entries.iter();
        let views = entries.zip(service.warnings(admin, written));
        Vec::from_iter(views.map(|(entry, warnings)| Self {
            warnings,
            ..Self::new(entry, admin, service)
        }))
    }
}

#[derive(Serialize, ToSchema)]
pub(super) struct AgentPage<'a> {
    agents: Vec<AgentView<'a>>,
    /// Pass this as `cursor` to get the next page. It is null on the last page.
    #[schema(required)]
    next_cursor: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct ListParams {
    /// The maximum number of agents on a page.
    #[param(minimum = 1, maximum = 1000, default = 100)]
    limit: Option<usize>,
    /// The `next_cursor` of the previous page.
    cursor: Option<String>,
    /// Lists only the agents with this tag.
    tag: Option<String>,
}

/// One agent, or a list of them.
#[derive(ToSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "describes the body of `create`")]
enum NewAgents {
    One(Box<AgentSpec>),
    Many(Vec<AgentSpec>),
}

/// The stored agent, or a list if a list was sent.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum CreatedAgents<'a> {
    One(Box<AgentView<'a>>),
    Many(Vec<AgentView<'a>>),
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "describes the body of `add_examples`")]
struct NewExamples {
    /// Requests that the agent should get. Examples that it already has are skipped.
    #[schema(example = json!(["Why is my invoice so high?"]))]
    examples: Vec<String>,
}

/// List the agents
///
/// The agents of the config file come first, followed by the others in the order of registration.
#[utoipa::path(
    get, path = "/agents", tag = "Agents", operation_id = "list_agents", params(ListParams),
    responses((status = 200, description = "A page of agents", body = AgentPage))
)]
pub(super) async fn list(
    admin: Admin,
    service: State,
    Params(params): Params<ListParams>,
) -> Result<Response, Problem> {
    let limit = page_size(params.limit)?;
    let cursor = params.cursor.map_or(Ok(i64::MIN), |cursor| cursor.parse());
    let after = cursor
        .map_err(|_| Invalid::field("cursor", "must be the next_cursor of an earlier page"))?;
    let tag = params.tag;
    let matches = |entry: &Entry| {
        entry.position > after && tag.as_ref().is_none_or(|tag| entry.spec.tags.contains(tag))
    };
    // Taking one extra agent shows whether there is another page.
    let found = service.agents(&admin, matches, limit + 1);
    let page = &found[..found.len().min(limit)];
    let last = page.last().filter(|_| found.len() > limit);
    let view = |entry| AgentView::new(entry, &admin, &service);
    Ok(json_response(&AgentPage {
        agents: page.iter().map(AsRef::as_ref).map(view).collect(),
        next_cursor: last.map(|last| last.position.to_string()),
    }))
}

/// Register agents
///
/// An array is stored atomically. For `a2a` and `mcp`, fields that are left out are discovered from
/// the agent itself.
#[utoipa::path(
    post, path = "/agents", tag = "Agents", operation_id = "create_agents",
    request_body(content = NewAgents, example = json!({
        "name": "billing", "url": "http://127.0.0.1:9001/", "description": "Invoices, refunds and payments"
    })),
    responses(
        (status = 201, description = "The stored agents", body = CreatedAgents),
        (status = 409, description = "`conflict`: a name is taken"),
    )
)]
pub(super) async fn create(
    admin: Admin,
    service: State,
    body: JsonBody,
) -> Result<Response, Problem> {
    let is_array = body.json.get().starts_with('[');
    let specs = if is_array {
        read_list(&body.json, service.limits())?
    } else {
        vec![AgentSpec::from_json(&body.json, service.limits())?]
    };
    let edit = Edit::Create { specs, is_array };
    let written = service.edit_agents(&admin, edit).await?;
    let mut views = AgentView::written(&written, &admin, &service);
    if !is_array && let Some((entry, view)) = written.entries.first().zip(views.pop()) {
        let name = utf8_percent_encode(&entry.spec.name, RESERVED);
        let location = [(LOCATION, format!("/agents/{name}"))];
        let response = agent_response(entry, &CreatedAgents::One(Box::new(view)));
        return Ok((StatusCode::CREATED, location, response).into_response());
    }
    let response = json_response(&CreatedAgents::Many(views));
    Ok((StatusCode::CREATED, response).into_response())
}

fn read_list(json: &RawValue, limits: &Limits) -> Result<Vec<AgentSpec>, Invalid> {
    let items: Vec<&RawValue> = serde_json::from_str(json.get()).unwrap_or_default();
    let count = limits.check_agent_count(items.len());
    count.map_err(|rule| Invalid::field("agents", rule))?;
    let mut specs = Vec::new();
    let mut invalid = Invalid::default();
    for (index, item) in items.into_iter().enumerate() {
        match AgentSpec::from_json(item, limits) {
            Ok(spec) => specs.push(spec),
            Err(_) if invalid.is_full() => break,
            Err(errors) => invalid.extend_at(&format!("[{index}]"), errors),
        }
    }
    invalid.or(specs)
}

/// Import agents
///
/// Adds, replaces and removes agents in one write, or changes nothing. Agents of the config file are left as they
/// are. The body may have `limits.max_import_bytes`.
#[utoipa::path(
    patch, path = "/agents", tag = "Agents", operation_id = "import_agents", request_body = ImportRequest,
    responses(
        (status = 200, description = "What was done with each agent", body = ImportReport),
        (status = 404, description = "`not_found`: `remove` names no agent"),
        (status = 409, description = "`conflict`: `remove` names an agent of the config file"),
    )
)]
pub(super) async fn import(
    admin: Admin,
    service: State,
    RawQuery(query): RawQuery,
    ImportBody(body): ImportBody,
) -> Result<Response, Problem> {
    // Ignoring `?dry_run=true` would make the changes.
    if query.is_some_and(|query| !query.is_empty()) {
        let rule = "must be empty; options such as dry_run belong in the body";
        return Err(Invalid::field("query", rule).into());
    }
    let limits = service.limits();
    let request = Fields::read(&body.json, |fields| ImportRequest::read(fields, limits))?;
    let report = service.import_agents(&admin, request).await?;
    Ok(json_response(&report))
}

/// Read an agent
#[utoipa::path(
    get, path = "/agents/{name}", tag = "Agents", operation_id = "read_agent",
    params(("name" = String, Path, example = "billing")),
    responses((status = 200, description = "The agent", body = AgentView, headers(("ETag" = String))))
)]
pub(super) async fn read(
    admin: Admin,
    service: State,
    PathName(name): PathName,
) -> Result<Response, Problem> {
    let entry = service.agent(&admin, &name)?;
    let view = AgentView::new(&entry, &admin, &service);
    Ok(agent_response(&entry, &view))
}

/// Create or replace an agent
#[utoipa::path(
    put, path = "/agents/{name}", tag = "Agents", operation_id = "put_agent", request_body = AgentSpec,
    params(("name" = String, Path, example = "billing"), ("If-Match" = Option<String>, Header)),
    responses(
        (status = 200, description = "The agent was replaced", body = AgentView),
        (status = 201, description = "The agent was created", body = AgentView),
    )
)]
pub(super) async fn put(target: Target, body: JsonBody) -> Result<Response, Problem> {
    let (_, service, ..) = &target;
    let spec = AgentSpec::from_json(&body.json, service.limits())?;
    write(target, Action::Put(Box::new(spec))).await
}

/// Change an agent
///
/// The body is a JSON merge patch: its fields replace the agent's, and null resets a field.
#[utoipa::path(
    patch, path = "/agents/{name}", tag = "Agents", operation_id = "patch_agent",
    request_body(content = Object, example = json!({"enabled": false})),
    params(("name" = String, Path, example = "billing"), ("If-Match" = Option<String>, Header)),
    responses((status = 200, description = "The updated agent", body = AgentView))
)]
pub(super) async fn patch(target: Target, body: JsonBody) -> Result<Response, Problem> {
    write(target, Action::Patch(body.json)).await
}

/// Delete an agent
#[utoipa::path(
    delete, path = "/agents/{name}", tag = "Agents", operation_id = "delete_agent",
    params(("name" = String, Path, example = "billing"), ("If-Match" = Option<String>, Header)),
    responses((status = 204, description = "The agent was deleted"))
)]
pub(super) async fn delete(target: Target) -> Result<Response, Problem> {
    write(target, Action::Delete).await
}

/// Add examples to an agent
///
/// They take effect with the next decision.
#[utoipa::path(
    post, path = "/agents/{name}/examples", tag = "Agents", request_body = NewExamples,
    params(("name" = String, Path, example = "billing"), ("If-Match" = Option<String>, Header)),
    responses((status = 200, description = "The updated agent", body = AgentView))
)]
pub(super) async fn add_examples(target: Target, body: JsonBody) -> Result<Response, Problem> {
    let (_, service, ..) = &target;
    let examples = Fields::read(&body.json, |fields| {
        let examples: Vec<String> = fields.require("examples").unwrap_or_default();
        fields.part("", check_examples(&examples, service.limits()));
        examples
    })?;
    write(target, Action::AddExamples(examples)).await
}

async fn write(target: Target, action: Action) -> Result<Response, Problem> {
    let (admin, service, PathName(name), headers) = target;
    let header = |name| Some(String::from_utf8_lossy(headers.get(name)?.as_bytes()).into_owned());
    let precondition = Precondition {
        if_match: header(IF_MATCH),
        if_none_match: header(IF_NONE_MATCH),
    };
    let edit = Edit::One {
        name,
        precondition,
        action,
    };
    let written = service.edit_agents(&admin, edit).await?;
    let view = AgentView::written(&written, &admin, &service).pop();
    let Some((entry, view)) = written.entries.first().zip(view) else {
        return Ok(StatusCode::NO_CONTENT.into_response());
    };
    let mut response = agent_response(entry, &view);
    if written.created {
        *response.status_mut() = StatusCode::CREATED;
    }
    Ok(response)
}

fn agent_response(entry: &Entry, view: &impl Serialize) -> Response {
    ([(ETAG, entry.etag())], json_response(view)).into_response()
}

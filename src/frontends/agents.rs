//! The registry's routes.

use std::borrow::Cow;

use axum::http::header::{ETAG, IF_MATCH, IF_NONE_MATCH, LOCATION};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use percent_encoding::utf8_percent_encode;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};

use super::access::Admin;
use super::body::{JsonBody, reply};
use super::params::{Params, PathName, page_size};
use super::{Code, Problem, State};
use crate::agent::template::RESERVED;
use crate::agent::{AgentSpec, check_examples};
use crate::json::{Fields, Invalid};
use crate::limits::Limits;
use crate::outbound::BreakerState;
use crate::registry::{Action, Edit, Entry, Precondition, Source};

/// An agent as it is registered. It can be edited and sent back: read-only fields are ignored.
#[derive(Serialize, ToSchema)]
#[schema(as = Agent)]
pub(super) struct AgentView<'a> {
    #[serde(flatten)]
    #[schema(value_type = AgentSpec)]
    spec: Cow<'a, AgentSpec>,
    source: Source,
    /// Rises with every change; the `ETag` is this number in quotes.
    revision: i64,
    breaker: BreakerState,
}

impl<'a> From<&'a Entry> for AgentView<'a> {
    fn from(entry: &'a Entry) -> Self {
        let breaker = entry.target.health.breaker.state();
        Self {
            spec: entry.spec.shown(),
            source: entry.source,
            revision: entry.revision,
            breaker,
        }
    }
}

#[derive(Serialize, ToSchema)]
pub(super) struct AgentPage<'a> {
    agents: Vec<AgentView<'a>>,
    /// Pass it as `cursor` for the next page; null on the last.
    #[schema(required)]
    next_cursor: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct ListParams {
    /// How many agents a page holds.
    #[param(minimum = 1, maximum = 1000, default = 100)]
    limit: Option<usize>,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
    /// List only the agents with this tag.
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

/// What was stored, in the shape in which it was sent.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum CreatedAgents<'a> {
    One(Box<AgentView<'a>>),
    Many(Vec<AgentView<'a>>),
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "describes the body of `add_examples`")]
struct NewExamples {
    /// Requests that the agent should get. Those that it has already are passed over.
    #[schema(example = json!(["Why is my invoice so high?"]))]
    examples: Vec<String>,
}

/// List the agents
///
/// In the order of registration, those of the config file first.
#[utoipa::path(
    get, path = "/agents", tag = "Agents", operation_id = "list_agents", params(ListParams),
    responses((status = 200, description = "A page of agents", body = AgentPage))
)]
pub(super) async fn list(
    _: Admin,
    app: State,
    Params(params): Params<ListParams>,
) -> Result<Response, Problem> {
    let limit = page_size(params.limit)?;
    let cursor = params.cursor.map_or(Ok(i64::MIN), |cursor| cursor.parse());
    let after = cursor
        .map_err(|_| Invalid::field("cursor", "must be the next_cursor of an earlier page"))?;
    let tag = params.tag;
    let snapshot = app.router.registry.snapshot();
    let mut matching = snapshot.all().filter(|entry| {
        entry.position > after && tag.as_ref().is_none_or(|tag| entry.spec.tags.contains(tag))
    });
    let page: Vec<_> = matching.by_ref().take(limit).collect();
    let next_cursor = matching
        .next()
        .and(page.last())
        .map(|last| last.position.to_string());
    Ok(reply(&AgentPage {
        agents: page.into_iter().map(|entry| (&**entry).into()).collect(),
        next_cursor,
    }))
}

/// Register agents
///
/// An array is stored whole or not at all. For `a2a` and `mcp`, what is left out comes from the
/// agent itself.
#[utoipa::path(
    post, path = "/agents", tag = "Agents", operation_id = "create_agents",
    request_body(content = NewAgents, example = json!({
        "name": "billing", "url": "http://127.0.0.1:9001/", "description": "Invoices, refunds and payments"
    })),
    responses(
        (status = 201, description = "What was stored", body = CreatedAgents),
        (status = 409, description = "`conflict`: a name is taken"),
    )
)]
pub(super) async fn create(_: Admin, app: State, body: JsonBody) -> Result<Response, Problem> {
    let listed = body.json.get().starts_with('[');
    let specs = match listed {
        true => read_list(&body.json, &app.router.limits)?,
        false => vec![AgentSpec::from_json(&body.json, &app.router.limits)?],
    };
    let entries = app
        .router
        .registry
        .write(Edit::Create { specs, listed })
        .await?
        .entries;
    let response = match (listed, entries.first()) {
        (false, Some(entry)) => {
            let location = format!(
                "/agents/{}",
                utf8_percent_encode(&entry.spec.name, RESERVED)
            );
            let headers = [(ETAG, entry.etag()), (LOCATION, location)];
            (
                headers,
                reply(&CreatedAgents::One(Box::new((&**entry).into()))),
            )
                .into_response()
        }
        _ => reply(&CreatedAgents::Many(
            entries.iter().map(|entry| (&**entry).into()).collect(),
        )),
    };
    Ok((StatusCode::CREATED, response).into_response())
}

fn read_list(json: &RawValue, limits: &Limits) -> Result<Vec<AgentSpec>, Invalid> {
    let items: Vec<&RawValue> = serde_json::from_str(json.get()).unwrap_or_default();
    let max = limits.max_agents;
    if items.len() > max {
        return Err(Invalid::field(
            "agents",
            format!(
                "must be at most {max} (limits.max_agents), got {}",
                items.len()
            ),
        ));
    }
    let (mut specs, mut invalid) = (Vec::new(), Invalid::default());
    for (index, item) in items.into_iter().enumerate() {
        match AgentSpec::from_json(item, limits) {
            Ok(spec) => specs.push(spec),
            Err(_) if invalid.is_full() => break,
            Err(errors) => invalid.absorb(&format!("[{index}]"), errors),
        }
    }
    invalid.or(specs)
}

/// Read an agent
#[utoipa::path(
    get, path = "/agents/{name}", tag = "Agents", operation_id = "read_agent",
    params(("name" = String, Path, example = "billing")),
    responses((status = 200, description = "The agent", body = AgentView, headers(("ETag" = String))))
)]
pub(super) async fn read(
    _: Admin,
    app: State,
    PathName(name): PathName,
) -> Result<Response, Problem> {
    let snapshot = app.router.registry.snapshot();
    let entry = snapshot
        .get(&name)
        .ok_or_else(|| Problem::new(Code::NotFound, snapshot.unknown(&name)))?;
    Ok(one(entry))
}

/// Create or replace an agent
#[utoipa::path(
    put, path = "/agents/{name}", tag = "Agents", operation_id = "put_agent", request_body = AgentSpec,
    params(("name" = String, Path, example = "billing"), ("If-Match" = Option<String>, Header)),
    responses(
        (status = 200, description = "It was replaced", body = AgentView),
        (status = 201, description = "It was created", body = AgentView),
    )
)]
pub(super) async fn put(
    _: Admin,
    app: State,
    name: PathName,
    headers: HeaderMap,
    body: JsonBody,
) -> Result<Response, Problem> {
    let spec = AgentSpec::from_json(&body.json, &app.router.limits)?;
    write(app, name, &headers, Action::Put(Box::new(spec))).await
}

/// Change an agent
///
/// The body is a JSON merge patch: members replace the agent's, and null resets one.
#[utoipa::path(
    patch, path = "/agents/{name}", tag = "Agents", operation_id = "patch_agent",
    request_body(content = Object, example = json!({"enabled": false})),
    params(("name" = String, Path, example = "billing"), ("If-Match" = Option<String>, Header)),
    responses((status = 200, description = "The agent as it is now", body = AgentView))
)]
pub(super) async fn patch(
    _: Admin,
    app: State,
    name: PathName,
    headers: HeaderMap,
    body: JsonBody,
) -> Result<Response, Problem> {
    write(app, name, &headers, Action::Patch(body.json)).await
}

/// Delete an agent
#[utoipa::path(
    delete, path = "/agents/{name}", tag = "Agents", operation_id = "delete_agent",
    params(("name" = String, Path, example = "billing"), ("If-Match" = Option<String>, Header)),
    responses((status = 204, description = "It is gone"))
)]
pub(super) async fn delete(
    _: Admin,
    app: State,
    name: PathName,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    write(app, name, &headers, Action::Delete).await
}

/// Add examples to an agent
///
/// They count from the very next decision.
#[utoipa::path(
    post, path = "/agents/{name}/examples", tag = "Agents", request_body = NewExamples,
    params(("name" = String, Path, example = "billing"), ("If-Match" = Option<String>, Header)),
    responses((status = 200, description = "The agent as it is now", body = AgentView))
)]
pub(super) async fn add_examples(
    _: Admin,
    app: State,
    name: PathName,
    headers: HeaderMap,
    body: JsonBody,
) -> Result<Response, Problem> {
    let examples = Fields::read(&body.json, |fields| {
        let examples: Vec<String> = fields.require("examples").unwrap_or_default();
        fields.part("", check_examples(&examples, &app.router.limits));
        examples
    })?;
    write(app, name, &headers, Action::AddExamples(examples)).await
}

async fn write(
    app: State,
    PathName(name): PathName,
    headers: &HeaderMap,
    action: Action,
) -> Result<Response, Problem> {
    let header = |name| {
        headers
            .get(name)
            .map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned())
    };
    let precondition = Precondition {
        if_match: header(IF_MATCH),
        if_none_match: header(IF_NONE_MATCH),
    };
    let written = app
        .router
        .registry
        .write(Edit::One {
            name,
            precondition,
            action,
        })
        .await?;
    Ok(match written.entries.first() {
        Some(entry) if written.created => (StatusCode::CREATED, one(entry)).into_response(),
        Some(entry) => one(entry),
        None => StatusCode::NO_CONTENT.into_response(),
    })
}

fn one(entry: &Entry) -> Response {
    ([(ETAG, entry.etag())], reply(&AgentView::from(entry))).into_response()
}

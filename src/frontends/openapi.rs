//! The OpenAPI description, which is generated from the front ends' handlers and their types.

use std::sync::LazyLock;

use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use utoipa::openapi::path::Operation;
use utoipa::openapi::schema::{AdditionalProperties, Schema};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, OpenApi as Document, Ref, RefOr, Response};
use utoipa::{OpenApi, PartialSchema, ToSchema};

use super::openai::{self, ErrorBody};
use super::rest::{self, ProblemDetails};
use super::rpc::RpcErrorBody;
use super::{a2a, mcp};
use crate::routing::RoutingOverrides;

/// The starts of the paths that a key with the role `route` may use.
const FOR_ROUTE_KEYS: [&str; 6] = ["/route", "/conversations/", "/key", "/v1/", "/mcp", "/a2a"];
/// The ids of the operations that concern every team.
const FOR_OPERATORS: [&str; 3] = ["reload_config", "erase_user", "delete_learned_labels"];

const FORBIDDEN: &str =
    "`forbidden`: the key's role or tags, or the request's Host or Origin, is not allowed";
const TOO_SLOW: &str = "`request_timeout`: the request body arrived too slowly";
const NOT_EDITABLE: &str =
    "`conflict`: the agent comes from the config file, or needs a newer release";
const UNAVAILABLE: &str = "`overloaded`, `store_unavailable` or `starting`, with Retry-After";

#[derive(OpenApi)]
#[openapi(
    info(
        title = "decision-router",
        description = "Register agents, and have a decision model send each request to those best suited \
            to it. Later releases may add reply fields and enum values, so clients should allow for both."
    ),
    servers((url = "/")),
    components(schemas(ProblemDetails, ErrorBody, RpcErrorBody)),
    security(("key" = []), ())
)]
struct Description;

/// Returns the description as YAML.
pub(crate) fn yaml() -> &'static str {
    static YAML: LazyLock<String> = LazyLock::new(|| describe().to_yaml().unwrap_or_default());
    &YAML
}

fn json() -> &'static str {
    static JSON: LazyLock<String> = LazyLock::new(|| describe().to_json().unwrap_or_default());
    &JSON
}

pub(super) fn routes<S: Clone + Send + Sync + 'static>() -> axum::Router<S> {
    let as_yaml = async || ([(CONTENT_TYPE, "application/yaml")], yaml());
    let as_json = async || ([(CONTENT_TYPE, "application/json")], json());
    axum::Router::new()
        .route("/openapi.yaml", get(as_yaml))
        .route("/openapi.json", get(as_json))
}

fn describe() -> Document {
    let mut api = Description::openapi();
    add_front_end(&mut api, rest::routes().into_openapi());
    add_front_end(&mut api, openai::routes().into_openapi());

    add_front_end(&mut api, mcp::routes().merge(a2a::routes()).into_openapi());
    let components = api.components.get_or_insert_default();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    components.add_security_scheme("key", bearer);
    // The settings are fields of the request itself. `#[serde(flatten)]` would describe that with
    // `allOf`, which cannot forbid unknown fields.
    let mut setting_types = Vec::new();
    RoutingOverrides::schemas(&mut setting_types);
    components.schemas.extend(setting_types);
    if let Some(RefOr::T(Schema::Object(request))) = components.schemas.get_mut("RouteRequest")
        && let RefOr::T(Schema::Object(settings)) = RoutingOverrides::schema()
    {
        request.properties.extend(settings.properties);
        request.additional_properties = Some(Box::new(AdditionalProperties::FreeForm(false)));
        request.required = vec!["input".into()];
    }
    api
}

fn add_front_end(api: &mut Document, mut front_end: Document) {
    for (path, mut item) in std::mem::take(&mut front_end.paths.paths) {
        let writes = [
            &mut item.post,
            &mut item.put,
            &mut item.patch,
            &mut item.delete,
        ];
        let writes = writes.into_iter().flatten().map(|it| (it, true));
        for (operation, is_write) in writes.chain(item.get.as_mut().map(|it| (it, false))) {
            add_errors(&path, operation, is_write);
            add_access(&path, operation);
        }
        // OpenAPI has no syntax for axum's wildcards.
        api.paths.paths.insert(path.replace('*', ""), item);
    }
    api.merge(front_end);
}

/// Says which key an operation needs. A test compares this with what each route accepts.
fn add_access(path: &str, operation: &mut Operation) {
    let is_for_route_keys = FOR_ROUTE_KEYS.iter().any(|start| path.starts_with(start));
    let access = match operation.operation_id.as_deref().unwrap_or_default() {
        _ if operation.security.is_some() => "Needs no key.",
        "metrics" => "Needs a metrics key, or an admin key without tags.",
        _ if is_for_route_keys => "Needs a route key or an admin key.",
        id if FOR_OPERATORS.contains(&id) => "Needs an admin key without tags.",
        _ => "Needs an admin key.",
    };
    let description = operation.description.take().into_iter();
    let paragraphs = Vec::from_iter(description.chain([access.to_owned()]));
    operation.description = Some(paragraphs.join("\n\n"));
}

/// Adds the errors that every operation of its kind can return, and gives each error its body.
fn add_errors(path: &str, operation: &mut Operation, writes: bool) {
    let is_openai = path.starts_with("/v1/");
    let needs_key = operation.security.is_none();
    let has_body = operation.request_body.is_some();
    let has_path_param = path.contains('{');
    let is_validated = has_body || (!has_path_param && operation.parameters.is_some());
    let responses = &mut operation.responses.responses;
    let mut add = |status: &str, description: &str| {
        let described = || Response::new(description).into();
        responses.entry(status.into()).or_insert_with(described);
    };
    if has_body {
        add("400", "`malformed_json`");
        add("408", TOO_SLOW);
        add("413", "`too_large`");
    }
    if needs_key {
        add("401", "`unauthorized`: the key is missing or wrong");
        add("403", FORBIDDEN);
    }
    if has_path_param {
        add("404", "`not_found`");
    }
    if writes && path.starts_with("/agents/") {
        add("409", NOT_EDITABLE);
        add("412", "`precondition_failed`: the agent has changed");
    }
    // The OpenAI-compatible handlers describe this case themselves.
    if is_validated && !is_openai {
        add("422", "`invalid_request`, with `errors`");
    }
    if has_body || path.starts_with("/conversations") {
        add("429", "`rate_limited`, with Retry-After");
    }
    if needs_key && path != "/metrics" {
        add("503", UNAVAILABLE);
    }
    let (media_type, schema) = if is_openai {
        (ErrorBody::MEDIA_TYPE, ErrorBody::name())
    } else if matches!(path, "/mcp" | "/a2a" | "/.well-known/agent-card.json") {
        ("application/json", RpcErrorBody::name())
    } else {
        (ProblemDetails::MEDIA_TYPE, ProblemDetails::name())
    };
    for (status, response) in responses {
        if status.as_str() >= "400"
            && let RefOr::T(Response { content, .. }) = response
        {
            let body = Content::new(Some(Ref::from_schema_name(&*schema)));
            content.insert(media_type.into(), body.into());
        }
    }
}

//! The OpenAPI description, which is generated from the front ends' handlers and their types.

use std::sync::LazyLock;

use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use utoipa::openapi::path::Operation;
use utoipa::openapi::schema::{AdditionalProperties, Schema};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, Ref, RefOr};
use utoipa::{OpenApi, PartialSchema, ToSchema};

use super::{openai, rest};
use crate::routing::RoutingOverrides;

/// The ids of the operations that a key with the role `route` may use.
const FOR_ROUTE_KEYS: [&str; 8] = [
    "route",
    "read_conversation",
    "delete_conversation",
    "read_key",
    "list_models",
    "read_model",
    "create_chat_completion",
    "create_response",
];
/// The ids of the operations that concern every team.
const FOR_OPERATORS: [&str; 3] = ["reload_config", "erase_user", "delete_learned_labels"];

#[derive(OpenApi)]
#[openapi(
    info(
        title = "decision-router",
        description = "Register agents, and have a decision model send each request to those best suited \
            to it. Later releases may add reply fields and enum values, so clients should allow for both."
    ),
    servers((url = "/")),
    components(schemas(rest::ProblemDetails, openai::ErrorBody)),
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
    axum::Router::new()
        .route(
            "/openapi.yaml",
            get(async || ([(CONTENT_TYPE, "application/yaml")], yaml())),
        )
        .route(
            "/openapi.json",
            get(async || ([(CONTENT_TYPE, "application/json")], json())),
        )
}

/// How a front end reports errors.
struct ErrorResponses {
    media_type: &'static str,
    schema: Ref,
    /// Whether an invalid value is answered with 422. If not, the handlers describe that case.
    uses_422: bool,
}

fn describe() -> utoipa::openapi::OpenApi {
    let mut api = Description::openapi();
    let problems = ErrorResponses {
        media_type: rest::ProblemDetails::MEDIA_TYPE,
        schema: Ref::from_schema_name(rest::ProblemDetails::name()),
        uses_422: true,
    };
    add_front_end(&mut api, rest::routes().into_openapi(), &problems);
    let openai_errors = ErrorResponses {
        media_type: openai::ErrorBody::MEDIA_TYPE,
        schema: Ref::from_schema_name(openai::ErrorBody::name()),
        uses_422: false,
    };
    add_front_end(&mut api, openai::routes().into_openapi(), &openai_errors);

    let components = api.components.get_or_insert_default();
    components.add_security_scheme(
        "key",
        SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)),
    );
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

fn add_front_end(
    api: &mut utoipa::openapi::OpenApi,
    mut front_end: utoipa::openapi::OpenApi,
    errors: &ErrorResponses,
) {
    for (path, mut item) in std::mem::take(&mut front_end.paths.paths) {
        let writes = [
            &mut item.post,
            &mut item.put,
            &mut item.patch,
            &mut item.delete,
        ];
        for operation in writes.into_iter().flatten() {
            add_errors(&path, operation, true, errors);
            add_access(operation);
        }
        if let Some(operation) = &mut item.get {
            add_errors(&path, operation, false, errors);
            add_access(operation);
        }
        // OpenAPI has no syntax for axum's wildcards.
        api.paths.paths.insert(path.replace('*', ""), item);
    }
    api.merge(front_end);
}

/// Says which key an operation needs. A test compares this with what each route accepts.
fn add_access(operation: &mut Operation) {
    let access = match operation.operation_id.as_deref().unwrap_or_default() {
        _ if operation.security.is_some() => "Needs no key.",
        "metrics" => "Needs a metrics key, or an admin key without tags.",
        id if FOR_ROUTE_KEYS.contains(&id) => "Needs a route key or an admin key.",
        id if FOR_OPERATORS.contains(&id) => "Needs an admin key without tags.",
        _ => "Needs an admin key.",
    };
    let description = operation.description.take().into_iter();
    let paragraphs = Vec::from_iter(description.chain([access.to_owned()]));
    operation.description = Some(paragraphs.join("\n\n"));
}

/// Adds the errors that every operation of its kind can return, and gives each error its body.
fn add_errors(path: &str, operation: &mut Operation, writes: bool, errors: &ErrorResponses) {
    let needs_key = operation.security.is_none();
    let has_body = operation.request_body.is_some();
    let has_path_param = path.contains('{');
    let edits_agent = writes && path.starts_with("/agents/");
    let is_validated = has_body || (!has_path_param && operation.parameters.is_some());
    for (applies, status, description) in [
        (has_body, "400", "`malformed_json`"),
        (
            needs_key,
            "401",
            "`unauthorized`: the key is missing or wrong",
        ),
        (
            needs_key,
            "403",
            "`forbidden`: the key's role or tags, or the request's Host or Origin, is not allowed",
        ),
        (has_path_param, "404", "`not_found`"),
        (
            has_body,
            "408",
            "`request_timeout`: the request body arrived too slowly",
        ),
        (
            edits_agent,
            "409",
            "`conflict`: the agent comes from the config file, or needs a newer release",
        ),
        (
            edits_agent,
            "412",
            "`precondition_failed`: the agent has changed",
        ),
        (has_body, "413", "`too_large`"),
        (
            is_validated && errors.uses_422,
            "422",
            "`invalid_request`, with `errors`",
        ),
        (
            has_body || path.starts_with("/conversations"),
            "429",
            "`rate_limited`, with Retry-After",
        ),
        (
            needs_key && path != "/metrics",
            "503",
            "`overloaded` or `store_unavailable`, with Retry-After",
        ),
    ] {
        if applies {
            let described = || utoipa::openapi::Response::new(description).into();
            operation
                .responses
                .responses
                .entry(status.into())
                .or_insert_with(described);
        }
    }
    for (status, response) in &mut operation.responses.responses {
        if status.as_str() >= "400"
            && let RefOr::T(response) = response
        {
            let content = Content::new(Some(errors.schema.clone()));
            response
                .content
                .insert(errors.media_type.into(), content.into());
        }
    }
}

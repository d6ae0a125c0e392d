//! The OpenAPI description, generated from the handlers and their types.

use std::sync::LazyLock;

use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use utoipa::OpenApi;
use utoipa::openapi::path::Operation;
use utoipa::openapi::schema::{AdditionalProperties, ObjectBuilder, OneOfBuilder, Schema, Type};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, Ref, RefOr};

use super::{Problem, agents, conversations, decisions, health, metrics, openai, overlaps, route};

#[derive(OpenApi)]
#[openapi(
    info(
        title = "decision-router",
        description = "Register agents, and have a decision model send each request to those best suited \
            to it. Later releases may add reply fields and enum values, so clients should allow for both."
    ),
    servers((url = "/")),
    paths(
        route::route, conversations::read, conversations::delete, decisions::list,
        agents::list, agents::create, agents::read, agents::put, agents::patch, agents::delete,
        agents::add_examples, overlaps::list,
        openai::models, openai::model, openai::complete,
        health::live, health::ready, metrics::scrape,
    ),
    components(schemas(Problem, openai::ErrorReply)),
    security(("key" = []), ())
)]
struct Description;

/// The description as YAML.
pub(crate) fn yaml() -> &'static str {
    static YAML: LazyLock<String> = LazyLock::new(|| describe().to_yaml().unwrap_or_default());
    &YAML
}

fn describe() -> utoipa::openapi::OpenApi {
    let mut api = Description::openapi();
    let components = api.components.get_or_insert_default();
    components.add_security_scheme(
        "key",
        SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)),
    );
    if let Some(RefOr::T(Schema::Object(request))) = components.schemas.get_mut("RouteRequest") {
        request.additional_properties = Some(Box::new(AdditionalProperties::FreeForm(false)));
        request.required = vec!["input".into()];
    }
    for (path, item) in &mut api.paths.paths {
        let writes = [
            &mut item.post,
            &mut item.put,
            &mut item.patch,
            &mut item.delete,
        ];
        writes
            .into_iter()
            .flatten()
            .for_each(|operation| add_errors(path, operation, true));
        item.get
            .iter_mut()
            .for_each(|operation| add_errors(path, operation, false));
    }
    api
}

/// Adds the errors that follow from an operation's kind, and gives every error its body.
fn add_errors(path: &str, operation: &mut Operation, writes: bool) {
    let (keyed, has_body) = (
        operation.security.is_none(),
        operation.request_body.is_some(),
    );
    let (named, edits) = (path.contains('{'), writes && path.starts_with("/agents/"));
    let for_openai = path.starts_with("/v1/");
    let checked = has_body || (!named && operation.parameters.is_some());
    for (applies, status, description) in [
        (has_body, "400", "`malformed_json`"),
        (keyed, "401", "`unauthorized`: the key is missing or wrong"),
        (
            keyed,
            "403",
            "`forbidden`: the key's role, or the request's Host or Origin",
        ),
        (named, "404", "`not_found`"),
        (
            has_body,
            "408",
            "`request_timeout`: the body came too slowly",
        ),
        (
            edits,
            "409",
            "`conflict`: the agent comes from the config file",
        ),
        (edits, "412", "`precondition_failed`: the agent has changed"),
        (has_body, "413", "`too_large`"),
        (
            checked && !for_openai,
            "422",
            "`invalid_request`, with `errors`",
        ),
        (keyed, "429", "`rate_limited`, with Retry-After"),
        (
            writes || path.starts_with("/conversations"),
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
    let (media, schema) = match for_openai {
        true => ("application/json", "OpenAiError"),
        false => ("application/problem+json", "Problem"),
    };
    for (status, response) in &mut operation.responses.responses {
        if let (true, RefOr::T(response)) = (status.as_str() >= "400", response) {
            response.content.insert(
                media.into(),
                Content::new(Some(Ref::from_schema_name(schema))).into(),
            );
        }
    }
}

/// The schema of an input.
pub(super) fn text_or_object() -> impl Into<RefOr<Schema>> {
    OneOfBuilder::new()
        .item(
            ObjectBuilder::new()
                .schema_type(Type::String)
                .min_length(Some(1)),
        )
        .item(ObjectBuilder::new().min_properties(Some(1)))
        .description(Some(
            "Text that is not blank, or an object with at least one member.",
        ))
}

pub(super) async fn serve() -> Response {
    ([(CONTENT_TYPE, "application/yaml")], yaml()).into_response()
}

pub(super) async fn serve_json() -> Response {
    static JSON: LazyLock<String> = LazyLock::new(|| describe().to_json().unwrap_or_default());
    ([(CONTENT_TYPE, "application/json")], JSON.as_str()).into_response()
}

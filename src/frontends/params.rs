//! What a request's path and query string say.

use axum::extract::{FromRequestParts, Path, Query};
use axum::http::request::Parts;
use serde::de::DeserializeOwned;

use super::{Code, Problem};
use crate::json::{self, Invalid};

/// The one variable part of a path.
pub(super) struct PathName(pub String);

impl<S: Send + Sync> FromRequestParts<S> for PathName {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let name = Path::<String>::from_request_parts(parts, state).await.ok();
        let name = name
            .filter(|name| !name.contains(char::is_control))
            .map(|name| Self(name.0));
        name.ok_or_else(|| {
            Problem::new(Code::NotFound, "the path holds bytes that no name can have")
        })
    }
}

/// A query string.
pub(super) struct Params<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Params<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        // A form sends the fields that were left blank too.
        let pairs = parts.uri.query().unwrap_or_default().split('&');
        let given = pairs.filter(|pair| !matches!(pair.split_once('='), Some((_, ""))));
        let uri = format!("/?{}", Vec::from_iter(given).join("&")).parse();
        let params =
            Query::try_from_uri(uri.as_ref().unwrap_or(&parts.uri)).map_err(|rejection| {
                let text = rejection.body_text();
                let cause = text.split_once(": ").map_or(&*text, |(_, cause)| cause);
                let (field, why) = cause.split_once(": ").unwrap_or(("query", cause));
                Invalid::field(field, explain(field, why))
            })?;
        Ok(Self(params.0))
    }
}

/// Puts the parser's complaint about a parameter in users' words.
fn explain(field: &str, why: &str) -> String {
    if why.starts_with("unknown field") {
        let known = why.rsplit_once(", expected ").unwrap_or_default().1;
        let known: Vec<&str> = known.split('`').skip(1).step_by(2).collect();
        return json::unknown_field(field, &known);
    }
    let mentions = |words: &[&str]| words.iter().any(|word| why.contains(word));
    if mentions(&["digit", "integer", "too large"]) {
        "must be a whole number within its range".into()
    } else if mentions(&["float"]) {
        "must be a number".into()
    } else if mentions(&["`true`"]) {
        "must be true or false".into()
    } else {
        format!("is not valid: {why}")
    }
}

/// The size of a page, which a `limit` parameter may set.
pub(super) fn page_size(limit: Option<usize>) -> Result<usize, Invalid> {
    const DEFAULT: usize = 100;
    const MAX: usize = 1000;
    match limit.unwrap_or(DEFAULT) {
        limit @ 1..=MAX => Ok(limit),
        limit => Err(Invalid::field(
            "limit",
            format!("must be from 1 to {MAX}, got {limit}"),
        )),
    }
}

//! Extractors for a request's path parameter and its query string.

use axum::extract::{FromRequestParts, Path, Query};
use axum::http::request::Parts;
use serde::de::DeserializeOwned;
use url::form_urlencoded;

use super::{FrontEndState, HttpError};
use crate::json::{self, Invalid};
use crate::service::Cursor;

/// The path's only parameter.
pub(crate) struct PathName(pub String);

impl<S: FrontEndState> FromRequestParts<S> for PathName {
    type Rejection = S::Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, S::Error> {
        let name = Path::<String>::from_request_parts(parts, state).await.ok();
        let name = name.filter(|name| !name.contains(char::is_control));
        let not_found = HttpError::NotFound("the path holds bytes that no name can have");
        Ok(Self(name.ok_or(not_found)?.0))
    }
}

/// A query string.
pub(crate) struct Params<T>(pub T);

impl<S: FrontEndState, T: DeserializeOwned> FromRequestParts<S> for Params<T> {
    type Rejection = S::Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, S::Error> {
        let query = parts.uri.query().unwrap_or_default();
        // No name or id has a control character, and PostgreSQL refuses a NUL.
        let mut pairs = form_urlencoded::parse(query.as_bytes());
        if let Some((name, _)) = pairs.find(|(_, value)| value.contains(char::is_control)) {
            let invalid = Invalid::field(&name, "must not hold control characters");
            return Err(HttpError::from(invalid).into());
        }
        // An HTML form also sends the fields that were left blank.
        let pairs = query.split('&');
        let given = pairs.filter(|pair| !matches!(pair.split_once('='), Some((_, ""))));
        let uri = format!("/?{}", Vec::from_iter(given).join("&")).parse();
        let params =
            Query::try_from_uri(uri.as_ref().unwrap_or(&parts.uri)).map_err(|rejection| {
                let text = rejection.body_text();
                let cause = text.split_once(": ").map_or(&*text, |(_, cause)| cause);
                let (field, why) = cause.split_once(": ").unwrap_or(("query", cause));
                HttpError::from(Invalid::field(field, explain(field, why)))
            })?;
        Ok(Self(params.0))
    }
}

/// Rewords the parser's error about a parameter for users.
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

/// Checks a `cursor` parameter, and returns the position before which the page begins.
pub(crate) fn page_start(given: Option<String>) -> Result<Cursor, Invalid> {
    let parsed = given.map_or(Ok(Cursor::START), |text| text.parse());
    parsed.map_err(|rule| Invalid::field("cursor", rule))
}

/// Checks a `limit` parameter, and returns the page size.
pub(crate) fn page_size(limit: Option<usize>) -> Result<usize, Invalid> {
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

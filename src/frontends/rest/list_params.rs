//! Checks the query parameters that the lists of decisions and labels share.

use crate::json::Invalid;
use crate::service::Cursor;

pub(super) fn cursor(given: Option<String>) -> Result<Cursor, Invalid> {
    let parsed = given.map_or(Ok(Cursor::START), |text| text.parse());
    parsed.map_err(|rule| Invalid::field("cursor", rule))
}

/// No name or id has a control character, and PostgreSQL refuses a NUL.
pub(super) fn text_filter(field: &str, given: Option<String>) -> Result<Option<String>, Invalid> {
    match given {
        Some(text) if text.contains(char::is_control) => {
            Err(Invalid::field(field, "must not hold control characters"))
        }
        given => Ok(given),
    }
}

//! Adds a client's sampling and length options to a request, within the limits of the agent's
//! `extra_body`. The client can lower the agent's token limit, and set any option that is not there.

use std::borrow::Cow;

use indexmap::IndexMap;
use serde_json::Value;
use serde_json::value::RawValue;

/// Two names for one option, of which a server may accept only one.
const TOKEN_LIMITS: [&str; 2] = ["max_tokens", "max_completion_tokens"];

/// Returns a warning if the agent's own value stays in place of the client's.
pub(super) fn add_option<'a>(
    fields: &mut IndexMap<Cow<'a, str>, &'a RawValue>,
    name: &'static str,
    requested: &'a RawValue,
) -> Option<String> {
    let is_limit = TOKEN_LIMITS.contains(&name);
    let is_same_option = |other: &str| other == name || (is_limit && TOKEN_LIMITS.contains(&other));
    let Some((name, own)) = fields.iter_mut().find(|(other, _)| is_same_option(other)) else {
        fields.insert(name.into(), requested);
        return None;
    };
    let parse = |json: &RawValue| serde_json::from_str::<Value>(json.get()).unwrap_or_default();
    let (own_value, requested_value) = (parse(own), parse(requested));
    let is_allowed = match own_value.as_f64().zip(requested_value.as_f64()) {
        // Some servers read a limit below 1 as no limit.
        Some((limit, requested)) if is_limit => (1.0..=limit).contains(&requested),
        Some((own, requested)) => own == requested,
        None => own_value == requested_value,
    };
    if is_allowed {
        *own = requested;
    }
    (!is_allowed).then(|| format!("used the {name} of its extra_body, and not the request's"))
}

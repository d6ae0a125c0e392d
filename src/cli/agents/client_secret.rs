//! What an import does with an agent's `oauth2`, whose client secret an export leaves out.

use serde_json::json;
use serde_json::value::RawValue;

use crate::agent::AgentSpec;
use crate::json;
use crate::outbound::REDACTED;

/// Whether the JSON of a field holds `<redacted>` in a place where the server cannot restore it.
pub(super) fn has_redacted_setting(field: &str, value: &RawValue) -> bool {
    if field != "oauth2" {
        return value.get().contains(REDACTED);
    }
    let settings = json::merge_patch(value, &json::raw(&json!({"client_secret": null})));
    settings.get().contains(REDACTED)
}

/// Sets the `oauth2` to send, by the rules for headers: what the server has is kept unless the file
/// has a new value, and a secret that neither has is left out. Returns a note in that last case.
pub(super) fn merge(
    imported: &mut AgentSpec,
    existing: Option<&AgentSpec>,
) -> Result<Option<String>, String> {
    let name = &imported.name;
    if imported.oauth2.as_ref().is_some_and(|it| it.has_secret()) {
        return Ok(None);
    }
    let stored = existing.and_then(|existing| Some((existing, existing.oauth2.as_ref()?)));
    let Some((existing, stored)) = stored else {
        let fix = "put its client_secret in the file, and import it again";
        let note = format!("{name} lacks oauth2: {fix}.");
        return Ok(imported.oauth2.take().map(|_| note));
    };
    let same_token_origin = imported.oauth2.iter().all(|it| it.same_origin(stored));
    if !existing.same_origin(imported) || !same_token_origin {
        return Err(format!(
            "{name} moves to another origin, which its stored oauth2.client_secret may not \
             follow; give that secret, or remove the agent first"
        ));
    }
    imported.oauth2.get_or_insert_with(|| stored.clone());
    Ok(None)
}

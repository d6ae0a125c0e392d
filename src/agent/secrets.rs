//! An agent's write-only values: its header values and its client secret.

use super::AgentSpec;
use crate::json::Invalid;
use crate::outbound::{ClientCredentials, REDACTED, Redactor};

const NOTHING_STORED: &str = "must have its real value: none is stored for <redacted> to keep";
const NEW_ORIGIN: &str = "must be given again, or removed, since the URL's origin changes";
const EDITED_PLACEHOLDER: &str =
    "must be the whole new value, or <redacted> alone to keep the stored one";

/// Whether a value was made by editing the placeholder, as in `Token <redacted>`.
fn is_edited_placeholder(value: &str) -> bool {
    value != REDACTED && value.contains(REDACTED)
}

impl AgentSpec {
    /// Returns a redactor that removes this agent's secrets from a text.
    pub(crate) fn redactor(&self) -> Redactor {
        let query = self.url.split_once('?').map(|(_, query)| query);
        let redactor = self.secrets.with_query(query);
        redactor.with_fields(self.headers.exposed())
    }

    /// Whether any write-only value is a real one, and not the placeholder.
    pub(crate) fn has_secrets(&self) -> bool {
        self.headers.exposed().any(|(_, value)| value != REDACTED)
            || self
                .oauth2
                .as_deref()
                .is_some_and(ClientCredentials::has_secret)
    }

    /// Replaces each `<redacted>` with the value in the `stored` version of the agent. A secret is
    /// not kept if the URL's origin changes, because whoever edits the agent could read it there.
    pub(crate) fn restore_secrets(&mut self, stored: Option<&Self>) -> Result<(), Invalid> {
        let same_origin = stored.filter(|stored| stored.same_origin(self));
        let has_moved = stored.is_some() && same_origin.is_none();
        let mut invalid = Invalid::default();
        let headers = same_origin.map(|stored| stored.headers.clone());
        let headers = headers.unwrap_or_default();
        for (name, value) in self.headers.changed_from(&headers) {
            if is_edited_placeholder(value) {
                invalid.add(&format!("headers.{name}"), EDITED_PLACEHOLDER);
            }
        }
        let secret = self.oauth2.as_ref().map(|it| it.exposed_secret());
        if secret.is_some_and(is_edited_placeholder) {
            invalid.add("oauth2.client_secret", EDITED_PLACEHOLDER);
        }
        if let Err(header) = self.headers.restore(&headers) {
            let rule = if has_moved {
                NEW_ORIGIN
            } else {
                NOTHING_STORED
            };
            invalid.add(&format!("headers.{header}"), rule);
        }
        if let Some(oauth2) = self.oauth2.as_mut().filter(|it| !it.has_secret()) {
            let restored = match stored.and_then(|stored| stored.oauth2.as_deref()) {
                None => Err(NOTHING_STORED),
                Some(_) if has_moved => Err("must be given again, since the URL's origin changes"),
                Some(stored) if !stored.same_origin(oauth2) => {
                    Err("must be given again, since the origin of token_url changes")
                }
                Some(stored) => {
                    oauth2.keep_secret_of(stored);
                    Ok(())
                }
            };
            invalid.check("oauth2.client_secret", restored);
        }
        invalid.or(())
    }
}

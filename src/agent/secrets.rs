//! An agent's write-only values: its header values and its client secret.

use super::{AgentSpec, Scope};
use crate::json::{self, Invalid};
use crate::limits::Limits;
use crate::outbound::{REDACTED, Redactor};

const NOTHING_STORED: &str = "must have its real value: none is stored for <redacted> to keep";
const NEW_ORIGIN: &str =
    "must be given again, or removed from the agent, since the agent moves to another origin";
const NEW_REQUEST: &str = "must be given again, or removed from the agent, since a key that is \
    limited to tags changes the url, method, protocol, app or tool";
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

    /// Names the fields in which a write-only value is a real one, and not the placeholder.
    pub(crate) fn secret_fields(&self) -> impl Iterator<Item = &'static str> {
        let headers = self.headers.exposed().any(|(_, value)| value != REDACTED);
        let oauth2 = self.oauth2.as_ref().is_some_and(|it| it.has_secret());
        (headers.then_some("headers").into_iter()).chain(oauth2.then_some("oauth2"))
    }

    /// Returns the agent as an export has it.
    pub(crate) fn without_secrets(&self) -> Result<Self, Invalid> {
        Self::from_json(&json::raw(&self.redacted()), &Limits::for_stored_agents())
    }

    /// Adds the headers and the `oauth2` of the `stored` version for which this one has no value, and
    /// drops each placeholder for a secret that is not stored. Returns a description of those.
    pub(crate) fn keep_secrets_of(
        &mut self,
        stored: Option<&Self>,
    ) -> Result<Vec<String>, Invalid> {
        let mut missing = Vec::new();
        let mut headers = stored.map(|it| it.headers.clone()).unwrap_or_default();
        let unknown = headers.update(&self.headers);
        let unknown = unknown.map_err(|rule| Invalid::field("headers", rule))?;
        if !unknown.is_empty() {
            missing.push(format!("the headers {}", unknown.join(", ")));
        }
        self.headers = headers;
        if let Some(oauth2) = stored.and_then(|it| it.oauth2.as_ref()) {
            self.oauth2.get_or_insert_with(|| oauth2.clone());
        } else if self.oauth2.take_if(|it| !it.has_secret()).is_some() {
            missing.push("oauth2".into());
        }
        if self.oauth2.is_some() {
            let checked = self.headers.check_no_authorization();
            checked.map_err(|rule| Invalid::field("oauth2", rule))?;
        }
        Ok(missing)
    }

    /// Replaces each `<redacted>` with the value in the `stored` version of the agent, unless the
    /// editor, whose key has this scope, could read it at the place where it would now be sent. For
    /// a team's admin that is any other request, since some path or method may echo the headers.
    pub(crate) fn restore_secrets(
        &mut self,
        stored: Option<&Self>,
        editor: &Scope,
    ) -> Result<(), Invalid> {
        let is_team = !editor.is_unlimited();
        let request = |it: &Self| (it.identity(), it.method.clone().filter(|it| it != "POST"));
        let cause = match stored {
            None => Some(NOTHING_STORED),
            Some(stored) if !stored.same_origin(self) => Some(NEW_ORIGIN),
            Some(stored) if is_team && request(stored) != request(self) => Some(NEW_REQUEST),
            Some(_) => None,
        };
        let mut invalid = Invalid::default();
        let usable = stored.filter(|_| cause.is_none());
        let headers = usable.map(|it| it.headers.clone()).unwrap_or_default();
        for (name, value) in self.headers.exposed() {
            if is_edited_placeholder(value) && headers.get(name) != Some(value) {
                invalid.add(&format!("headers.{name}"), EDITED_PLACEHOLDER);
            }
        }
        if (self.oauth2.as_ref()).is_some_and(|it| is_edited_placeholder(it.exposed_secret())) {
            invalid.add("oauth2.client_secret", EDITED_PLACEHOLDER);
        }
        if let Err(name) = self.headers.restore(&headers) {
            invalid.add(&format!("headers.{name}"), cause.unwrap_or(NOTHING_STORED));
        }
        if let Some(oauth2) = self.oauth2.as_mut().filter(|it| !it.has_secret()) {
            let restored = match (stored.and_then(|stored| stored.oauth2.as_deref()), cause) {
                (None, _) => Err(NOTHING_STORED),
                (_, Some(cause)) => Err(cause),
                (Some(stored), _) if !stored.same_origin(oauth2) => {
                    Err("must be given again, since token_url moves to another origin")
                }
                (Some(stored), _) if is_team && stored.url != oauth2.url => Err(
                    "must be given again, since a key that is limited to tags changes token_url",
                ),
                (Some(stored), _) => {
                    oauth2.keep_secret_of(stored);
                    Ok(())
                }
            };
            invalid.check("oauth2.client_secret", restored);
        }
        invalid.or(())
    }
}

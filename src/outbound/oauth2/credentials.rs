//! The `oauth2` field of an agent or a model.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use secrecy::{ExposeSecret, SecretString};
use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;
use url::Url;
use url::form_urlencoded::byte_serialize;
use utoipa::ToSchema;

use crate::json::{Fields, Invalid};
use crate::outbound::{AddressGuard, REDACTED, Redactor, parse_url};

/// Servers accept no more than this in the header that carries the id and the secret.
const MAX_VALUE_BYTES: usize = 8 * 1024;

/// OAuth 2.0 client credentials, with which the router fetches and renews a bearer token.
#[derive(Clone, Serialize, ToSchema)]
pub(crate) struct ClientCredentials {
    /// The authorisation server's token endpoint.
    #[schema(example = "https://login.example.com/oauth/token")]
    token_url: String,
    #[serde(skip)]
    pub(crate) url: Url,
    #[schema(example = "router")]
    pub(super) client_id: String,
    /// It is read back as `<redacted>`, and writing `<redacted>` keeps the stored value.
    #[serde(serialize_with = "hide")]
    #[schema(value_type = String, example = "change-me")]
    client_secret: SecretString,
    /// The scopes to ask for, separated by spaces.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) scope: Option<String>,
    /// The API that the token is for, which some authorisation servers require.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) audience: Option<String>,
    /// The URI of the server that the token is for (RFC 8707), which MCP's authorisation requires.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) resource: Option<String>,
}

fn hide<S: Serializer>(_: &SecretString, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(REDACTED)
}

/// Any field may come from a `${VAR}`, so none is shown.
impl std::fmt::Debug for ClientCredentials {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ClientCredentials").finish_non_exhaustive()
    }
}

impl ClientCredentials {
    /// Reads the optional `oauth2` field of an agent or a model.
    pub(crate) fn read(fields: &mut Fields) -> Option<Self> {
        let json: &RawValue = fields.get("oauth2")?;
        fields.part("oauth2", Fields::read(json, Self::read_fields))?
    }

    fn read_fields(fields: &mut Fields) -> Option<Self> {
        let mut required = |name| {
            let text = fields.require(name)?;
            fields.check(name, check_value(text))
        };
        let [token_url, client_id, client_secret] =
            ["token_url", "client_id", "client_secret"].map(&mut required);
        let url = token_url.as_deref();
        let url = url.and_then(|url| fields.check("token_url", parse_url(url)));
        let scope = fields.parse("scope", check_value);
        let audience = fields.parse("audience", check_value);
        let resource = fields.parse("resource", check_value);
        Some(Self {
            token_url: token_url?,
            url: url?,
            client_id: client_id?,
            client_secret: client_secret?.into(),
            scope,
            audience,
            resource,
        })
    }

    pub(crate) fn check_address(&self, guard: &AddressGuard) -> Result<(), Invalid> {
        let checked = guard.check(&self.url);
        checked.map_err(|rule| Invalid::field("oauth2.token_url", rule))
    }

    /// Whether the secret is a real one, and not the placeholder.
    pub(crate) fn has_secret(&self) -> bool {
        self.exposed_secret() != REDACTED
    }

    pub(crate) fn exposed_secret(&self) -> &str {
        self.client_secret.expose_secret()
    }

    /// Whether both send their secret to the same scheme, host and port.
    pub(crate) fn same_origin(&self, other: &Self) -> bool {
        self.url.origin() == other.url.origin()
    }

    pub(crate) fn keep_secret_of(&mut self, stored: &Self) {
        self.client_secret = stored.client_secret.clone();
    }

    /// Returns the fields with the secret in clear text.
    pub(crate) fn exposed(&self) -> Value {
        let mut fields = serde_json::to_value(self).unwrap_or_default();
        fields["client_secret"] = self.exposed_secret().into();
        fields
    }

    /// Returns a redactor that knows the secret in each form in which it is sent, and takes tokens.
    pub(super) fn redactor(&self) -> Redactor {
        Redactor::for_tokens()
            .with_credentials([self.exposed_secret(), &self.basic()])
            .with_query(self.url.query())
    }

    /// The credentials of an `Authorization: Basic` header: RFC 6749, section 2.3.1.
    pub(super) fn basic(&self) -> String {
        let parts = [&self.client_id, self.exposed_secret()];
        let encoded = parts.map(|part| String::from_iter(byte_serialize(part.as_bytes())));
        STANDARD.encode(encoded.join(":"))
    }
}

/// A value that was read from a file often ends in a line break, which is not part of it.
fn check_value(text: String) -> Result<String, String> {
    match text.trim() {
        "" => Err("must not be blank".into()),
        text if text.len() > MAX_VALUE_BYTES => {
            Err(format!("must be at most {MAX_VALUE_BYTES} bytes"))
        }
        text if text.contains(char::is_control) => Err("must not hold control characters".into()),
        text if text.contains("{{") && text.contains("}}") => {
            Err("must hold no template variables, since all calls share one token".into())
        }
        text => Ok(text.to_owned()),
    }
}

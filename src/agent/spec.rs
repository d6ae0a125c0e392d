//! The fields of an agent that a user registers, and the rules for each of them.

use std::time::Duration;

use indexmap::IndexMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::template::{JsonTemplate, TextTemplate, UrlTemplate};
use super::{Headers, Threshold, check_name};
use crate::json::{self, Fields, Invalid};
use crate::limits::{Limits, check_length, check_text};
use crate::outbound::{AddressGuard, ClientCredentials, Redactor};

/// This is long enough for an LLM agent that uses a few tools.
const DEFAULT_TIMEOUT_MS: u64 = 60_000;
const MAX_RETRIES: u32 = 10;
const MAX_TAGS: usize = 64;
const MAX_TAG_BYTES: usize = 128;
/// A stream holds back up to this much of each answer.
const MAX_PHRASE_BYTES: usize = 256;
const METHODS: [&str; 5] = ["GET", "POST", "PUT", "PATCH", "DELETE"];
/// The fields that a listing adds to an agent, and that a write therefore ignores.
pub(crate) const READ_ONLY: [&str; 6] = [
    "source",
    "revision",
    "breaker",
    "warnings",
    "generated_examples",
    "generation",
];
pub(crate) const NO_EXAMPLES_WARNING: &str = "without examples, the local model sends about one \
    request in three to the wrong agent; give each agent 10 or more, or start the router with --llm \
    PROVIDER/NAME, which writes them";

/// How the router talks to an agent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Protocol {
    #[default]
    Http,
    Openai,
    A2a,
    Adk,
    Mcp,
}

/// An agent. `name` and `description` are empty until they are given or discovered.
///
/// Any field may hold a secret from the config file, so this type implements neither `Debug` nor
/// `Serialize`; use [`Self::redacted`]. `remote = "Self"` makes the derive produce a plain function
/// instead of the trait. A field that is always secret has a type that hides it, as `headers` does.
#[derive(Clone, Serialize, ToSchema)]
#[serde(remote = "Self")]
#[schema(as = AgentFields, description = "The fields of an agent that can be written.")]
pub(crate) struct AgentSpec {
    /// 1 to 64 letters, digits, inner spaces and `_ . -`. It must be unique, ignoring case. It is
    /// required unless the path or the agent's own card gives it.
    #[schema(required = false, min_length = 1, max_length = 64, example = "billing")]
    pub name: String,
    /// An http or https URL. Its path and query may contain template variables.
    #[schema(example = "http://127.0.0.1:9001/")]
    pub url: String,
    /// Tells the decision model what the agent does. The default is the name.
    #[schema(required = false, example = "Invoices, refunds and payments")]
    pub description: String,
    /// Examples of requests that this agent should get.
    #[schema(required = false, example = json!(["I was charged twice"]))]
    pub examples: Vec<String>,
    #[schema(required = false)]
    pub protocol: Protocol,
    /// Sent with every call. The values are read back as `<redacted>`, and writing `<redacted>`
    /// keeps the stored value.
    #[schema(required = false, value_type = IndexMap<String, String>)]
    pub headers: Headers,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oauth2: Option<Box<ClientCredentials>>,
    /// Labels by which a request or a router limits its candidates.
    #[schema(required = false)]
    pub tags: Vec<String>,
    /// A disabled agent is never a candidate.
    #[schema(required = false, default = true)]
    pub enabled: bool,
    /// This agent's own threshold, which overrides the router's in threshold mode.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<f64>, exclusive_minimum = 0, exclusive_maximum = 1)]
    pub activation_threshold: Option<Threshold>,
    /// How long one attempt may take.
    #[schema(required = false, default = 60000, minimum = 1, maximum = 86400000)]
    pub timeout_ms: u64,
    /// Whether the latest write gave `timeout_ms`.
    #[serde(skip)]
    pub sets_timeout: bool,
    /// How many times a failed call is retried. Leave it at 0 unless the agent is idempotent.
    #[schema(required = false, default = 0, maximum = 10)]
    pub retries: u32,
    /// Once this agent has answered, each later turn of the conversation goes to it, until it is done.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false, default = false)]
    pub hold: bool,
    /// An answer that starts with these words is a decline, and the request is routed again.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(min_length = 1, max_length = 256)]
    pub decline_phrase: Option<String>,
    /// `http`: GET, POST (the default), PUT, PATCH or DELETE.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    /// `http` and `mcp`: a JSON template for the request, or for the tool's arguments.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Value>)]
    pub body: Option<Box<RawValue>>,
    /// `http` and `mcp`: a JSON Pointer to the part of the reply that is the output.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_pointer: Option<String>,
    /// `http`: a JSON Pointer to a value in the reply, which is `{{state}}` on the agent's next turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state_pointer: Option<String>,
    /// `openai`: a system message that is sent before all other messages.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system_prompt: Option<String>,
    /// `openai`: a JSON template of fields that are added to each request, such as `temperature`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub extra_body: Option<Box<RawValue>>,
    /// `openai`: the model to ask for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// `adk`: the app's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub app: Option<String>,
    /// `mcp`: the tool's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// What the protocol learned from the agent itself, such as its protocol version.
    #[serde(skip)]
    pub discovered: Option<Value>,
    /// The values of the config file's `${VAR}` references, which may be in any field.
    #[serde(skip)]
    pub secrets: Redactor,
}

impl AgentSpec {
    /// Returns an agent with this name, no URL, and the default for every other field.
    pub(crate) fn named(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            ..Self::read_without_url(&mut Fields::default(), &Limits::default())
        }
    }

    pub(crate) fn from_json(json: &RawValue, limits: &Limits) -> Result<Self, Invalid> {
        Fields::read(json, |fields| Self::read(fields, limits))
    }

    /// Reads an agent that the router will call over the network.
    pub(crate) fn read(fields: &mut Fields, limits: &Limits) -> Self {
        if !fields.has("url") {
            fields.reject("url", "is required");
        }
        Self::read_without_url(fields, limits)
    }

    /// Reads an agent whose `url` is optional.
    pub(crate) fn read_without_url(fields: &mut Fields, limits: &Limits) -> Self {
        use Protocol::{A2a, Adk, Http, Mcp, Openai};
        fields.ignore(&READ_ONLY);
        let protocol: Protocol = fields.get("protocol").unwrap_or_default();
        let timeout_ms = fields.parse("timeout_ms", json::check_millis);
        let name = fields.parse("name", |name: String| check_name(&name).map(|()| name));
        let url = fields.parse("url", |url: String| UrlTemplate::parse(&url).map(|_| url));
        let mut spec = Self {
            name: name.unwrap_or_default(),
            url: url.unwrap_or_default(),
            description: fields.get("description").unwrap_or_default(),
            examples: fields.get("examples").unwrap_or_default(),
            protocol,
            headers: read_headers(fields),
            oauth2: ClientCredentials::read(fields).map(Box::new),
            tags: fields.get("tags").unwrap_or_default(),
            enabled: fields.get("enabled").unwrap_or(true),
            activation_threshold: fields.get("activation_threshold"),
            timeout_ms: timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS),
            sets_timeout: timeout_ms.is_some(),
            retries: fields.within("retries", 0..=MAX_RETRIES).unwrap_or(0),
            hold: fields.get("hold").unwrap_or(false),
            decline_phrase: fields.parse("decline_phrase", parse_phrase),
            method: protocol.optional(fields, "method", &[Http], parse_method),
            body: protocol.optional(fields, "body", &[Http, Mcp], parse_body),
            output_pointer: protocol.optional(
                fields,
                "output_pointer",
                &[Http, Mcp],
                parse_pointer,
            ),
            state_pointer: protocol.optional(fields, "state_pointer", &[Http], parse_pointer),
            system_prompt: protocol.optional(fields, "system_prompt", &[Openai], not_blank),
            extra_body: protocol.optional(fields, "extra_body", &[Openai], parse_extra_body),
            model: protocol.required(fields, "model", Openai),
            app: protocol.required(fields, "app", Adk),
            tool: protocol.required(fields, "tool", Mcp),
            discovered: None,
            secrets: Redactor::default(),
        };
        if protocol == A2a && spec.has_url_variables() {
            let rule = "must hold no variables with protocol a2a, whose card says where calls go";
            fields.reject("url", rule);
        }
        if spec.oauth2.is_some() {
            fields.check("oauth2", spec.headers.check_no_authorization());
        }
        fields.part("", spec.check_profile(limits));
        spec
    }

    /// Returns the agent with a JSON merge patch applied. The header values and the client secret
    /// that the patch does not set are `<redacted>` in the result.
    pub(crate) fn patched(&self, patch: &RawValue, limits: &Limits) -> Result<Self, Invalid> {
        type Object<'a> = IndexMap<String, &'a RawValue>;
        let Ok(changes) = serde_json::from_str::<Object>(patch.get()) else {
            return Self::from_json(patch, limits);
        };
        let mut base = self.clone();
        let headers = changes.get("headers").map_or("{}", |it| it.get());
        for (name, value) in serde_json::from_str::<Object>(headers).unwrap_or_default() {
            if value.get() == "null" {
                base.headers.remove(&name);
            }
        }
        let timeout = changes.get("timeout_ms").copied();
        let mut fields = base.to_unredacted_fields();
        // A null is kept, as it reads as absent and lets the reader report a misspelt name.
        for (name, change) in changes {
            let field = fields.entry(name).or_default();
            *field = json::merge_patch(field, change);
        }
        Ok(Self {
            sets_timeout: timeout.is_some_and(|value| value.get() != "null"),
            ..Self::from_json(&json::raw(&fields), limits)?
        })
    }

    /// Returns each field as JSON. Only the header values and the client secret are hidden.
    pub(super) fn to_unredacted_fields(&self) -> IndexMap<String, Box<RawValue>> {
        #[derive(Serialize)]
        struct Unredacted<'a>(#[serde(with = "AgentSpec")] &'a AgentSpec);
        serde_json::from_str(json::raw(&Unredacted(self)).get()).unwrap_or_default()
    }

    /// Returns each field as JSON, with every secret in clear text.
    pub(super) fn to_exposed_fields(&self) -> IndexMap<String, Box<RawValue>> {
        let mut fields = self.to_unredacted_fields();
        let headers: IndexMap<&str, &str> = self.headers.exposed().collect();
        fields.insert("headers".into(), json::raw(&headers));
        if let Some(oauth2) = &self.oauth2 {
            fields.insert("oauth2".into(), json::raw(&oauth2.exposed()));
        }
        fields
    }

    /// Names the fields that differ from the `previous` version, or without one from the defaults.
    pub(crate) fn changed_fields(&self, previous: Option<&Self>) -> Vec<String> {
        let mut blank = Self::named("");
        blank.description.clone_from(&self.name);
        let [new, old] = [self, previous.unwrap_or(&blank)].map(Self::to_exposed_fields);
        let differs = |name: &&String| {
            new.get(*name).map(|json| json.get()) != old.get(*name).map(|json| json.get())
        };
        let names = new.keys().chain(old.keys()).unique();
        names.filter(differs).cloned().collect()
    }

    /// Checks and normalises the fields that routing uses: the description, examples and tags.
    pub(crate) fn check_profile(&mut self, limits: &Limits) -> Result<(), Invalid> {
        let mut invalid = Invalid::default();
        invalid.part("", check_examples(&self.examples, limits));
        self.examples = self.examples.iter().unique().cloned().collect();
        if self.description.trim().is_empty() {
            self.description.clear();
        }
        let max = limits.max_description_bytes;
        let length = check_length(&self.description, max, "max_description_bytes");
        invalid.check("description", length);
        invalid.check("tags", check_tags(&self.tags));
        invalid.or(())
    }

    /// Uses the name as the description if none was given or discovered.
    pub(crate) fn fill_description(&mut self) {
        if self.description.is_empty() {
            self.description.clone_from(&self.name);
        }
    }

    pub(crate) fn has_url_variables(&self) -> bool {
        TextTemplate::parse(&self.url).is_ok_and(|url| !url.is_plain())
    }

    pub(crate) fn timeout(&self) -> Duration {
        Duration::from_millis(self.timeout_ms)
    }

    /// Identifies the remote service behind the agent. Its breaker, discovery metadata and
    /// conversation state are kept only while this stays the same.
    pub(crate) fn identity(&self) -> String {
        json::raw(&(self.protocol, &self.url, &self.app, &self.tool)).to_string()
    }

    /// Returns whether both agents have the same scheme, host and port.
    pub(crate) fn same_origin(&self, other: &Self) -> bool {
        let origin = |spec: &Self| UrlTemplate::parse(&spec.url).map(|url| url.sample().origin());
        origin(self) == origin(other)
    }

    pub(crate) fn check_address(&self, guard: &AddressGuard) -> Result<(), Invalid> {
        let checked = UrlTemplate::parse(&self.url).and_then(|url| guard.check(url.sample()));
        checked.map_err(|rule| Invalid::field("url", rule))
    }
}

/// Readers for the fields that only some protocols have.
impl Protocol {
    fn optional<'a, T: Deserialize<'a>, U>(
        self,
        fields: &mut Fields<'a>,
        name: &'static str,
        protocols: &[Self],
        rule: impl FnOnce(T) -> Result<U, String>,
    ) -> Option<U> {
        if fields.has(name) && !protocols.contains(&self) {
            let names = protocols.iter().map(json::name).join(" or ");
            fields.reject(name, format!("applies only to protocol {names}"));
        }
        fields.parse(name, rule)
    }

    fn required(self, fields: &mut Fields, name: &'static str, protocol: Self) -> Option<String> {
        if self == protocol && !fields.has(name) {
            let protocol = json::name(&protocol);
            fields.reject(name, format!("is required for protocol {protocol}"));
        }
        self.optional(fields, name, &[protocol], not_blank)
    }
}

fn not_blank(text: String) -> Result<String, String> {
    if text.trim().is_empty() {
        return Err("must not be blank".into());
    }
    Ok(text)
}

fn parse_phrase(phrase: String) -> Result<String, String> {
    match phrase.len() {
        ..=MAX_PHRASE_BYTES => not_blank(phrase.trim().to_owned()),
        len => Err(format!(
            "must be at most {MAX_PHRASE_BYTES} bytes, got {len}"
        )),
    }
}

fn read_headers(fields: &mut Fields) -> Headers {
    let headers: Headers = fields.get("headers").unwrap_or_default();
    for (name, value) in headers.exposed() {
        fields.check(&format!("headers.{name}"), TextTemplate::parse(value));
    }
    headers
}

fn parse_method(method: String) -> Result<String, String> {
    let (upper, known) = (method.to_ascii_uppercase(), METHODS.join(", "));
    if !METHODS.contains(&upper.as_str()) {
        return Err(format!("must be one of {known}, got {method:?}"));
    }
    Ok(upper)
}

fn parse_body(body: &RawValue) -> Result<Box<RawValue>, String> {
    JsonTemplate::parse(body)?;
    RawValue::from_string(json::compact(body.get())).map_err(|error| error.to_string())
}

fn parse_extra_body(body: &RawValue) -> Result<Box<RawValue>, String> {
    let fields: IndexMap<String, &RawValue> =
        serde_json::from_str(body.get()).map_err(|_| "must be an object")?;
    for name in ["model", "messages"] {
        if fields.contains_key(name) {
            return Err(format!("must not hold {name}, which the router sets"));
        }
    }
    if fields.get("stream").is_some_and(|it| it.get() != "true") {
        return Err("must not hold a stream other than true, which makes every call stream".into());
    }
    if (fields.get("n")).is_some_and(|count| count.get().parse() != Ok(1.0)) {
        return Err("must not hold an n other than 1, since an agent gives one answer".into());
    }
    parse_body(body)
}

fn parse_pointer(pointer: String) -> Result<String, String> {
    let mut escapes = pointer.split('~').skip(1);
    let valid = (pointer.is_empty() || pointer.starts_with('/'))
        && escapes.all(|rest| rest.starts_with(['0', '1']));
    if !valid {
        return Err("must be a JSON Pointer, such as /choices/0/text".into());
    }
    Ok(pointer)
}

pub(super) fn check_tags(tags: &[String]) -> Result<(), String> {
    let is_bad = |tag: &String| tag.trim().is_empty() || tag.len() > MAX_TAG_BYTES;
    if tags.len() > MAX_TAGS || tags.iter().any(is_bad) {
        return Err(format!(
            "must be at most {MAX_TAGS} texts of 1 to {MAX_TAG_BYTES} bytes"
        ));
    }
    Ok(())
}

pub(crate) fn check_examples(examples: &[String], limits: &Limits) -> Result<(), Invalid> {
    let mut invalid = Invalid::default();
    for (index, example) in examples.iter().enumerate() {
        if let Err(message) = check_text(example, limits.max_example_bytes, "max_example_bytes") {
            invalid.add(&format!("examples[{index}]"), message);
        }
    }
    invalid.or(())
}

//! An agent's record: what a user registers, and the rules for each field.

use std::borrow::Cow;
use std::time::Duration;

use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::template::{JsonTemplate, TextTemplate, UrlTemplate};
use super::{Headers, Threshold, check_name};
use crate::json::{self, Fields, Invalid};
use crate::limits::{Limits, fits};
use crate::outbound::{AddressGuard, Redactor};

/// Long enough for an LLM agent that uses a few tools.
const DEFAULT_TIMEOUT_MS: u64 = 60_000;
const MAX_RETRIES: u32 = 10;
const MAX_TAGS: usize = 64;
const MAX_TAG_BYTES: usize = 128;
const METHODS: [&str; 5] = ["GET", "POST", "PUT", "PATCH", "DELETE"];
/// What a listing adds to the record, and a write therefore ignores.
pub(crate) const READ_ONLY: [&str; 3] = ["source", "revision", "breaker"];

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
#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(as = AgentFields, description = "The fields of an agent that can be written.")]
pub(crate) struct AgentSpec {
    /// 1 to 64 letters, digits, inner spaces and `_ . -`; unique ignoring case. Required,
    /// unless the path or the agent's own card gives it.
    #[schema(required = false, min_length = 1, max_length = 64, example = "billing")]
    pub name: String,
    /// An http or https URL. Its path and query may hold templates.
    #[schema(example = "http://127.0.0.1:9001/")]
    pub url: String,
    /// What the decision model reads. By default, the name.
    #[schema(required = false, example = "Invoices, refunds and payments")]
    pub description: String,
    /// Requests that this agent should get.
    #[schema(required = false, example = json!(["I was charged twice"]))]
    pub examples: Vec<String>,
    #[schema(required = false)]
    pub protocol: Protocol,
    /// Sent on every call. Values read back as `<redacted>`; sending that back keeps them.
    #[schema(required = false, value_type = IndexMap<String, String>)]
    pub headers: Headers,
    /// Labels by which a request or a router narrows its candidates.
    #[schema(required = false)]
    pub tags: Vec<String>,
    /// A disabled agent is no candidate.
    #[schema(required = false, default = true)]
    pub enabled: bool,
    /// This agent's own bar in threshold mode.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<f64>, exclusive_minimum = 0, exclusive_maximum = 1)]
    pub activation_threshold: Option<Threshold>,
    /// How long one attempt may take.
    #[schema(required = false, default = 60000, minimum = 1, maximum = 86400000)]
    pub timeout_ms: u64,
    /// How often a failed call is sent again. Leave it at 0 unless the agent is idempotent.
    #[schema(required = false, default = 0, maximum = 10)]
    pub retries: u32,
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
    /// `openai`: the model to ask for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// `adk`: the app's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub app: Option<String>,
    /// `mcp`: the tool's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// What the protocol learned from the agent itself, such as the version that it speaks.
    #[serde(skip)]
    pub discovered: Option<Value>,
    /// Secrets that the config file put in other fields than `headers`.
    #[serde(skip)]
    pub secrets: Redactor,
}

impl AgentSpec {
    /// An agent with every default, and no URL.
    pub(crate) fn named(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            url: String::new(),
            description: String::new(),
            examples: Vec::new(),
            protocol: Protocol::default(),
            headers: Headers::default(),
            tags: Vec::new(),
            enabled: true,
            activation_threshold: None,
            timeout_ms: DEFAULT_TIMEOUT_MS,
            retries: 0,
            method: None,
            body: None,
            output_pointer: None,
            model: None,
            app: None,
            tool: None,
            discovered: None,
            secrets: Redactor::default(),
        }
    }

    pub(crate) fn from_json(json: &RawValue, limits: &Limits) -> Result<Self, Invalid> {
        Fields::read(json, |fields| Self::read(fields, limits))
    }

    /// The record with a JSON merge patch applied. Its headers' values are still hidden.
    pub(crate) fn patched(&self, patch: &RawValue, limits: &Limits) -> Result<Self, Invalid> {
        type Members<'a> = IndexMap<String, &'a RawValue>;
        let removed = |patch: &RawValue| {
            let members: Members = serde_json::from_str(patch.get()).unwrap_or_default();
            let nulls = members
                .into_iter()
                .filter(|(_, value)| value.get() == "null");
            nulls.map(|(name, _)| name).collect::<Vec<_>>()
        };
        let mut base = self.clone();
        for name in json::lookup(patch, ["headers"])
            .into_iter()
            .flat_map(removed)
        {
            base.headers.remove(&name);
        }
        let merged = json::merge_patch(&json::raw(&base), patch);
        let Ok(mut members) = serde_json::from_str::<Members>(merged.get()) else {
            return Self::from_json(&merged, limits);
        };
        // Null reads as absent, and stays so that a misspelt name is found out.
        members.extend(
            removed(patch)
                .into_iter()
                .map(|name| (name, RawValue::NULL)),
        );
        Self::from_json(&json::raw(&members), limits)
    }

    /// Reads an agent that is to be called.
    pub(crate) fn read(fields: &mut Fields, limits: &Limits) -> Self {
        if !fields.has("url") {
            fields.reject("url", "is required");
        }
        Self::read_uncalled(fields, limits)
    }

    /// Reads an agent that may lack a `url`.
    pub(crate) fn read_uncalled(fields: &mut Fields, limits: &Limits) -> Self {
        fields.ignore(&READ_ONLY);
        let name = fields.parse("name", |name: String| check_name(&name).map(|()| name));
        let mut spec = Self::named(name.unwrap_or_default());
        let url = fields.parse("url", |url: String| UrlTemplate::parse(&url).map(|_| url));
        spec.url = url.unwrap_or_default();
        spec.description = fields.get("description").unwrap_or_default();
        spec.examples = fields.get("examples").unwrap_or_default();
        spec.protocol = fields.get("protocol").unwrap_or_default();
        spec.headers = fields.get("headers").unwrap_or_default();
        for (name, value) in spec.headers.exposed() {
            fields.check(&format!("headers.{name}"), TextTemplate::parse(value));
        }
        spec.tags = fields.get("tags").unwrap_or_default();
        spec.enabled = fields.get("enabled").unwrap_or(true);
        spec.activation_threshold = fields.get("activation_threshold");
        let timeout = fields.millis("timeout_ms");
        spec.timeout_ms = timeout.map_or(DEFAULT_TIMEOUT_MS, |t| t.as_millis() as u64);
        spec.retries = fields.within("retries", 0..=MAX_RETRIES).unwrap_or(0);
        spec.read_protocol_fields(fields);
        fields.part("", spec.check_profile(limits));
        spec
    }

    fn read_protocol_fields(&mut self, fields: &mut Fields) {
        use Protocol::{Adk, Http, Mcp, Openai};
        let protocol = self.protocol;
        for (name, users, names) in [
            ("method", &[Http][..], "http"),
            ("body", &[Http, Mcp], "http or mcp"),
            ("output_pointer", &[Http, Mcp], "http or mcp"),
            ("model", &[Openai], "openai"),
            ("app", &[Adk], "adk"),
            ("tool", &[Mcp], "mcp"),
        ] {
            let needed = matches!(name, "model" | "app" | "tool");
            match (fields.has(name), users.contains(&protocol)) {
                (true, false) => fields.reject(name, format!("applies only to protocol {names}")),
                (false, true) if needed => {
                    fields.reject(name, format!("is required for protocol {names}"));
                }
                _ => {}
            }
        }
        if protocol == Protocol::A2a && self.has_url_variables() {
            let rule = "must hold no variables with protocol a2a, whose card says where calls go";
            fields.reject("url", rule);
        }
        self.method = fields.parse("method", |method: String| {
            let known = METHODS
                .iter()
                .find(|known| known.eq_ignore_ascii_case(&method));
            let problem = || format!("must be one of {}, got {method:?}", METHODS.join(", "));
            known.map(|known| known.to_string()).ok_or_else(problem)
        });
        self.body = fields.parse("body", |body: &RawValue| {
            JsonTemplate::parse(body)?;
            RawValue::from_string(json::compact(body.get())).map_err(|error| error.to_string())
        });
        self.output_pointer = fields.parse("output_pointer", |pointer: String| {
            let mut escapes = pointer.split('~').skip(1);
            let valid = (pointer.is_empty() || pointer.starts_with('/'))
                && escapes.all(|rest| rest.starts_with(['0', '1']));
            valid
                .then_some(pointer)
                .ok_or("must be a JSON Pointer, such as /choices/0/text")
        });
        let filled = |text: String| {
            (!text.trim().is_empty())
                .then_some(text)
                .ok_or("must not be blank")
        };
        self.model = fields.parse("model", filled);
        self.app = fields.parse("app", filled);
        self.tool = fields.parse("tool", filled);
    }

    /// Checks and tidies the fields that decide who gets a request.
    pub(crate) fn check_profile(&mut self, limits: &Limits) -> Result<(), Invalid> {
        let mut invalid = check_examples(&self.examples, limits)
            .err()
            .unwrap_or_default();
        self.examples = IndexSet::<String>::from_iter(self.examples.drain(..))
            .into_iter()
            .collect();
        if self.description.trim().is_empty() {
            self.description.clear();
        }
        let max = limits.max_description_bytes;
        if let Err(message) = fits(&self.description, max, "max_description_bytes") {
            invalid.add("description", message);
        }
        let bad_tag = |tag: &String| tag.trim().is_empty() || tag.len() > MAX_TAG_BYTES;
        if self.tags.len() > MAX_TAGS || self.tags.iter().any(bad_tag) {
            let rule = format!("must be at most {MAX_TAGS} texts of 1 to {MAX_TAG_BYTES} bytes");
            invalid.add("tags", rule);
        }
        invalid.or(())
    }

    pub(crate) fn has_url_variables(&self) -> bool {
        TextTemplate::parse(&self.url).is_ok_and(|url| !url.is_plain())
    }

    pub(crate) fn timeout(&self) -> Duration {
        Duration::from_millis(self.timeout_ms)
    }

    /// Names the remote thing that answers. What is remembered about an agent holds only while
    /// this stays the same.
    pub(crate) fn identity(&self) -> String {
        json::raw(&(self.protocol, &self.url, &self.app, &self.tool)).to_string()
    }

    /// Whether both agents are reached at one scheme, host and port.
    pub(crate) fn same_origin(&self, other: &Self) -> bool {
        let origin = |spec: &Self| UrlTemplate::parse(&spec.url).map(|url| url.sample().origin());
        origin(self) == origin(other)
    }

    pub(crate) fn check_address(&self, guard: &AddressGuard) -> Result<(), Invalid> {
        let checked = UrlTemplate::parse(&self.url).and_then(|url| guard.check(url.sample()));
        checked.map_err(|rule| Invalid::field("url", rule))
    }

    /// The record as a listing may show it.
    pub(crate) fn shown(&self) -> Cow<'_, Self> {
        if self.secrets.is_empty() {
            return Cow::Borrowed(self);
        }
        let mut shown = self.clone();
        let optional = [
            &mut shown.output_pointer,
            &mut shown.model,
            &mut shown.app,
            &mut shown.tool,
        ];
        let texts = [&mut shown.url, &mut shown.description]
            .into_iter()
            .chain(optional.into_iter().flatten());
        for text in texts.chain(&mut shown.examples).chain(&mut shown.tags) {
            *text = self.secrets.clean(text);
        }
        shown.body = self
            .body
            .as_deref()
            .map(|body| json::map_strings(body, |text| self.secrets.clean(text)));
        Cow::Owned(shown)
    }

    /// Removes this agent's secrets from a text.
    pub(crate) fn redactor(&self) -> Redactor {
        // A query often holds a key, and servers echo the URL in their errors.
        let query = self.url.split_once('?').map_or("", |(_, query)| query);
        let headers = self.headers.exposed().map(|(_, value)| value);
        self.secrets.with(headers.chain(query.split('&')))
    }

    /// The record as the store keeps it: with its secrets, and with what was discovered.
    pub(crate) fn to_stored(&self) -> String {
        let headers: IndexMap<&str, &str> = self.headers.exposed().collect();
        let hidden = serde_json::json!({ "headers": headers, "discovered": self.discovered });
        json::merge_patch(&json::raw(self), &json::raw(&hidden)).to_string()
    }

    pub(crate) fn from_stored(stored: &str) -> Result<Self, Invalid> {
        let json = serde_json::from_str(stored).map_err(|error| Invalid::field("", error))?;
        Fields::read(json, |fields| Self {
            discovered: fields.get("discovered"),
            ..Self::read(fields, &Limits::lifted())
        })
    }
}

pub(crate) fn check_examples(examples: &[String], limits: &Limits) -> Result<(), Invalid> {
    let mut invalid = Invalid::default();
    for (index, example) in examples.iter().enumerate() {
        let checked = match example.trim() {
            "" => Err("must not be blank".to_owned()),
            _ => fits(example, limits.max_example_bytes, "max_example_bytes"),
        };
        if let Err(message) = checked {
            invalid.add(&format!("examples[{index}]"), message);
        }
    }
    invalid.or(())
}

//! Reads and validates labelled cases. A case is a request and the agents that should receive it.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use indexmap::{IndexMap, IndexSet};
use serde_json::json;
use serde_json::value::RawValue;

use super::files::RecordKind;
use super::{AgentSet, FileError, TextFile};
use crate::agent::{Content, Scope, Turn};
use crate::json;
use crate::local_model::fit::LabelledCase;
use crate::routing::{Request, RouteRequest, Router};

/// An agent's name cannot contain any of these characters, so each can separate names in a cell.
const NAME_SEPARATORS: [char; 7] = [',', ';', '|', '\n', '\t', '+', '&'];

pub(crate) static CASES: LazyLock<RecordKind> = LazyLock::new(|| RecordKind {
    list: "cases",
    columns: &["input", "expected"],
    sample: r#"A CSV header names the columns input and expected. A sample case: {"input": "I was charged twice", "expected": ["billing"]}"#,
    schema: json!({"properties": {"history": {}, "decision_input": {"type": "string"}}}),
});

type CaseFields = IndexMap<String, Box<RawValue>>;

/// A case whose request has not been validated yet, because validation needs a router.
pub(super) struct UncheckedCase {
    pub line: usize,
    fields: CaseFields,
    expected: Vec<usize>,
}

impl UncheckedCase {
    /// Returns the case in the form that fitting the local model's weights needs.
    pub(super) fn into_labelled(self, agents: &AgentSet) -> Result<LabelledCase, String> {
        let input = self.fields.get("input").ok_or("input is required")?;
        let history = self.fields.get("history").map_or("[]", |json| json.get());
        let history: Vec<Turn> = serde_json::from_str(history)
            .map_err(|error| format!("history must be a list of turns: {error}"))?;
        Ok(LabelledCase {
            input: Content::from_json(input),
            last_agent: Turn::last_agent(&history).and_then(|name| agents.index_of(name)),
            history,
            expected: self.expected,
        })
    }
}

pub(super) struct Case {
    pub line: usize,
    pub request: Request,
    /// The agents that the request's key reaches.
    pub scope: Scope,
    /// Agent indices in ascending order. Empty if the request is out of scope.
    pub expected: Vec<usize>,
    /// Whether the request should move away from the agent that answered last. `None` if the
    /// latest answer names no agent.
    pub switches: Option<bool>,
    /// The fields or columns as they were read.
    pub fields: CaseFields,
}

impl Case {
    pub(super) fn expected_names<'a>(&self, agents: &'a AgentSet) -> Vec<&'a str> {
        Vec::from_iter(self.expected.iter().map(|&index| agents.name(index)))
    }

    /// Returns a field as text, or `None` if it is absent, null or empty.
    pub(super) fn value_of(&self, field: &str, agents: &AgentSet) -> Option<String> {
        let text = match (field, self.fields.get(field)?) {
            ("expected", _) => self.expected_names(agents).join(", "),
            (_, json) if json.get() == "null" => return None,
            (_, json) => Content::from_json(json).as_str().to_owned(),
        };
        (!text.is_empty()).then_some(text)
    }
}

/// Returns the name of the field to group by, as the cases spell it. CSV column names are read in
/// lower case, so `wanted` also matches in another letter case.
pub(super) fn find_field(wanted: &str, other_fields: &IndexSet<String>) -> Result<String, String> {
    let mut known = Vec::from_iter(other_fields.iter().map(String::as_str));
    known.extend(["expected", "input", "decision_input"]);
    let same_letters = |name: &&&str| name.to_lowercase() == wanted.to_lowercase();
    let exact = known.iter().find(|&&name| name == wanted);
    let found = exact.or_else(|| known.iter().find(same_letters));
    found.map(|&name| name.to_owned()).ok_or_else(|| {
        let known = known.join(", ");
        format!("has no field or column {wanted:?} for --group-by; use one of: {known}")
    })
}

pub(super) fn read(file: &TextFile, agents: &AgentSet) -> Result<Vec<UncheckedCase>, FileError> {
    let records = file.records(&CASES)?;
    if records.is_empty() {
        return Err(file.error("holds no cases"));
    }
    file.collect_results(records.into_iter().map(|(line, record)| {
        let fields = serde_json::from_str(record.get());
        let fields = fields.map_err(|_| "must be an object with input and expected".to_owned());
        let unchecked = |fields: CaseFields| {
            Ok(UncheckedCase {
                line,
                expected: parse_expected(&fields, agents)?,
                fields,
            })
        };
        (line, fields.and_then(unchecked))
    }))
}

/// Returns the names of the fields or columns that play no part in routing.
pub(super) fn other_fields(cases: &[UncheckedCase]) -> IndexSet<String> {
    let fields = cases.iter().flat_map(|case| &case.fields);
    let others = fields.filter(|(name, json)| *name != "expected" && !is_request_field(name, json));
    others.map(|(name, _)| name.clone()).collect()
}

/// Whether a field of a case is passed on in the body of a `POST /route`. Only a JSON list narrows the
/// candidates, so a spreadsheet may use a column named `agents` for something else.
fn is_request_field(name: &str, json: &RawValue) -> bool {
    matches!(name, "input" | "decision_input" | "history")
        || (name == "agents" && json.get().starts_with('['))
}

/// As with `agents`, only a JSON list counts.
fn scope_of(fields: &CaseFields) -> Scope {
    let tags = fields.get("key_tags");
    let scope = tags.map(|json| serde_json::from_str(json.get()));
    scope.and_then(Result::ok).unwrap_or_default()
}

fn parse_expected(fields: &CaseFields, agents: &AgentSet) -> Result<Vec<usize>, String> {
    let json = fields.get("expected");
    let json = json.ok_or("expected is required; give [] where no agent fits")?;
    let cell = serde_json::from_str::<Option<String>>(json.get()).map(Vec::from_iter);
    let cells = cell.or_else(|_| serde_json::from_str(json.get()));
    let cells = cells.map_err(|_| "expected must be a name or a list of names")?;
    // A list that a script wrote into a cell comes with brackets and quotes.
    let is_list_syntax = |c: char| c.is_whitespace() || matches!(c, '[' | ']' | '"' | '\'');
    let names = cells.iter().flat_map(|cell| cell.split(NAME_SEPARATORS));
    let names = names.map(|name| name.trim_matches(is_list_syntax));
    let names = names.filter(|name| !name.is_empty());
    let indices: Result<BTreeSet<_>, _> = names.map(|it| agents.resolve_expected(it)).collect();
    indices.map(Vec::from_iter)
}

/// Validates the requests as `POST /route` would.
pub(super) fn check(
    cases: Vec<UncheckedCase>,
    file: &TextFile,
    agents: &AgentSet,
    router: &Router,
) -> Result<Vec<Case>, FileError> {
    let fallback = router.settings.fallback_agent.as_deref();
    let fallback = fallback.and_then(|name| agents.index_of(name));
    let check = |mut case: UncheckedCase| {
        // A case that expects the fallback agent expects that no candidate is selected.
        case.expected.retain(|&index| Some(index) != fallback);
        let mut body = case.fields.clone();
        body.retain(|name, json| is_request_field(name, json));
        let request =
            RouteRequest::from_json(&json::raw(&body), |it| router.validate(it.dry_run(true)));
        let request = request.map_err(|invalid| invalid.to_string())?;
        let last = Turn::last_agent(request.history.as_deref().unwrap_or_default());
        let last = last.map(|name| agents.index_of(name));
        Ok(Case {
            line: case.line,
            switches: last.map(|last| last.is_none_or(|it| !case.expected.contains(&it))),
            request,
            scope: scope_of(&case.fields),
            expected: case.expected,
            fields: case.fields,
        })
    };
    file.collect_results(cases.into_iter().map(|case| (case.line, check(case))))
}

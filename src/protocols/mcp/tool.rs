//! Reads a tool's input schema, to find how a request's text can be passed to the tool.

use indexmap::IndexSet;
use rmcp::model::JsonObject;
use serde_json::Value;

use crate::truncate;

/// The length of a list of names in advice, which must leave room for the suggested body.
const MAX_LIST_CHARS: usize = 60;
/// A validation message is truncated, so a longer body is suggested without the list of names.
const MAX_SHORT_BODY_BYTES: usize = 160;
/// How many values of an enum are read. The advice has room for fewer than this.
const MAX_CHOICES: usize = 32;

/// Returns the items of an array, and none for any other value.
pub(super) fn items(list: &Value) -> std::slice::Iter<'_, Value> {
    list.as_array().map_or(&[][..], Vec::as_slice).iter()
}

/// Whether a schema allows the given type. For example, the schema for Python's `str | None` allows
/// a string.
pub(super) fn allows_type(schema: &Value, kind: &str) -> bool {
    schema["type"] == kind
        || items(&schema["type"]).any(|listed| listed == kind)
        || items(&schema["anyOf"]).any(|choice| choice["type"] == kind)
}

struct Argument<'a> {
    name: &'a str,
    schema: &'a Value,
    is_required: bool,
    /// The only values that it may have, or none if it is not an enum.
    choices: Vec<&'a Value>,
}

impl Argument<'_> {
    fn takes_text(&self) -> bool {
        allows_type(self.schema, "string") && self.choices.is_empty()
    }

    /// Returns a value that is valid whatever the request says.
    fn fixed_value(&self) -> Option<&Value> {
        let default = self.schema.get("default").filter(|value| !value.is_null());
        default.or(self.choices.first().copied())
    }
}

pub(super) struct ToolArguments<'a> {
    all: Vec<Argument<'a>>,
    /// Whether the schema may have more arguments than its `properties` shows.
    is_composed: bool,
}

impl<'a> ToolArguments<'a> {
    pub(super) fn of(schema: &'a JsonObject) -> Self {
        let required = schema.get("required").into_iter().flat_map(items);
        let required: IndexSet<&str> = required.filter_map(Value::as_str).collect();
        let properties = schema.get("properties").and_then(Value::as_object);
        let names = properties.into_iter().flat_map(JsonObject::keys);
        let mut names: IndexSet<&str> = names.map(String::as_str).collect();
        names.extend(&required);
        let argument = |name| {
            let property = properties.and_then(|all| all.get(name));
            let property = property.unwrap_or(&Value::Null);
            Argument {
                name,
                schema: property,
                is_required: required.contains(name),
                choices: choices(property, schema),
            }
        };
        let composition = ["$ref", "allOf", "anyOf", "oneOf"];
        Self {
            all: names.into_iter().map(argument).collect(),
            is_composed: composition.iter().any(|key| schema.contains_key(*key)),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.all.is_empty() && !self.is_composed
    }

    fn required(&self) -> Vec<&Argument<'a>> {
        self.all.iter().filter(|it| it.is_required).collect()
    }

    /// Returns the argument that receives a request's text. This is the only required argument or,
    /// if none is required, the only string argument. An enum cannot receive it.
    pub(super) fn text_argument(&self) -> Option<&'a str> {
        let mut candidates = self.required();
        if candidates.is_empty() {
            candidates.extend(self.all.iter().filter(|it| it.takes_text()));
        }
        match candidates[..] {
            [only] if only.takes_text() => Some(only.name),
            _ => None,
        }
    }

    /// Explains that the tool needs a `body`, and suggests one.
    pub(super) fn advice(&self, tool: &str) -> String {
        let list =
            |items: Vec<String>| truncate::preview(&items.join(", "), MAX_LIST_CHARS).into_owned();
        let names = list(self.all.iter().map(|it| it.name.to_owned()).collect());
        let body = self.suggested_body();
        let mut enums = String::new();
        for Argument { name, choices, .. } in &self.all {
            if choices.len() > 1 && body.contains_key(*name) {
                let choices = list(choices.iter().map(ToString::to_string).collect());
                enums += &format!("; {name} is one of {choices}");
            }
        }
        let body = Value::Object(body).to_string();
        let signature = match body.len() {
            ..=MAX_SHORT_BODY_BYTES => format!("{tool}({names})"),
            _ => tool.to_owned(),
        };
        format!(
            "its tool {signature} cannot take a sentence alone; give a body such as {body}{enums}"
        )
    }

    /// Returns a template with the required arguments, or else with those that take text or a choice.
    /// The input goes to the only one that needs a value, and otherwise must have a field for each.
    fn suggested_body(&self) -> JsonObject {
        let mut shown = self.required();
        if shown.is_empty() {
            let all = self.all.iter();
            shown.extend(all.filter(|it| it.takes_text() || !it.choices.is_empty()));
        }
        let open = shown.iter().filter(|it| it.fixed_value().is_none()).count();
        let value = |argument: &Argument| match argument.fixed_value() {
            Some(value) => value.clone(),
            None if open == 1 && argument.takes_text() => "{{input}}".into(),
            None => format!("{{{{input.{}}}}}", argument.name).into(),
        };
        let fields = shown.iter().map(|it| (it.name.to_owned(), value(it)));
        fields.collect()
    }
}

/// Returns the values of an enum, or none if the schema allows others too. Pydantic puts an enum
/// behind a `$ref`, and an optional one inside `anyOf`.
fn choices<'a>(property: &'a Value, root: &'a JsonObject) -> Vec<&'a Value> {
    let listed = |schema: &'a Value| {
        let schema = referenced(schema, root).unwrap_or(schema);
        let values = items(&schema["enum"]).chain(schema.get("const"));
        values.filter(|it| !it.is_null())
    };
    let direct: Vec<_> = listed(property).take(MAX_CHOICES).collect();
    if !direct.is_empty() {
        return direct;
    }
    let branches = ["anyOf", "oneOf", "allOf"].map(|key| items(&property[key]));
    let branches = branches.into_iter().flatten();
    let branches = branches.filter(|branch| branch["type"] != "null");
    if branches.clone().any(|it| listed(it).next().is_none()) {
        return Vec::new();
    }
    branches.flat_map(listed).take(MAX_CHOICES).collect()
}

fn referenced<'a>(schema: &Value, root: &'a JsonObject) -> Option<&'a Value> {
    let path = schema["$ref"].as_str()?.strip_prefix("#/")?;
    let (group, name) = path.split_once('/')?;
    root.get(group)?.get(name)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_text_goes_to_the_only_argument_that_can_take_it() {
        let text = json!({"type": "string"});
        let number = json!({"type": "integer"});
        let optional = json!({"anyOf": [text, {"type": "null"}]});
        let state = json!({"type": "string", "enum": ["open", "closed"]});
        let open_ended = json!({"anyOf": [state, text]});
        for (properties, required, expected) in [
            (json!({"state": state}), json!(["state"]), None),
            (
                json!({"state": {"anyOf": [state, {"type": "null"}]}}),
                json!([]),
                None,
            ),
            (json!({"state": state, "q": text}), json!([]), Some("q")),
            (json!({"q": open_ended}), json!(["q"]), Some("q")),
            (json!({"q": text, "n": number}), json!([]), Some("q")),
            (json!({"lang": text, "q": text}), json!(["q"]), Some("q")),
            (json!({"q": optional}), Value::Null, Some("q")),
            (json!({"a": text, "b": text}), json!([]), None),
            (json!({"q": text, "n": number}), json!(["q", "n"]), None),
            (json!({"q": text, "n": number}), json!(["n"]), None),
            (json!({}), json!(["q"]), None),
        ] {
            let schema = json!({"properties": properties, "required": required});
            let found = ToolArguments::of(schema.as_object().unwrap()).text_argument();
            assert_eq!(found, expected, "{schema}");
        }
    }

    #[test]
    fn the_suggested_body_fits_the_schema() {
        let text = json!({"type": "string"});
        let number = json!({"type": "integer"});
        let unit = json!({"$ref": "#/$defs/Unit"});
        for (properties, required, expected) in [
            (
                json!({"unit": unit}),
                json!(["unit"]),
                json!({"unit": "km"}),
            ),
            (json!({"unit": unit}), json!([]), json!({"unit": "km"})),
            (json!({"n": number}), json!([]), json!({})),
            (
                json!({"a": text, "b": text}),
                json!([]),
                json!({"a": "{{input.a}}", "b": "{{input.b}}"}),
            ),
            (
                json!({"place": text, "unit": unit, "n": number}),
                json!(["place", "unit"]),
                json!({"place": "{{input}}", "unit": "km"}),
            ),
            (
                json!({"repo": text, "n": number}),
                json!(["repo", "n"]),
                json!({"repo": "{{input.repo}}", "n": "{{input.n}}"}),
            ),
        ] {
            let definitions = json!({"Unit": {"type": "string", "enum": ["km", "mi"]}});
            let schema =
                json!({"properties": properties, "required": required, "$defs": definitions});
            let body = ToolArguments::of(schema.as_object().unwrap()).suggested_body();
            assert_eq!(Value::Object(body), expected, "{schema}");
        }
    }
}

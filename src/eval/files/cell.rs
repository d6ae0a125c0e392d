//! Matches a heading to its field, and gives a value that was typed as text the type of that field.

use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::{Fields, RecordKind};
use crate::config::yes_or_no;
use crate::json::raw;

const AMBIGUOUS_EXAMPLES: &str = "it may be one example or several; separate examples with | or line \
    breaks, or write a list such as [\"one; still one\"]";

type Field = (String, Box<RawValue>);

impl RecordKind {
    /// Returns the field that a heading such as "timeout (ms)" names, or else the heading.
    pub(super) fn field_name(&self, heading: String) -> String {
        let letters = |name: &str| name.replace(|c: char| !c.is_alphanumeric(), "");
        let wanted = letters(&heading);
        let mut fields = self.schema["properties"].as_object().into_iter().flatten();
        let field = fields.find(|(name, _)| letters(name) == wanted);
        field.map_or(heading, |(name, _)| name.clone())
    }

    pub(super) fn reads(&self, name: &str) -> bool {
        self.columns.contains(&name) || self.schema["properties"].get(name).is_some()
    }

    /// Returns the field's type in JSON Schema's terms, which is empty if it may be any JSON.
    fn type_of(&self, name: &str) -> &str {
        let schema = &self.schema["properties"][name];
        // The only bare reference is to an enum. An optional field's type is a list that ends in null.
        let is_text = schema.is_null() || schema["$ref"].is_string();
        let declared = schema["type"].as_str().or(schema["type"][0].as_str());
        declared.unwrap_or(if is_text { "string" } else { "" })
    }

    /// Reads a YAML record, whose texts are read as cells are: `enabled: no`, or JSON in a block.
    pub(super) fn read_mapping(&self, mapping: Map<String, Value>) -> Fields {
        let is_object = |text: &str| text.starts_with('{') && !text.starts_with("{{");
        let field = |(name, value): (String, Value)| match value.as_str() {
            // A field that takes any JSON also takes a text, such as `{{input}}`.
            Some(text) if !self.type_of(&name).is_empty() || is_object(text) => {
                self.read_cell(&name, text)
            }
            _ => Ok((name, raw(&value))),
        };
        mapping.into_iter().map(field).collect()
    }

    /// An empty cell of a known field becomes null, which counts as absent.
    pub(super) fn read_cell(&self, name: &str, text: &str) -> Result<Field, String> {
        let value = match self.type_of(name) {
            _ if text.is_empty() && self.schema["properties"][name].is_object() => Ok(raw(&())),
            "string" => Ok(raw(&text)),
            "boolean" => yes_or_no(text).map(|it| raw(&it)),
            "integer" | "number" => read_number(text, self.type_of(name) == "integer"),
            "array" => read_list(text, name == "examples").map(|it| raw(&it)),
            _ => RawValue::from_string(text.into()).or(Err("it must be valid JSON")),
        };
        let value = value.map_err(|rule| format!("{name} cannot be read: {rule}"))?;
        Ok((name.into(), value))
    }
}

/// Accepts a decimal comma. `5.000` and `5,000` are five in some countries and five thousand in others.
fn read_number(text: &str, is_integer: bool) -> Result<Box<RawValue>, &'static str> {
    let text = text.replace(',', ".");
    let (high, low) = text.split_once('.').unwrap_or_default();
    let is_grouped = is_integer && high.len() <= 3 && low.len() == 3;
    match text.parse::<f64>() {
        Ok(number) if number.is_finite() && !is_grouped => Ok(raw(&number)),
        _ => Err("it must be a plain number, without a unit or a thousands separator"),
    }
}

/// Sentences have commas and semicolons of their own, so those never separate them.
fn read_list(text: &str, has_sentences: bool) -> Result<Vec<String>, &'static str> {
    let separators: &[char] = match has_sentences {
        // JSON's lists and those that Python prints are both YAML.
        _ if text.starts_with('[') && text.ends_with(']') => {
            return serde_saphyr::from_str(text).or(Err("it must be a valid JSON list of texts"));
        }
        false => &['\n', '|', ';', ','],
        true if text.contains('\n') => &['\n'],
        true if text.contains(';') && !text.contains('|') => return Err(AMBIGUOUS_EXAMPLES),
        true => &['|'],
    };
    let items = text.split(separators).map(str::trim);
    Ok(items.filter(|it| !it.is_empty()).map(Into::into).collect())
}

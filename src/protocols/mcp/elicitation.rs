//! Handles MCP elicitation. It turns the forms that a tool wants filled in into questions, one
//! field at a time, and parses the user's answers into field values.

use rmcp::model::{InputResponses, JsonObject};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::tool::{allows_type, items};
use crate::agent::Content;
use crate::dispatch::CallError;

const CANCEL: &str = "cancel";

/// One request for input, with the answers so far. This is stored, so its field names must not
/// change.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct ElicitationForm {
    key: String,
    message: String,
    fields: JsonObject,
    /// The fields that are still to be asked for.
    open: Vec<String>,
    values: JsonObject,
    /// `None` until the form is done.
    accepted: Option<bool>,
}

impl ElicitationForm {
    pub(super) fn new(key: String, request: &Value) -> Result<Self, CallError> {
        let method = &request["method"];
        if method != "elicitation/create" {
            let message = format!("asks for {method}, which the router does not offer");
            return Err(CallError::new(message));
        }
        let params = &request["params"];
        let schema = &params["requestedSchema"];
        let fields = JsonObject::deserialize(&schema["properties"]).unwrap_or_default();
        let mut open = Vec::<String>::deserialize(&schema["required"]).unwrap_or_default();
        open.retain(|name| fields.contains_key(name));
        if open.is_empty() {
            open.extend(fields.keys().cloned());
        }
        let message = [&params["message"], &params["url"]].map(Value::as_str);
        Ok(Self {
            key,
            message: Vec::from_iter(message.into_iter().flatten()).join("\n"),
            fields,
            open,
            values: JsonObject::new(),
            accepted: None,
        })
    }

    pub(super) fn is_done(&self) -> bool {
        self.accepted.is_some()
    }

    fn current_field(&self) -> Option<(&String, &Value)> {
        self.fields.get_key_value(self.open.first()?)
    }

    pub(super) fn question(&self) -> String {
        let Some((name, field)) = self.current_field() else {
            return format!("{} (yes or no)", self.message);
        };
        let mut question = self.message.clone();
        if self.fields.len() > 1 {
            question.extend(["\n", field["title"].as_str().unwrap_or(name), "?"]);
        }
        let hint = match choices(field) {
            choices if !choices.is_empty() => choices.join(", "),
            _ if allows_type(field, "boolean") => "yes or no".into(),
            _ if allows_type(field, "integer") => "a whole number".into(),
            _ if allows_type(field, "number") => "a number".into(),
            _ => return question,
        };
        format!("{question} ({hint})")
    }

    /// Whether the user's answer is the word "cancel", and that is not one of the offered choices.
    pub(super) fn is_cancelled_by(&self, answer: &Content) -> bool {
        let offered = self.current_field().map(|(_, field)| choices(field));
        let mut offered = offered.into_iter().flatten();
        normalized(answer.as_str()) == CANCEL && !offered.any(|it| normalized(it) == CANCEL)
    }

    /// Records an answer. Text answers the current question, and an object answers every field that
    /// it names. An invalid answer changes nothing, so the question is asked again.
    pub(super) fn answer(&mut self, answer: &Content) {
        let Some((name, field)) = self.current_field() else {
            self.accepted = yes_or_no(answer.as_str());
            return;
        };
        match answer.to_value() {
            Value::Object(mut values) => {
                values.retain(|name, _| self.fields.contains_key(name));
                self.values.extend(values);
            }
            _ => {
                let value =
                    parse_value(field, answer.as_str().trim()).map(|value| (name.clone(), value));
                self.values.extend(value);
            }
        }
        self.open.retain(|name| !self.values.contains_key(name));
        self.accepted = self.open.is_empty().then_some(true);
    }

    /// A form that is not done is cancelled.
    pub(super) fn responses(forms: Vec<Self>) -> InputResponses {
        let response = |form: &Self| match form.accepted {
            Some(true) => json!({"action": "accept", "content": form.values}),
            Some(false) => json!({"action": "decline"}),
            None => json!({"action": "cancel"}),
        };
        let responses = forms.iter().map(|form| (form.key.clone(), response(form)));
        responses.collect()
    }
}

fn choices(field: &Value) -> Vec<&str> {
    let field = field.get("items").unwrap_or(field);
    let titled = items(&field["oneOf"]).chain(items(&field["anyOf"]));
    let values = items(&field["enum"]).chain(titled.map(|choice| &choice["const"]));
    values.filter_map(Value::as_str).collect()
}

fn normalized(answer: &str) -> String {
    answer.trim().trim_end_matches(['.', '!']).to_lowercase()
}

fn yes_or_no(text: &str) -> Option<bool> {
    match normalized(text).as_str() {
        "yes" | "y" | "true" | "ok" => Some(true),
        "no" | "n" | "false" => Some(false),
        _ => None,
    }
}

fn parse_value(field: &Value, text: &str) -> Option<Value> {
    let choices = choices(field);
    let choose = |text: &str| {
        let text = text.trim().to_lowercase();
        let choice = choices.iter().find(|choice| choice.to_lowercase() == text);
        choice.map(|&choice| Value::from(choice))
    };
    if allows_type(field, "array") {
        text.split(',').map(choose).collect()
    } else if !choices.is_empty() {
        choose(text)
    } else if allows_type(field, "boolean") {
        yes_or_no(text).map(Value::from)
    } else if allows_type(field, "integer") {
        text.parse::<i64>().ok().map(Value::from)
    } else if allows_type(field, "number") {
        text.parse().ok().map(Value::Number)
    } else {
        Some(text.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn form(fields: Value) -> ElicitationForm {
        let params = json!({"message": "Book?", "requestedSchema": {"properties": fields}});
        ElicitationForm::new(
            "k".into(),
            &json!({"method": "elicitation/create", "params": params}),
        )
        .unwrap()
    }

    fn trip() -> ElicitationForm {
        form(
            json!({"seats": {"type": "integer"}, "pay": {"title": "Currency", "enum": ["EUR", "USD"]}}),
        )
    }

    #[test]
    fn fields_are_asked_for_in_turn_until_each_answer_is_valid() {
        let mut form = trip();
        for (question, answer) in [
            ("Book?\nseats? (a whole number)", "a few"),
            ("Book?\nseats? (a whole number)", " 2"),
            ("Book?\nCurrency? (EUR, USD)", "eur"),
        ] {
            assert_eq!(
                (form.question().as_str(), form.is_done()),
                (question, false)
            );
            form.answer(&answer.into());
        }
        assert_eq!(
            ElicitationForm::responses(vec![form])["k"],
            json!({"action": "accept", "content": {"seats": 2, "pay": "EUR"}})
        );
    }

    #[test]
    fn an_object_fills_in_a_form_at_once() {
        let mut form = trip();
        form.answer(&json!({"seats": 2, "pay": "USD", "other": 1}).into());
        assert!(form.is_done());
        assert_eq!(json!(form.values), json!({"seats": 2, "pay": "USD"}));
    }

    #[test]
    fn cancel_cancels_any_form_unless_it_is_one_of_the_choices() {
        let cancels = |form: ElicitationForm, text: &str| form.is_cancelled_by(&text.into());
        assert!(cancels(trip(), "cancel") && cancels(form(json!({})), "Cancel."));
        assert!(!cancels(trip(), "cancel my trip"));
        let order = form(json!({"order": {"enum": ["Keep", "Cancel"]}}));
        assert!(!cancels(order, "cancel"));
    }

    #[test]
    fn only_a_plain_yes_confirms() {
        for (answer, accepted) in [("Yes!", Some(true)), ("no", Some(false)), ("why?", None)] {
            let mut form = form(json!({}));
            form.answer(&answer.into());
            assert_eq!(form.accepted, accepted);
        }
    }

    #[test]
    fn a_request_for_anything_but_a_users_input_is_an_error() {
        let error = ElicitationForm::new("k".into(), &json!({"method": "roots/list"})).unwrap_err();
        assert!(error.message.contains("roots/list"));
    }
}

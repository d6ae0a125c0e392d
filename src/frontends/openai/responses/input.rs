//! Converts the input items of a response request to chat completion messages.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::object::REASONING_PREFIX;
use crate::budget::Lease;
use crate::frontends::openai::OpenAiError;
use crate::frontends::openai::message::Message;
use crate::json::{self, Invalid};
use crate::service::{OwnMessages, ServiceError};

/// The fields of every kind of item.
#[derive(Deserialize)]
struct Item {
    r#type: Option<String>,
    id: Option<String>,
    role: Option<String>,
    #[serde(alias = "output")]
    content: Option<Value>,
    call_id: Option<String>,
    name: Option<Value>,
    arguments: Option<Value>,
    extra_content: Option<Value>,
    encrypted_content: Option<String>,
}

#[derive(Default, Serialize)]
struct Converted {
    #[serde(skip)]
    field: String,
    role: String,
    content: Value,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<String>,
}

/// Returns the messages for a request's `instructions` and `input`.
pub(super) fn convert(
    instructions: Option<&str>,
    input: &RawValue,
    recent: &OwnMessages,
    lease: &Lease,
    warnings: &mut Vec<String>,
) -> Result<Vec<Message<'static>>, OpenAiError> {
    const KNOWN: &str = "a message, a function_call or a function_call_output";
    let mut converter = Converter::default();
    if let Some(instructions) = instructions {
        converter.add_message("instructions".into(), "system", instructions.into());
    }
    if let Ok(text) = serde_json::from_str::<String>(input.get()) {
        if text.trim().is_empty() {
            return Err(Invalid::field("input", "must not be blank").into());
        }
        converter.add_message("input".into(), "user", text.into());
    } else {
        let items: Vec<&RawValue> = serde_json::from_str(input.get())
            .map_err(|_| Invalid::field("input", "must be text or a list of items"))?;
        for (index, item) in items.into_iter().enumerate() {
            let field = format!("input[{index}]");
            let item = resolve(&field, item.get(), recent, lease)?;
            converter.add_item(field, item)?;
        }
    }
    if let Some(field) = converter.unknown_item {
        let rule = format!("must be {KNOWN}, since it follows the last user message");
        return Err(Invalid::field(&field, rule).into());
    }
    if converter.has_unknown_items {
        let warning = format!("every earlier item that is not {KNOWN} was left out");
        warnings.push(warning);
    }
    let messages = converter.messages.into_iter().map(|message| {
        let json = json::raw(&message);
        Ok(Message::parse(message.field, Cow::Owned(json))?)
    });
    messages.collect()
}

/// Parses an item, or the earlier one that it refers to.
fn resolve(
    field: &str,
    json: &str,
    recent: &OwnMessages,
    lease: &Lease,
) -> Result<Item, OpenAiError> {
    let item: Item = serde_json::from_str(json)
        .map_err(|error| Invalid::field(field, format!("is not an input item: {error}")))?;
    let id = match (item.r#type.as_deref(), &item.role, &item.id) {
        (Some("item_reference"), _, Some(id)) | (None, None, Some(id)) => id.clone(),
        _ => return Ok(item),
    };
    let rule = "refers to an item that this replica does not have: send the item itself, which clients do with store: false";
    let text = recent.get(id).ok_or_else(|| Invalid::field(field, rule))?;
    // A short request can refer to a long text many times. It is held as text and as JSON.
    let charged = lease.add(2 * text.as_str().len());
    charged.map_err(ServiceError::from)?;
    resolve(field, text.as_str(), recent, lease)
}

#[derive(Default)]
struct Converter {
    messages: Vec<Converted>,
    /// The latest item of a kind that chat completions lack, unless a user message has followed.
    unknown_item: Option<String>,
    has_unknown_items: bool,
}

impl Converter {
    fn add_message(&mut self, field: String, role: &str, content: Value) -> &mut Converted {
        if role == "user" {
            self.unknown_item = None;
        }
        self.messages.push_mut(Converted {
            field,
            role: role.to_owned(),
            content,
            ..Converted::default()
        })
    }

    fn add_item(&mut self, field: String, item: Item) -> Result<(), Invalid> {
        match (item.r#type.as_deref(), &item.role) {
            (None | Some("message"), Some(role)) => {
                let content = convert_content(item.content, &format!("{field}.content"))?;
                self.add_message(field, role, content);
            }
            (None | Some("message"), None) => {
                return Err(Invalid::field(&format!("{field}.role"), "is required"));
            }
            (Some("function_call"), _) => {
                let function = json!({"name": item.name, "arguments": item.arguments});
                let mut call =
                    json!({"id": item.call_id, "type": "function", "function": function});
                if let Some(extra_content) = item.extra_content {
                    call["extra_content"] = extra_content;
                }
                self.assistant_message(field).tool_calls.push(call);
            }
            (Some("function_call_output"), _) => {
                let content = convert_content(item.content, &format!("{field}.output"))?;
                self.add_message(field, "tool", content).tool_call_id = item.call_id;
            }
            // A reasoning item from elsewhere is of use only to the model that wrote it.
            (Some("reasoning"), _) => {
                let content = item.encrypted_content.unwrap_or_default();
                if let Some(text) = content.strip_prefix(REASONING_PREFIX) {
                    self.assistant_message(field).reasoning_content = Some(text.to_owned());
                }
            }
            _ => {
                self.unknown_item = Some(field);
                self.has_unknown_items = true;
            }
        }
        Ok(())
    }

    /// Calls that follow each other, and the text and reasoning before them, are one message.
    fn assistant_message(&mut self, field: String) -> &mut Converted {
        if self.messages.last().is_none_or(|it| it.role != "assistant") {
            self.add_message(field, "assistant", Value::Null);
        }
        let last = self.messages.len() - 1;
        &mut self.messages[last]
    }
}

/// Parts that are all text become one text, which is the only form that some servers take.
fn convert_content(content: Option<Value>, field: &str) -> Result<Value, Invalid> {
    let Some(Value::Array(parts)) = content else {
        return Ok(content.unwrap_or_default());
    };
    let converted = parts.into_iter().enumerate().map(|(index, part)| {
        convert_part(part).map_err(|rule| Invalid::field(&format!("{field}[{index}]"), rule))
    });
    let parts: Vec<Value> = converted.collect::<Result<_, _>>()?;
    let texts: Option<Vec<&str>> = parts.iter().map(|part| part["text"].as_str()).collect();
    let text = texts.map(|texts| texts.join("\n"));
    Ok(text.map_or(Value::Array(parts), Value::String))
}

fn convert_part(part: Value) -> Result<Value, &'static str> {
    let Value::Object(mut part) = part else {
        return Err("must be an object");
    };
    part.retain(|_, value| !value.is_null());
    let kind = part.shift_remove("type").unwrap_or_default();
    let mut take = |names: &[(&str, &str)]| -> Map<String, Value> {
        let renamed = |&(from, to): &(&str, &str)| Some((to.to_owned(), part.shift_remove(from)?));
        names.iter().filter_map(renamed).collect()
    };
    let (kind, value) = match kind.as_str().unwrap_or_default() {
        "input_text" | "output_text" | "text" | "refusal" => {
            let text = take(&[("text", "text"), ("refusal", "text")]).shift_remove("text");
            let text = text.filter(Value::is_string);
            ("text", text.ok_or("must have a text")?)
        }
        "input_image" => {
            let image = take(&[("image_url", "url"), ("detail", "detail")]);
            if !image.contains_key("url") {
                return Err("must have an image_url: the router stores no files");
            }
            ("image_url", image.into())
        }
        "input_file" => {
            let file = take(&[("file_data", "file_data"), ("filename", "filename")]);
            if !file.contains_key("file_data") {
                return Err("must have file_data: the router neither stores nor fetches files");
            }
            ("file", file.into())
        }
        _ => return Err("must have the type input_text, output_text, input_image or input_file"),
    };
    Ok(Map::from_iter([("type".into(), kind.into()), (kind.into(), value)]).into())
}

//! Templates in an agent's body, headers and URL. Each is parsed once and rendered in one pass,
//! so user input is never interpreted as a template.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::value::RawValue;
use url::Url;

use super::Content;
use crate::json;

/// The fields of a call that a template may use as variables.
const VARIABLE_NAMES: [&str; 8] = [
    "input",
    "parts",
    "history",
    "conversation_id",
    "context",
    "previous",
    "fallback",
    "state",
];
/// The limit for a rendered URL or header value. Servers accept less than this, and many drop the
/// connection when they get more. That would count as an outage of the agent, which would let one
/// caller open the agent's breaker.
const MAX_LINE_BYTES: usize = 32 * 1024;

/// The characters to percent-encode: all except those with no special meaning anywhere in a URL.
pub(crate) const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// Looks up a field of the call by its name, and returns `None` if the field is empty.
pub(crate) type Variables<'a> = &'a (dyn Fn(&str) -> Option<Content> + Sync);

/// A piece of a text that may hold `{{variables}}`.
#[derive(Debug, PartialEq)]
pub(crate) enum Token<S> {
    Literal(S),
    Variable(S),
}

/// Splits a text at its variables. Braces around anything but a dotted name are plain text.
pub(crate) fn tokens(text: &str) -> Vec<Token<&str>> {
    let in_name = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-' | '.' | ' ');
    let mut tokens = Vec::new();
    let mut consumed = 0;
    let mut offset = 0;
    while let Some(found) = text[offset..].find("{{") {
        let open = offset + found;
        let inside = &text[open + 2..];
        let end = inside.find(|c| !in_name(c)).unwrap_or(inside.len());
        offset = open + 1;
        if inside[end..].starts_with("}}") && !inside[..end].trim().is_empty() {
            tokens.extend((consumed < open).then(|| Token::Literal(&text[consumed..open])));
            tokens.push(Token::Variable(inside[..end].trim()));
            offset = open + 2 + end + 2;
            consumed = offset;
        }
    }
    tokens.extend((consumed < text.len()).then(|| Token::Literal(&text[consumed..])));
    tokens
}

fn check_variable(path: &str) -> Result<String, String> {
    let name = path.split('.').next().unwrap_or_default();
    if VARIABLE_NAMES.contains(&name) {
        return Ok(path.to_owned());
    }
    let known = VARIABLE_NAMES.join(", ");
    Err(format!(
        "must not use the variable {{{{{path}}}}}; the known ones are {known}"
    ))
}

/// Returns the value of a field of the call, or of a dotted path into one. A missing value is an
/// error only for `input` and `context`, because the other fields are empty on the first turn of a
/// conversation.
fn value_of(variable: &str, variables: Variables) -> Result<Option<Content>, String> {
    let (name, path) = variable.split_once('.').unwrap_or((variable, ""));
    let value = variables(name).and_then(|whole| match path {
        "" => Some(whole),
        _ => json::lookup(whole.as_json()?, path.split('.')).map(Content::from_json),
    });
    if value.is_none() && matches!(name, "input" | "context") {
        return Err(format!("the request has no {variable}"));
    }
    Ok(value)
}

/// A text with variables.
#[derive(Debug)]
pub(crate) struct TextTemplate(Vec<Token<String>>);

impl TextTemplate {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let pieces = tokens(text).into_iter().map(|token| match token {
            Token::Literal(text) => Ok(Token::Literal(text.to_owned())),
            Token::Variable(path) => check_variable(path).map(Token::Variable),
        });
        pieces.collect::<Result<_, _>>().map(Self)
    }

    pub(crate) fn is_plain(&self) -> bool {
        self.0.iter().all(|it| matches!(it, Token::Literal(_)))
    }

    pub(crate) fn render(&self, variables: Variables) -> Result<String, String> {
        self.fill(|variable, out| {
            out.extend(value_of(variable, variables)?.as_ref().map(Content::as_str));
            Ok(())
        })
    }

    fn fill(
        &self,
        write_variable: impl Fn(&str, &mut String) -> Result<(), String>,
    ) -> Result<String, String> {
        let mut out = String::new();
        for piece in &self.0 {
            match piece {
                Token::Literal(text) => out.push_str(text),
                Token::Variable(variable) => write_variable(variable, &mut out)?,
            }
        }
        Ok(out)
    }
}

/// A JSON value whose strings may hold variables.
#[derive(Debug)]
pub(crate) struct JsonTemplate {
    /// Each string that has variables, paired with the JSON text that precedes it.
    slots: Vec<(String, TextTemplate)>,
    rest: String,
}

impl JsonTemplate {
    pub(crate) fn parse(json: &RawValue) -> Result<Self, String> {
        let json = json.get();
        let mut slots = Vec::new();
        let mut consumed = 0;
        for span in json::string_values(json) {
            let text: String = serde_json::from_str(&json[span.clone()])
                .map_err(|_| "must hold only valid Unicode text")?;
            let template = TextTemplate::parse(&text)?;
            if !template.is_plain() {
                slots.push((json[consumed..span.start].to_owned(), template));
                consumed = span.end;
            }
        }
        Ok(Self {
            slots,
            rest: json[consumed..].to_owned(),
        })
    }

    /// Renders the JSON text. A string that consists of a single variable is replaced by that
    /// variable's value, which keeps its type.
    pub(crate) fn render(&self, variables: Variables) -> Result<Vec<u8>, String> {
        let mut out = Vec::new();
        for (before, template) in &self.slots {
            out.extend_from_slice(before.as_bytes());
            match template.0.as_slice() {
                [Token::Variable(variable)] => match value_of(variable, variables)? {
                    None if variable == "history" => out.extend_from_slice(b"[]"),
                    value => json::write(&mut out, &value),
                },
                _ => json::write(&mut out, &template.render(variables)?),
            }
        }
        out.extend_from_slice(self.rest.as_bytes());
        Ok(out)
    }
}

/// Returns whether the path has a `.` or `..` segment, which would allow path traversal. URL
/// parsers resolve such a segment even if it is percent-encoded.
fn has_dot_segment(url: &str) -> bool {
    let path = url.split(['?', '#']).next().unwrap_or_default();
    path.split('/').any(|segment| matches!(segment, "." | ".."))
}

/// Checks the length of a rendered URL or header value.
pub(crate) fn check_rendered_length(what: &str, text: &str) -> Result<(), String> {
    match text.len() {
        ..=MAX_LINE_BYTES => Ok(()),
        bytes => Err(format!(
            "{what} would have {bytes} bytes, and may have {MAX_LINE_BYTES}; long values belong in the body"
        )),
    }
}

/// An http or https URL whose path and query may hold variables.
#[derive(Debug)]
pub(crate) struct UrlTemplate {
    template: TextTemplate,
    /// The URL with one value for every variable, and with another.
    pub(super) samples: [Url; 2],
}

impl UrlTemplate {
    /// Errors never quote the URL, which may hold a secret.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let template = TextTemplate::parse(text)?;
        let filled_with = |value: &str| {
            let url = template.fill(|_, out| {
                out.push_str(value);
                Ok(())
            })?;
            if !template.is_plain() && has_dot_segment(&url) {
                return Err("must not have \".\" or \"..\" in a path beside variables".into());
            }
            crate::outbound::parse_url(&url)
        };
        let samples = [filled_with("1")?, filled_with("2")?];
        if samples[0].origin() != samples[1].origin() {
            return Err("must have variables only in its path and query, never in its host".into());
        }
        Ok(Self { template, samples })
    }

    /// Returns the URL with a placeholder for each variable. Every rendered URL shares its origin.
    pub(crate) fn sample(&self) -> &Url {
        &self.samples[0]
    }

    pub(crate) fn render(&self, variables: Variables) -> Result<Url, String> {
        if self.template.is_plain() {
            return Ok(self.sample().clone());
        }
        let text = self.template.fill(|variable, out| {
            let value = value_of(variable, variables)?;
            let value = value.as_ref().map_or("", Content::as_str);
            out.extend(utf8_percent_encode(value, RESERVED));
            Ok(())
        })?;
        if has_dot_segment(&text) {
            return Err("a value in the URL's path must not be \".\" or \"..\"".into());
        }
        check_rendered_length("the URL", &text)?;
        let url = Url::parse(&text).ok();
        let url = url.filter(|url| url.origin() == self.sample().origin());
        url.ok_or_else(|| "the filled-in URL is not valid".into())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn with_input(input: impl Into<Content>) -> impl Fn(&str) -> Option<Content> + Sync {
        let input = input.into();
        move |name| (name == "input").then(|| input.clone())
    }

    fn body(template: &Value, variables: Variables) -> Result<Value, String> {
        let rendered = JsonTemplate::parse(&json::raw(template))?.render(variables)?;
        Ok(serde_json::from_slice(&rendered).unwrap())
    }

    #[test]
    fn a_lone_variable_keeps_its_type_and_one_inside_text_becomes_text() {
        let template = json!({
            "n": "{{ input.a.0 }}", "s": "n={{input.a}}{{fallback}}", "{{input}}": "{{history}}",
            "id": "{{conversation_id}}", "braces": "{{\"a\": 1}}",
        });
        assert_eq!(
            body(&template, &with_input(json!({"a": [7]}))).unwrap(),
            json!({"n": 7, "s": "n=[7]", "{{input}}": [], "id": null, "braces": "{{\"a\": 1}}"})
        );
    }

    #[test]
    fn the_error_names_a_missing_input_or_context_field() {
        let error = body(&json!("{{context.user}}"), &with_input("hi")).unwrap_err();
        assert_eq!(error, "the request has no context.user");
        assert!(body(&json!("{{input.a}}"), &with_input("hi")).is_err());
    }

    #[test]
    fn a_variable_is_rejected_in_the_origin() {
        for url in [
            "http://{{input}}/",
            "http://a.{{input}}/",
            "http://a:80{{input}}",
            "{{input}}",
        ] {
            assert!(UrlTemplate::parse(url).is_err(), "{url}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn user_input_is_escaped_in_a_body(text in r#"(\{\{context\}\}|["\\\n{}é,:]){0,8}"#) {
            let rendered = body(&json!(["{{input}}", "<{{input}}>"]), &with_input(text.as_str()));
            prop_assert_eq!(rendered, Ok(json!([text, format!("<{text}>")])));
        }

        #[test]
        fn user_input_cannot_change_the_structure_of_a_url(text in r"[./\\?#&=@%2e é]{1,5}") {
            let template = UrlTemplate::parse("http://a/x/{{input}}/y?q={{input}}").unwrap();
            match template.render(&with_input(text.as_str())) {
                Ok(url) => {
                    prop_assert_eq!(url.path_segments().unwrap().count(), 3);
                    let query: Vec<_> = url.query_pairs().into_owned().collect();
                    prop_assert_eq!(query, [("q".to_owned(), text.clone())]);
                }
                Err(_) => prop_assert!(text == "." || text == ".."),
            }
        }

        #[test]
        fn tokens_cover_the_whole_text(text in r"[{}aé]{0,16}") {
            let joined: String = tokens(&text).iter().map(|token| match token {
                Token::Literal(text) => text.to_string(),
                Token::Variable(name) => format!("{{{{{name}}}}}"),
            }).collect();
            prop_assert_eq!(joined, text);
        }
    }
}

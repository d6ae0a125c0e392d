//! A request body without its state. It is encoded once, and reused for many requests.

use super::batch::QuestionBatch;
use super::form::Form;
use super::format::ExtraFields;
use crate::json;

pub(super) struct BodyTemplate {
    before: String,
    after: String,
}

impl BodyTemplate {
    pub(super) fn new(form: &Form, batch: &QuestionBatch) -> Self {
        let settings = &form.settings;
        // It is random, so that no description or question can contain it.
        let mut placeholder = format!("{:032x}", fastrand::u128(..));
        let mut fields = ExtraFields::from([("model".into(), json::raw(&settings.model))]);
        let encoded = form.wire.encode(batch, &placeholder);
        for (name, value) in encoded.as_object().into_iter().flatten() {
            if !settings.omit.contains(name) && !settings.extra_body.contains_key(name) {
                fields.insert(name.clone(), json::raw(value));
            }
        }
        fields.extend(settings.extra_body.clone());
        if settings.format.takes_json_state() {
            placeholder = format!("\"{placeholder}\"");
        }
        let body = json::raw(&fields);
        let (before, after) = body.get().split_once(&placeholder).unwrap_or_default();
        Self {
            before: before.to_owned(),
            after: after.to_owned(),
        }
    }

    /// Returns the size of a body without its state.
    pub(super) fn base_len(&self) -> usize {
        self.before.len() + self.after.len()
    }

    pub(super) fn render(&self, encoded_state: &str) -> String {
        [&self.before, encoded_state, &self.after].concat()
    }
}

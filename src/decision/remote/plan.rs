//! Divides questions among calls, so that each call is within the model's limits on options,
//! questions and bytes.

use std::sync::Arc;

use super::ModelCall;
use super::batch::QuestionBatch;
use super::template::BodyTemplate;
use super::trim::MIN_CHARS;
use crate::decision::Ask;

/// The questions of one call, with the request body that asks them already encoded.
pub(super) struct PreparedRequest {
    pub batch: QuestionBatch,
    pub template: BodyTemplate,
    /// Whether texts were truncated to make the body fit.
    pub truncated: bool,
}

/// The first calls of a decision.
pub(super) enum CallPlan {
    Single(Box<PreparedRequest>),
    /// Yes/no questions in their original order, or the first round of a choice.
    Split(Vec<PreparedRequest>),
}

impl ModelCall<'_> {
    pub(super) fn plan(&self) -> Arc<CallPlan> {
        let key = self.form.memo_key.wrapping_add(self.state.room as u64);
        self.query.questions.memo.get_or(key, || {
            let all = Vec::from_iter(0..self.query.questions.candidates.len());
            let single = self.single(&all).map(CallPlan::Single);
            single.unwrap_or_else(|| CallPlan::Split(self.split(&all, self.max_items())))
        })
    }

    /// Returns how many agents a call can decide among. "None of these" also counts as an option.
    pub(super) fn max_finalists(&self) -> usize {
        self.max_items() - usize::from(self.query.questions.ask.allows_none())
    }

    /// Prepares the call that decides among these agents, if one call can.
    pub(super) fn single(&self, indices: &[usize]) -> Option<Box<PreparedRequest>> {
        if indices.len() > self.max_finalists() {
            return None;
        }
        let with_none = self.query.questions.ask.allows_none();
        self.prepare(indices, with_none).ok().map(Box::new)
    }

    /// Prepares one call for each group of at most `max` of these agents. A group does not offer
    /// "none of these", because the final round decides whether its best agent is good enough.
    pub(super) fn split(&self, indices: &[usize], max: usize) -> Vec<PreparedRequest> {
        let mut requests = Vec::new();
        for group in even_groups(indices, max) {
            match self.prepare(group, false) {
                Ok(request) => requests.push(request),
                Err(bytes) => {
                    let fitting = group.len() * self.state.room / bytes;
                    requests.extend(self.split(group, fitting.max(self.min_items())));
                }
            }
        }
        requests
    }

    /// Fails with the size of a body that is too large. A group that cannot be split any further
    /// always fits, because its texts are truncated.
    fn prepare(&self, indices: &[usize], with_none: bool) -> Result<PreparedRequest, usize> {
        let (room, max_examples) = (self.state.room, self.form.settings.max_examples);
        let mut batch = QuestionBatch::new(&self.query.questions, indices, with_none, max_examples);
        let mut template = BodyTemplate::new(self.form, &batch);
        let bytes = template.base_len();
        if bytes > room && indices.len() > self.min_items() {
            return Err(bytes);
        }
        let mut max_chars = room;
        while template.base_len() > room && max_chars > MIN_CHARS {
            max_chars = (max_chars / 5 * 4).max(MIN_CHARS);
            batch.truncate(max_chars);
            template = BodyTemplate::new(self.form, &batch);
        }
        Ok(PreparedRequest {
            truncated: template.base_len() < bytes,
            batch,
            template,
        })
    }

    pub(super) fn max_items(&self) -> usize {
        match self.query.questions.ask {
            Ask::Choice { .. } => self.form.settings.max_options,
            Ask::Relevance(_) => self.form.settings.max_questions,
        }
    }

    /// A round of a choice must compare two agents to eliminate one.
    fn min_items(&self) -> usize {
        let ask = &self.query.questions.ask;
        if ask.is_choice() { 2 } else { 1 }
    }
}

/// Splits `indices` into as few groups of at most `max` as possible. The sizes of the groups differ
/// by at most one.
fn even_groups(indices: &[usize], max: usize) -> impl Iterator<Item = &[usize]> {
    let groups = indices.len().div_ceil(max);
    let boundary = move |group: usize| group * indices.len() / groups;
    (0..groups).map(move |group| &indices[boundary(group)..boundary(group + 1)])
}

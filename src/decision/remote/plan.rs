//! Divides questions among calls, so that each call is within the model's limits on options,
//! questions and bytes.

use super::batch::QuestionBatch;
use super::form::Form;
use super::template::BodyTemplate;
use super::trim::MIN_CHARS;
use crate::decision::Questions;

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

pub(super) struct CallPlanner<'a> {
    pub form: &'a Form,
    pub questions: &'a Questions,
    /// The bytes that a body may take without its state.
    pub room: usize,
}

impl CallPlanner<'_> {
    pub(super) fn plan(&self) -> CallPlan {
        let all: Vec<usize> = (0..self.questions.candidates.len()).collect();
        let single = self.single(&all).map(CallPlan::Single);
        single.unwrap_or_else(|| CallPlan::Split(self.split(&all)))
    }

    /// Returns how many agents a call can decide among. "None of these" also counts as an option.
    pub(super) fn max_finalists(&self) -> usize {
        self.max_items() - usize::from(self.questions.ask.allows_none())
    }

    /// Prepares the call that decides among these agents, if one call can.
    pub(super) fn single(&self, indices: &[usize]) -> Option<Box<PreparedRequest>> {
        if indices.len() > self.max_finalists() {
            return None;
        }
        let with_none = self.questions.ask.allows_none();
        self.prepare(indices, with_none).ok().map(Box::new)
    }

    /// Prepares one call for each group of these agents. A group does not offer "none of these",
    /// because the final round decides whether its best agent is good enough.
    pub(super) fn split(&self, indices: &[usize]) -> Vec<PreparedRequest> {
        let mut requests = Vec::new();
        self.split_into(indices, self.max_items(), &mut requests);
        requests
    }

    fn split_into(&self, indices: &[usize], max: usize, requests: &mut Vec<PreparedRequest>) {
        for group in even_groups(indices, max) {
            match self.prepare(group, false) {
                Ok(request) => requests.push(request),
                Err(bytes) => {
                    let fitting = group.len() * self.room / bytes;
                    self.split_into(group, fitting.max(self.min_items()), requests);
                }
            }
        }
    }

    /// Fails with the size of a body that is too large. A group that cannot be split any further
    /// always fits, because its texts are truncated.
    fn prepare(&self, indices: &[usize], with_none: bool) -> Result<PreparedRequest, usize> {
        let max_examples = self.form.settings.max_examples;
        let mut batch = QuestionBatch::new(self.questions, indices, with_none, max_examples);
        let mut template = BodyTemplate::new(self.form, &batch);
        let bytes = template.base_len();
        if bytes > self.room && indices.len() > self.min_items() {
            return Err(bytes);
        }
        let mut max_chars = self.room;
        while template.base_len() > self.room && max_chars > MIN_CHARS {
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

    fn max_items(&self) -> usize {
        if self.questions.ask.is_choice() {
            self.form.settings.max_options
        } else {
            self.form.settings.max_questions
        }
    }

    /// A round of a choice must compare two agents to eliminate one.
    fn min_items(&self) -> usize {
        if self.questions.ask.is_choice() { 2 } else { 1 }
    }
}

/// Splits `indices` into as few groups of at most `max` as possible. The sizes of the groups differ
/// by at most one.
fn even_groups(indices: &[usize], max: usize) -> impl Iterator<Item = &[usize]> {
    let groups = indices.len().div_ceil(max);
    let boundary = move |group: usize| group * indices.len() / groups;
    (0..groups).map(move |group| &indices[boundary(group)..boundary(group + 1)])
}

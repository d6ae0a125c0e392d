//! Divides questions among calls, so that each call is within the model's limits on options,
//! questions and bytes.

use super::RemoteSettings;
use super::batch::QuestionBatch;
use super::format::BodyTemplate;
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
    /// Yes/no questions that are split over several calls, in their original order.
    Batches(Vec<PreparedRequest>),
    /// The first round of a choice that is too large for one call.
    Groups(Vec<PreparedRequest>),
}

pub(super) struct CallPlanner<'a> {
    pub settings: &'a RemoteSettings,
    pub questions: &'a Questions,
    /// The bytes that a body may take without its state.
    pub room: usize,
}

/// The result of preparing one call.
enum Fit {
    Fits(Box<PreparedRequest>),
    TooLarge { bytes: usize },
}

impl CallPlanner<'_> {
    pub(super) fn plan(&self) -> CallPlan {
        let all: Vec<usize> = (0..self.questions.candidates.len()).collect();
        if let Some(request) = self.single(&all) {
            return CallPlan::Single(request);
        }
        let requests = self.split(&all);
        if self.questions.ask.is_choice() {
            CallPlan::Groups(requests)
        } else {
            CallPlan::Batches(requests)
        }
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
        match self.prepare(indices, self.questions.ask.allows_none()) {
            Fit::Fits(request) => Some(request),
            Fit::TooLarge { .. } => None,
        }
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
                Fit::Fits(request) => requests.push(*request),
                Fit::TooLarge { bytes } => {
                    let fitting = group.len() * self.room / bytes;
                    self.split_into(group, fitting.max(self.min_items()), requests);
                }
            }
        }
    }

    /// A group that cannot be split any further always fits, because its texts are truncated.
    fn prepare(&self, indices: &[usize], with_none: bool) -> Fit {
        let settings = self.settings;
        let encode =
            |batch: &QuestionBatch| BodyTemplate::new(&*settings.wire, batch, &settings.body());
        let mut batch =
            QuestionBatch::new(self.questions, indices, with_none, settings.max_examples);
        let mut template = encode(&batch);
        let bytes = template.base_len();
        if bytes > self.room && indices.len() > self.min_items() {
            return Fit::TooLarge { bytes };
        }
        let mut max_chars = self.room;
        while template.base_len() > self.room && max_chars > MIN_CHARS {
            max_chars = (max_chars / 5 * 4).max(MIN_CHARS);
            batch.truncate(max_chars);
            template = encode(&batch);
        }
        Fit::Fits(Box::new(PreparedRequest {
            truncated: template.base_len() < bytes,
            batch,
            template,
        }))
    }

    fn max_items(&self) -> usize {
        if self.questions.ask.is_choice() {
            self.settings.max_options
        } else {
            self.settings.max_questions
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

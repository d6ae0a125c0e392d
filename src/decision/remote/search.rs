//! Finds the first form of a request that a server accepts, and remembers it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use tokio::sync::{Mutex, MutexGuard};

use super::form::Form;
use crate::decision::{Answer, Fault, ModelError, Relevance, Verdict};

pub(super) struct FormSearch {
    forms: Vec<Form>,
    /// The position of the form in use, counted from 1, or 0 while there is none.
    found: AtomicUsize,
    /// Whether a form has failed in a search since one was last found.
    has_failed: AtomicBool,
    /// Held by the request that is searching.
    searching: Mutex<()>,
}

impl FormSearch {
    /// `forms` is not empty. A lone form needs no search.
    pub(super) fn new(forms: Vec<Form>) -> Self {
        Self {
            found: AtomicUsize::new(usize::from(forms.len() == 1)),
            forms,
            has_failed: AtomicBool::new(false),
            searching: Mutex::default(),
        }
    }

    pub(super) fn first(&self) -> &Form {
        &self.forms[0]
    }

    pub(super) fn found(&self) -> Option<&Form> {
        self.found_index().map(|index| &self.forms[index])
    }

    fn found_index(&self) -> Option<usize> {
        self.found.load(Relaxed).checked_sub(1)
    }

    /// Asks in the form that is in use. If there is none, or the server refuses it, the later forms
    /// are tried, and the first that gives an answer is used from then on.
    pub(super) async fn ask<'a, F: Future<Output = Result<Answer, ModelError>>>(
        &'a self,
        ask: impl Fn(&'a Form) -> F,
    ) -> Result<Answer, ModelError> {
        let mut searching = None;
        if self.found_index().is_none() {
            searching = Box::pin(self.begin_or_wait()).await;
        }
        let mut next = 0;
        if let Some(index) = self.found_index() {
            drop(searching);
            match ask(&self.forms[index]).await {
                Err(error) if refuses_form(error.fault) && index + 1 < self.forms.len() => {}
                outcome => return outcome,
            }
            searching = Box::pin(self.begin_or_wait()).await;
            next = self.found_index().unwrap_or(0).max(index + 1);
        }
        let outcome = Box::pin(self.search(next, ask)).await;
        drop(searching);
        outcome
    }

    /// Begins a search, or waits until the running one has ended. A request never waits for a second
    /// one, so requests do not queue up behind a server that is down.
    async fn begin_or_wait(&self) -> Option<MutexGuard<'_, ()>> {
        let began = self.searching.try_lock().ok();
        if began.is_none() {
            drop(self.searching.lock().await);
        }
        began
    }

    /// If every form fails, the error is that of the last, which has the fewest options to blame.
    async fn search<'a, F: Future<Output = Result<Answer, ModelError>>>(
        &'a self,
        start: usize,
        ask: impl Fn(&'a Form) -> F,
    ) -> Result<Answer, ModelError> {
        let last = self.forms.len() - 1;
        let is_repeat = self.has_failed.load(Relaxed);
        let mut may_be_input = false;
        let mut index = start;
        let answer = loop {
            let error = match ask(&self.forms[index]).await {
                Ok(answer) => break answer,
                Err(error) => error,
            };
            if !refuses_form(error.fault) && error.fault != Fault::BadAnswer {
                return Err(error);
            }
            self.has_failed.store(true, Relaxed);
            if index == last {
                return Err(error);
            }
            // A wrong model name would otherwise cost every request a call for each form.
            if is_repeat
                && index == start
                && let Err(error) = ask(&self.forms[last]).await
                && error.fault != Fault::BadAnswer
            {
                return Err(error);
            }
            may_be_input |= error.fault == Fault::BadAnswer;
            index += 1;
        };
        // A bad answer counts against its form only if the search before this one failed too.
        if shows_form_works(&answer) && (is_repeat || !may_be_input) {
            self.has_failed.store(false, Relaxed);
            if self.found.fetch_max(index + 1, Relaxed) <= index {
                let form = &self.forms[index];
                let (model, settings) = (&form.settings.model, &form.description);
                tracing::info!("the model {model} is asked with {settings}");
            }
        }
        Ok(answer)
    }
}

/// Whether the server may have refused the request for its form. OpenRouter answers 404 when none of
/// its providers supports an option.
pub(super) fn refuses_form(fault: Fault) -> bool {
    matches!(fault, Fault::Unsupported | Fault::Status(400 | 404 | 422))
}

pub(super) fn shows_form_works(answer: &Answer) -> bool {
    match &answer.verdict {
        Verdict::Choice(_) => answer.calls > 0,
        Verdict::Relevance(answers) => answers.iter().any(|it| *it != Relevance::Refused),
    }
}

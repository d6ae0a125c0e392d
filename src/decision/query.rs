//! The input of a decision model: the request, the candidate agents and the questions about them.

use std::any::Any;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex};

use tokio::time::Instant;

use super::Corrections;
use super::call_context::CallContext;
use crate::agent::{Content, TextKey, Turn};
use crate::budget::Lease;
use crate::mutex::lock;
use crate::outbound::Trace;

/// An agent as a model sees it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Candidate {
    /// The agent's name.
    pub name: String,
    /// A description of what the agent does. It is never blank.
    pub description: String,
    /// Examples of requests that the agent should get.
    pub examples: Vec<String>,
    /// A value that changes whenever the name, description or examples do. It can be compared only
    /// within one process.
    pub revision: u64,
    /// The examples that an LLM wrote, once there are any. Only the local model reads them.
    pub(crate) generated: Option<Vec<String>>,
    /// Data that models derived from this agent. It lives for as long as any request can refer to
    /// the agent.
    pub(crate) memo: Memo,
}

impl Candidate {
    /// Creates a candidate, for example to test a model.
    pub fn new(
        name: impl Into<String>,
        description: impl Into<String>,
        examples: Vec<String>,
    ) -> Self {
        let name = name.into();
        let description = description.into();
        let mut hasher = DefaultHasher::new();
        (&name, &description, &examples).hash(&mut hasher);
        Self {
            name,
            description,
            examples,
            revision: hasher.finish(),
            generated: None,
            memo: Memo::default(),
        }
    }

    /// The agent's own examples, followed by the generated ones.
    pub(crate) fn all_examples(&self) -> impl Iterator<Item = &String> {
        self.examples.iter().chain(self.generated.iter().flatten())
    }

    /// The key of each of [`Self::all_examples`].
    pub(crate) fn example_keys(&self) -> Arc<Vec<TextKey>> {
        let keys = || Vec::from_iter(self.all_examples().map(|it| TextKey::of_text(it)));
        self.memo.get_or(0, keys)
    }
}

/// The kind of question, with its wording.
#[derive(Clone, Debug, PartialEq, Hash)]
#[non_exhaustive]
pub enum Ask {
    /// One question whose options are the candidates.
    #[non_exhaustive]
    Choice {
        /// The question.
        question: String,
        /// Whether "none of these" is an option too.
        allow_none: bool,
    },
    /// One yes/no question for each candidate, in candidate order.
    Relevance(Vec<String>),
}

impl Ask {
    /// Creates a choice question.
    pub fn choice(question: impl Into<String>, allow_none: bool) -> Self {
        Self::Choice {
            question: question.into(),
            allow_none,
        }
    }

    pub(crate) fn is_choice(&self) -> bool {
        matches!(self, Self::Choice { .. })
    }

    pub(crate) fn allows_none(&self) -> bool {
        matches!(self, Self::Choice { allow_none, .. } if *allow_none)
    }
}

/// The part of a query that is the same for many requests.
#[derive(Debug)]
#[non_exhaustive]
pub struct Questions {
    /// The agents to decide among. The list is never empty, and answers refer to it by index.
    pub candidates: Vec<Arc<Candidate>>,
    /// The question to answer about the candidates.
    pub ask: Ask,
    pub(crate) corrections: Corrections,
    /// Data that models derived from these questions, such as their serialised form.
    pub(crate) memo: Memo,
}

impl Questions {
    /// Creates the questions about these candidates.
    pub fn new(candidates: Vec<Arc<Candidate>>, ask: Ask) -> Self {
        Self {
            candidates,
            ask,
            corrections: Corrections::default(),
            memo: Memo::default(),
        }
    }

    /// Returns the same questions, restricted to the candidates at these indices.
    pub(crate) fn subset(&self, indices: &[usize]) -> Self {
        fn pick<T: Clone>(all: &[T], indices: &[usize]) -> Vec<T> {
            indices.iter().map(|&index| all[index].clone()).collect()
        }
        let ask = match &self.ask {
            Ask::Relevance(questions) => Ask::Relevance(pick(questions, indices)),
            choice => choice.clone(),
        };
        Self {
            corrections: self.corrections.subset(indices),
            ..Self::new(pick(&self.candidates, indices), ask)
        }
    }
}

/// The parts of a request that a model is allowed to see.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Query {
    /// The input to decide on, which is either text or a JSON object.
    pub input: Content,
    /// The last few turns before the input, oldest first.
    pub history: Vec<Turn>,
    /// The agent that answered last, if known. It need not be a candidate.
    pub last_agent: Option<String>,
    /// The time at which the router stops waiting for an answer.
    pub deadline: Instant,
    /// The candidates, and the questions to answer about them.
    pub questions: Arc<Questions>,
    /// Whether `last_agent` waits for an answer.
    pub(crate) expects_answer: bool,
    /// The agent that has answered a side question since `last_agent` asked.
    pub(crate) side_agent: Option<String>,
    /// The indices of the candidates that must not be chosen, in ascending order. The chain applies
    /// this, so that a model can keep what it has prepared for the questions.
    pub(crate) excluded: Vec<usize>,
    /// What each encoder has derived from the router's labels, keyed by its index in the chain.
    pub(crate) labels: Option<Arc<Memo>>,
    pub(crate) lease: Lease,
    pub(crate) context: CallContext,
    pub(crate) trace: Trace,
}

impl Query {
    /// Creates a query without a history.
    pub fn new(input: impl Into<Content>, questions: Arc<Questions>, deadline: Instant) -> Self {
        Self {
            input: input.into(),
            history: Vec::new(),
            last_agent: None,
            deadline,
            questions,
            expects_answer: false,
            side_agent: None,
            excluded: Vec::new(),
            labels: None,
            lease: Lease::default(),
            context: CallContext::default(),
            trace: Trace::default(),
        }
    }
}

/// A cache of values that are derived from an immutable value. Each entry is keyed by its type and
/// by the owner that derived it.
#[derive(Debug, Default)]
pub(crate) struct Memo(Mutex<Vec<(u64, Arc<dyn Any + Send + Sync>)>>);

impl Memo {
    /// Returns the cached value, if there is one. `owner` distinguishes models of the same type,
    /// and can be a random number that each model generates.
    pub(crate) fn get<T: Any + Send + Sync>(&self, owner: u64) -> Option<Arc<T>> {
        let values = lock(&self.0);
        let mut owned = values.iter().filter(|(id, _)| *id == owner);
        owned.find_map(|(_, value)| Arc::clone(value).downcast().ok())
    }

    /// Returns the cached value, or derives and caches it. No lock is held while `derive` runs, so
    /// concurrent callers may each run it.
    pub(crate) fn get_or<T: Any + Send + Sync>(
        &self,
        owner: u64,
        derive: impl FnOnce() -> T,
    ) -> Arc<T> {
        self.get_current_or(owner, |_| true, derive)
    }

    /// Like [`Self::get_or`], but replaces a cached value that is out of date.
    pub(crate) fn get_current_or<T: Any + Send + Sync>(
        &self,
        owner: u64,
        is_current: impl FnOnce(&T) -> bool,
        derive: impl FnOnce() -> T,
    ) -> Arc<T> {
        let cached = self.get::<T>(owner).filter(|value| is_current(value));
        cached.unwrap_or_else(|| {
            let value = Arc::new(derive());
            let mut values = lock(&self.0);
            values.retain(|(id, other)| *id != owner || !other.is::<T>());
            values.push((owner, value.clone()));
            value
        })
    }
}

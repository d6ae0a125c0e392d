//! What a decision model is asked.

use std::any::Any;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex, PoisonError};

use tokio::time::Instant;

use crate::agent::{Content, Turn};
use crate::outbound::Lease;

/// An agent as a model sees it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Candidate {
    /// The agent's name.
    pub name: String,
    /// What it does; never blank.
    pub description: String,
    /// Requests that it should get.
    pub examples: Vec<String>,
    /// Changes whenever one of the above does. Comparable only within one process.
    pub revision: u64,
    /// What models derived from this agent; it lives as long as any request can be about it.
    pub(crate) memo: Memo,
}

impl Candidate {
    /// A candidate, as a test of a model needs one.
    pub fn new(
        name: impl Into<String>,
        description: impl Into<String>,
        examples: Vec<String>,
    ) -> Self {
        let (name, description) = (name.into(), description.into());
        let mut hasher = DefaultHasher::new();
        (&name, &description, &examples).hash(&mut hasher);
        Self {
            name,
            description,
            examples,
            revision: hasher.finish(),
            memo: Memo::default(),
        }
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
    /// One yes/no question for each candidate, in their order.
    Relevance(Vec<String>),
}

impl Ask {
    /// A choice question.
    pub fn choice(question: impl Into<String>, allow_none: bool) -> Self {
        Self::Choice {
            question: question.into(),
            allow_none,
        }
    }
}

/// The part of a query that is the same for many requests.
#[derive(Debug)]
#[non_exhaustive]
pub struct Questions {
    /// The agents to judge; never empty. Answers name them by their place here.
    pub candidates: Vec<Arc<Candidate>>,
    /// What to say about them.
    pub ask: Ask,
    /// What models derived from these questions, such as their form on the wire.
    pub(crate) memo: Memo,
}

impl Questions {
    /// Questions about these candidates.
    pub fn new(candidates: Vec<Arc<Candidate>>, ask: Ask) -> Self {
        Self {
            candidates,
            ask,
            memo: Memo::default(),
        }
    }

    /// The same questions about only the candidates at these places.
    pub(crate) fn subset(&self, places: &[usize]) -> Self {
        fn pick<T: Clone>(all: &[T], places: &[usize]) -> Vec<T> {
            places.iter().map(|&place| all[place].clone()).collect()
        }
        let ask = match &self.ask {
            Ask::Relevance(questions) => Ask::Relevance(pick(questions, places)),
            choice => choice.clone(),
        };
        Self::new(pick(&self.candidates, places), ask)
    }
}

/// One request, as a model may see it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Query {
    /// Text or an object.
    pub input: Content,
    /// The last few turns before the input, oldest first.
    pub history: Vec<Turn>,
    /// The agent that answered last, if known. It need not be a candidate.
    pub last_agent: Option<String>,
    /// When the router stops waiting.
    pub deadline: Instant,
    /// The candidates, and what to say about them.
    pub questions: Arc<Questions>,
    pub(crate) lease: Lease,
}

impl Query {
    /// A query without a history.
    pub fn new(input: impl Into<Content>, questions: Arc<Questions>, deadline: Instant) -> Self {
        Self {
            input: input.into(),
            history: Vec::new(),
            last_agent: None,
            deadline,
            questions,
            lease: Lease::default(),
        }
    }
}

/// Values derived from an immutable one, each found by its type and by who derived it.
#[derive(Debug, Default)]
pub(crate) struct Memo(Mutex<Vec<(u64, Arc<dyn Any + Send + Sync>)>>);

impl Memo {
    /// `owner` tells apart models of one type, such as by a random number that each draws.
    pub(crate) fn get<T: Any + Send + Sync>(&self, owner: u64) -> Option<Arc<T>> {
        let values = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut own = values.iter().filter(|(of, _)| *of == owner);
        own.find_map(|(_, value)| Arc::clone(value).downcast().ok())
    }

    /// No lock is held while `derive` runs, so racing callers may each run it.
    pub(crate) fn get_or<T: Any + Send + Sync>(
        &self,
        owner: u64,
        derive: impl FnOnce() -> T,
    ) -> Arc<T> {
        self.get(owner).unwrap_or_else(|| {
            let value = Arc::new(derive());
            let mut values = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            values.retain(|(of, other)| *of != owner || !other.is::<T>());
            values.push((owner, value.clone()));
            value
        })
    }
}

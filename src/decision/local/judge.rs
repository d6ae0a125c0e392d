//! One decision, from the input and the history to a probability for each agent.

use std::sync::Arc;

use super::algebra::max;
use super::encoding::Encoding;
use super::follow_up::Thread;
use super::lanes::Lane;
use super::odds::Odds;
use super::profile::Profile;
use super::reading::Reading;
use crate::decision::{Answer, Ask, ModelError, Query, Relevance};

const PARTIAL_WARNING: &str = "the input is long, so the local model judged only its ends and \
    the sentences likeliest to hold a request; decision_input can name the part to judge";

/// Each passage's encoding, and its prior weight with its odds.
type Weighed = (Vec<Encoding>, Vec<(f32, Odds)>);

pub(super) struct Judge<'a> {
    lane: &'a Lane,
    query: &'a Query,
    agents: &'a [Arc<Profile>],
    thread: Option<Thread>,
}

impl<'a> Judge<'a> {
    pub(super) fn new(
        lane: &'a Lane,
        query: &'a Query,
        agents: &'a [Arc<Profile>],
    ) -> Result<Self, ModelError> {
        let history = &query.history;
        let thread = match query.last_agent {
            Some(_) => last_agent(query).map(|place| Thread::known(place, agents.len(), history)),
            None if history.is_empty() => None,
            None => Some(Thread::inferred(history, agents.len(), |text| {
                lane.encode(text).map(|text| Odds::of(&text, agents))
            })?),
        };
        Ok(Self {
            lane,
            query,
            agents,
            thread,
        })
    }

    pub(super) fn answer(&self) -> Result<Answer, ModelError> {
        let reading = self.reading();
        // A sum of shares can be a hair over 1, and digits past the sixth are noise.
        let widen = |probability: f32| (f64::from(probability.clamp(0.0, 1.0)) * 1e6).round() / 1e6;
        let mut answer = match self.query.questions.ask {
            Ask::Choice { allow_none, .. } => {
                let (probabilities, none) = self.choice(&reading, allow_none)?;
                let none = allow_none.then(|| widen(none));
                Answer::choice(probabilities.into_iter().map(widen), none)
            }
            Ask::Relevance(_) => {
                let probabilities = self.relevance(&reading)?.into_iter().map(widen);
                Answer::relevance(probabilities.map(Relevance::Probability))
            }
        };
        if reading.partial {
            answer.warnings.push(PARTIAL_WARNING.into());
        }
        Ok(answer)
    }

    /// A number for each agent by which to rank them.
    pub(super) fn ranks(&self) -> Result<Vec<f32>, ModelError> {
        let reading = self.reading();
        match self.query.questions.ask {
            Ask::Choice { .. } => Ok(self.choice(&reading, false)?.0),
            Ask::Relevance(_) => self.relevance(&reading),
        }
    }

    fn reading(&self) -> Reading {
        match self.query.questions.ask {
            Ask::Choice { .. } => Reading::for_one(&self.query.input),
            Ask::Relevance(_) => Reading::for_several(&self.query.input),
        }
    }

    /// The probability of each agent, and that of none.
    fn choice(&self, reading: &Reading, allow_none: bool) -> Result<(Vec<f32>, f32), ModelError> {
        let (encodings, odds) = self.weigh(reading)?;
        let odds = Odds::blend(&odds);
        let follows = self.follows(&reading.passages[0].text, &encodings[0], &odds);
        let fresh = 1.0 - follows * self.certainty();
        let fit = if allow_none { odds.fit } else { 1.0 };
        let shares = odds.shares.iter().enumerate();
        let each = shares.map(|(agent, share)| fresh * fit * share + follows * self.last(agent));
        Ok((each.collect(), fresh * (1.0 - fit)))
    }

    /// For each agent, its highest probability in any passage.
    fn relevance(&self, reading: &Reading) -> Result<Vec<f32>, ModelError> {
        let (encodings, odds) = self.weigh(reading)?;
        let blend = reading.long.then(|| Odds::blend(&odds));
        let whole = blend.as_ref().unwrap_or(&odds[0].1);
        let follows = self.follows(&reading.passages[0].text, &encodings[0], whole);

        let weightiest = max(reading.passages.iter().map(|it| it.weight));
        let mut best = vec![0.0_f32; self.agents.len()];
        for ((passage, encoding), (_, odds)) in reading.passages.iter().zip(&encodings).zip(&odds) {
            let (context, prior) = match reading.long {
                true => (odds, passage.weight / weightiest),
                false => (whole, 1.0),
            };
            // A clause with a new topic counts even where the rest of the input carries on.
            let stays = follows.min(self.follows(&passage.text, encoding, odds));
            let fresh = 1.0 - stays * self.certainty();
            for (agent, yes) in odds.relevance(context, prior).enumerate() {
                let carried_on = follows * self.last(agent);
                let anew = yes * (fresh + stays * self.last(agent));
                best[agent] = best[agent].max(anew).max(carried_on);
            }
        }
        Ok(best)
    }

    fn weigh(&self, reading: &Reading) -> Result<Weighed, ModelError> {
        let each = reading.passages.iter().map(|passage| {
            let encoding = self.lane.encode(&passage.text)?;
            let odds = Odds::of(&encoding, self.agents);
            Ok((encoding, (passage.weight, odds)))
        });
        each.collect()
    }

    fn follows(&self, text: &str, encoding: &Encoding, odds: &Odds) -> f32 {
        let thread = self.thread.as_ref();
        thread.map_or(0.0, |it| it.continued_by(text, encoding, odds, self.agents))
    }

    fn last(&self, agent: usize) -> f32 {
        self.thread.as_ref().map_or(0.0, |it| it.last[agent])
    }

    fn certainty(&self) -> f32 {
        self.thread.as_ref().map_or(0.0, Thread::certainty)
    }
}

/// The place of the agent that answered last, if it is a candidate.
pub(super) fn last_agent(query: &Query) -> Option<usize> {
    let name = query.last_agent.as_ref()?.to_lowercase();
    let mut candidates = query.questions.candidates.iter();
    candidates.position(|it| {
        it.name
            .chars()
            .flat_map(char::to_lowercase)
            .eq(name.chars())
    })
}

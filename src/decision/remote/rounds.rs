//! A choice among more agents than the model takes options. They compete in heats, and the
//! winners meet in the next round, so every agent can win.

use super::state::State;
use super::{RemoteModel, Sheet, add_up, allows_none, even_groups};
use crate::decision::{Answer, ModelError, Query, Questions, Verdict};

/// A runner-up this probable joins the final while there is room. Without its close rival, a
/// narrow winner would look certain there.
const CONTENDER: f64 = 0.1;

impl RemoteModel {
    /// How many agents fit in a final, where "none of these" takes a seat too.
    pub(super) fn seats(&self, questions: &Questions) -> usize {
        self.settings.max_options - usize::from(allows_none(questions))
    }

    /// A heat offers no "none of these": whether its best agent is good enough shows in the final.
    pub(super) fn heats(&self, questions: &Questions, places: &[usize]) -> Vec<Sheet> {
        let groups = even_groups(places, self.settings.max_options);
        groups
            .map(|group| self.sheet(questions, group, false))
            .collect()
    }

    /// The probabilities are those of the final: one from a heat compares with nothing outside it.
    pub(super) async fn ask_in_rounds(
        &self,
        first: &[Sheet],
        state: &State,
        query: &Query,
    ) -> Result<Answer, ModelError> {
        let questions = &query.questions;
        let seats = self.seats(questions);
        let mut total = Answer::chosen(None);
        let verdicts = self.ask_each(first, state, query, &mut total).await?;
        let mut left = advancing(first, &verdicts, seats);
        while left.len() > seats {
            let heats = self.heats(questions, &left);
            let verdicts = self.ask_each(&heats, state, query, &mut total).await?;
            left = advancing(&heats, &verdicts, seats);
        }
        let last = self.sheet(questions, &left, allows_none(questions));
        let verdict = add_up(&mut total, self.ask(&last, state, query).await?);
        total.verdict = verdict.widened(&left, questions.candidates.len());
        Ok(total)
    }
}

/// The places of the agents that go on, ascending.
fn advancing(heats: &[Sheet], verdicts: &[Verdict], seats: usize) -> Vec<usize> {
    let (mut winners, mut contenders) = (Vec::new(), Vec::new());
    for (heat, verdict) in heats.iter().zip(verdicts) {
        let Verdict::Choice(choice) = verdict else {
            continue;
        };
        for (at, &place) in heat.form.places.iter().enumerate() {
            match choice.probabilities.get(at) {
                _ if choice.chosen == Some(at) => winners.push(place),
                Some(&Some(p)) if p >= CONTENDER => contenders.push((p, place)),
                _ => {}
            }
        }
    }
    contenders.sort_by(|a, b| b.0.total_cmp(&a.0));
    contenders.truncate(seats.saturating_sub(winners.len()));
    winners.extend(contenders.into_iter().map(|(_, place)| place));
    winners.sort_unstable();
    winners
}

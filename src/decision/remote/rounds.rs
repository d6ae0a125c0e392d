//! Handles a choice among more agents than fit in one call. The agents are split into
//! groups, and the winner of each group advances to the next round, so every agent can win.

use super::plan::{CallPlanner, PreparedRequest};
use super::{ModelCall, accumulate, empty_total};
use crate::decision::{Answer, ModelError, Verdict};

/// A runner-up with at least this probability joins the final round if there is room. Without its
/// close rival, a narrow winner would get a misleadingly high probability there.
const RUNNER_UP_THRESHOLD: f64 = 0.1;

impl ModelCall<'_> {
    /// Runs rounds until one call can decide. The answer has the probabilities of the final round
    /// only, because probabilities from different groups are not comparable.
    pub(super) async fn ask_in_rounds(
        &self,
        first_round: &[PreparedRequest],
    ) -> Result<Answer, ModelError> {
        let planner = self.planner();
        let mut total = empty_total();
        let verdicts = self.ask_each(first_round, &mut total).await?;
        let mut round = RoundResult::of(first_round, &verdicts);
        let final_round = loop {
            if let Some(request) = round.final_round(&planner) {
                break request;
            }
            let groups = planner.split(&round.winners);
            let verdicts = self.ask_each(&groups, &mut total).await?;
            round = RoundResult::of(&groups, &verdicts);
        };
        let verdict = accumulate(&mut total, self.ask(&final_round).await?);
        let candidates = self.query.questions.candidates.len();
        total.verdict = verdict.widened(&final_round.batch.indices, candidates);
        Ok(total)
    }
}

/// The result of a round, as candidate indices.
struct RoundResult {
    /// In ascending order.
    winners: Vec<usize>,
    /// The most probable comes first.
    runners_up: Vec<usize>,
}

impl RoundResult {
    fn of(groups: &[PreparedRequest], verdicts: &[Verdict]) -> Self {
        let mut winners = Vec::new();
        let mut runners_up = Vec::new();
        for (group, verdict) in groups.iter().zip(verdicts) {
            let Verdict::Choice(choice) = verdict else {
                continue;
            };
            for (option, &index) in group.batch.indices.iter().enumerate() {
                match choice.probabilities.get(option) {
                    _ if choice.chosen == Some(option) => winners.push(index),
                    Some(&Some(p)) if p >= RUNNER_UP_THRESHOLD => runners_up.push((p, index)),
                    _ => {}
                }
            }
        }
        runners_up.sort_by(|a, b| b.0.total_cmp(&a.0));
        Self {
            winners,
            runners_up: runners_up.into_iter().map(|(_, index)| index).collect(),
        }
    }

    /// Prepares the final round, unless the winners alone are too much for one call.
    fn final_round(&self, planner: &CallPlanner) -> Option<Box<PreparedRequest>> {
        let free_slots = planner.max_finalists().saturating_sub(self.winners.len());
        let mut joining = self.runners_up.len().min(free_slots);
        loop {
            let mut finalists = [&self.winners, &self.runners_up[..joining]].concat();
            finalists.sort_unstable();
            match planner.single(&finalists) {
                None if joining > 0 => joining /= 2,
                request => return request,
            }
        }
    }
}

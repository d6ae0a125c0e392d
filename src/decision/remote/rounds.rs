//! Handles a choice among more agents than the model accepts as options. The agents are split into
//! groups, and the winner of each group advances to the next round, so every agent can win.

use super::state::PromptState;
use super::{PreparedRequest, RemoteModel, accumulate, allows_none, even_groups};
use crate::decision::{Answer, ModelError, Query, Questions, Verdict};

/// A runner-up with at least this probability joins the final round if there is room. Without its
/// close rival, a narrow winner would get a misleadingly high probability there.
const RUNNER_UP_THRESHOLD: f64 = 0.1;

impl RemoteModel {
    /// Returns how many agents the final round can hold. "None of these" also counts as an option.
    pub(super) fn max_finalists(&self, questions: &Questions) -> usize {
        self.settings.max_options - usize::from(allows_none(questions))
    }

    /// Prepares one request for each group. A group does not offer "none of these", because the
    /// final round decides whether its best agent is good enough.
    pub(super) fn prepare_groups(
        &self,
        questions: &Questions,
        indices: &[usize],
    ) -> Vec<PreparedRequest> {
        let groups = even_groups(indices, self.settings.max_options);
        groups
            .map(|group| self.prepare_request(questions, group, false))
            .collect()
    }

    /// Runs rounds until one call can decide. The answer has the probabilities of the final round
    /// only, because probabilities from different groups are not comparable.
    pub(super) async fn ask_in_rounds(
        &self,
        first_round: &[PreparedRequest],
        state: &PromptState,
        query: &Query,
    ) -> Result<Answer, ModelError> {
        let questions = &query.questions;
        let max_finalists = self.max_finalists(questions);
        let mut total = Answer::chosen(None);
        let verdicts = self.ask_each(first_round, state, query, &mut total).await?;
        let mut remaining = advancing(first_round, &verdicts, max_finalists);
        while remaining.len() > max_finalists {
            let groups = self.prepare_groups(questions, &remaining);
            let verdicts = self.ask_each(&groups, state, query, &mut total).await?;
            remaining = advancing(&groups, &verdicts, max_finalists);
        }
        let final_round = self.prepare_request(questions, &remaining, allows_none(questions));
        let verdict = accumulate(&mut total, self.ask(&final_round, state, query).await?);
        total.verdict = verdict.widened(&remaining, questions.candidates.len());
        Ok(total)
    }
}

/// Returns the candidate indices of the agents that advance to the next round, in ascending order.
fn advancing(groups: &[PreparedRequest], verdicts: &[Verdict], max_finalists: usize) -> Vec<usize> {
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
    runners_up.truncate(max_finalists.saturating_sub(winners.len()));
    winners.extend(runners_up.into_iter().map(|(_, index)| index));
    winners.sort_unstable();
    winners
}

//! Handles a choice among more agents than fit in one call. The agents are split into
//! groups, and the winner of each group advances to the next round, so every agent can win.

use super::plan::PreparedRequest;
use super::{ModelCall, combined};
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
        let mut answers = self.ask_each(first_round).await?;
        let mut next = self.final_round(first_round, &answers);
        let request = loop {
            let groups = match next {
                Ok(request) => break request,
                Err(winners) => self.split(&winners, self.max_items()),
            };
            let round = self.ask_each(&groups).await?;
            next = self.final_round(&groups, &round);
            answers.extend(round);
        };
        let last = self.ask(&request).await?;
        let (mut verdict, total) = (last.verdict.clone(), self.query.questions.candidates.len());
        verdict.widen(&request.batch.indices, total);
        answers.push(last);
        Ok(combined(verdict, &answers))
    }

    /// Prepares the final round from the answers to the previous one. Fails with that round's
    /// winners, in ascending order, if they alone are too much for one call.
    fn final_round(
        &self,
        groups: &[PreparedRequest],
        answers: &[Answer],
    ) -> Result<Box<PreparedRequest>, Vec<usize>> {
        let (mut winners, mut runners_up) = (Vec::new(), Vec::new());
        for (group, answer) in groups.iter().zip(answers) {
            let Verdict::Choice(choice) = &answer.verdict else {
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
        runners_up.truncate(self.max_finalists().saturating_sub(winners.len()));
        loop {
            let mut finalists = winners.clone();
            finalists.extend(runners_up.iter().map(|&(_, index)| index));
            finalists.sort_unstable();
            match self.single(&finalists) {
                None if !runners_up.is_empty() => runners_up.truncate(runners_up.len() / 2),
                request => return request.ok_or(winners),
            }
        }
    }
}

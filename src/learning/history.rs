//! The local share and the agreement over time, in a bounded number of points.

use serde::{Deserialize, Serialize};

const DECISIONS_PER_POINT: u64 = 50;
/// The newest points are never merged. They give the current local share.
const RECENT_POINTS: usize = 20;
const MAX_POINTS: usize = 200;
const MAX_AGE_MS: i64 = 30 * 24 * 60 * 60 * 1000;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Point {
    /// The time of its last decision.
    pub time_ms: i64,
    pub decisions: u64,
    /// How many of them the local model made alone.
    pub local: u64,
    /// The measured agreement at that time.
    pub agreement: Option<f64>,
}

/// Oldest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct History(pub Vec<Point>);

impl History {
    pub(super) fn add(&mut self, time_ms: i64, is_local: bool, agreement: Option<f64>) {
        let open = self.0.pop_if(|last| last.decisions < DECISIONS_PER_POINT);
        let open = open.unwrap_or_default();
        self.0.retain(|point| point.time_ms > time_ms - MAX_AGE_MS);
        self.0.push(Point {
            time_ms,
            decisions: open.decisions + 1,
            local: open.local + u64::from(is_local),
            agreement,
        });
        if self.0.len() > MAX_POINTS {
            self.merge_closest();
        }
    }

    /// Merges the point that is closest to its neighbours into the next, which evens out the spacing.
    fn merge_closest(&mut self) {
        let points = &mut self.0;
        let span = |&index: &usize| points[index + 1].time_ms - points[index - 1].time_ms;
        if let Some(index) = (1..points.len() - RECENT_POINTS - 1).min_by_key(span) {
            let removed = points.remove(index);
            points[index].decisions += removed.decisions;
            points[index].local += removed.local;
        }
    }

    /// The share of about the last 1,000 decisions that the local model made alone.
    pub(super) fn local_share(&self) -> Option<f64> {
        let recent = || self.0.iter().rev().take(RECENT_POINTS);
        let decisions: u64 = recent().map(|point| point.decisions).sum();
        let local: u64 = recent().map(|point| point.local).sum();
        (decisions > 0).then(|| local as f64 / decisions as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_history_stays_bounded_and_loses_no_decision() {
        let mut history = History::default();
        for n in 0..30_000 {
            history.add(n, n >= 29_500, None);
        }
        assert_eq!(history.0.len(), MAX_POINTS);
        assert_eq!(history.0.iter().map(|it| it.decisions).sum::<u64>(), 30_000);
        assert_eq!(history.local_share(), Some(0.5));
        history.add(30_000 + MAX_AGE_MS, true, None);
        assert_eq!(history.0.len(), 1);
    }
}

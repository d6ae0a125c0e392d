//! Measures how often the local model agrees with the next one, and derives the confidence from which
//! it may answer alone.
//!
//! Above that threshold only a few answers are audited, while below it all are compared. Agreement is
//! therefore measured in bands of confidence, and each band is weighted by its share of the traffic.

use serde::{Deserialize, Serialize};

/// The lowest confidence of each band. All but the first are also the possible thresholds.
const BANDS: [f64; 16] = [
    0.0, 0.4, 0.45, 0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99, 0.999,
];
/// The bands' shares of the traffic reflect about this many decisions.
const TRAFFIC_MEMORY: f64 = 500.0;
/// A band's agreement reflects about this many of its own comparisons. It also fades as those of other
/// bands arrive, because the model that it measured has learned from them.
const BAND_MEMORY: f64 = 70.0;
const TOTAL_MEMORY: f64 = 1000.0;
/// To lower the threshold, the measured agreement must exceed the target by this many standard errors.
/// To keep it, it need only reach the target, or the noise of the audits would keep moving it.
const STANDARD_ERRORS: f64 = 1.0;
/// With fewer comparisons, the target would too often be reached by chance.
pub(super) const MIN_SAMPLE_SIZE: f64 = 50.0;
/// Each decision shifts the bands' weights a little, which must not undo a threshold that was just reached.
const MIN_KEPT_SAMPLE_SIZE: f64 = 45.0;
/// A band whose comparisons have faded below this weight counts as having none.
const MIN_WEIGHT: f64 = 0.5;

/// Counts that fade with age.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Band {
    decisions: f64,
    compared: f64,
    agreed: f64,
    /// The sum of the squares of the comparisons' weights.
    squares: f64,
}

impl Band {
    fn fade_comparisons(&mut self, memory: f64) {
        let kept = 1.0 - 1.0 / memory;
        self.compared *= kept;
        self.agreed *= kept;
        self.squares *= kept * kept;
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Agreement {
    bands: [Band; BANDS.len()],
    /// The lowest confidence from which the agreement is known to reach the target.
    pub threshold: Option<f64>,
}

/// The agreement of the answers from some confidence upwards.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Estimate {
    pub agreement: f64,
    /// The number of equally weighted comparisons that would measure it as precisely.
    pub sample_size: f64,
}

impl Estimate {
    /// The lower end of the Wilson score interval.
    fn lower_bound(self) -> f64 {
        let (p, n, z) = (self.agreement, self.sample_size, STANDARD_ERRORS);
        let margin = z * (p * (1.0 - p) / n + z * z / (4.0 * n * n)).sqrt();
        (p + z * z / (2.0 * n) - margin) / (1.0 + z * z / n)
    }
}

fn band_of(confidence: f64) -> usize {
    BANDS[1..].partition_point(|&lowest| lowest <= confidence)
}

impl Agreement {
    /// Counts a decision for which the local model had this confidence, whichever model made it.
    pub(super) fn add_decision(&mut self, confidence: f64) {
        for band in &mut self.bands {
            band.decisions *= 1.0 - 1.0 / TRAFFIC_MEMORY;
        }
        self.bands[band_of(confidence)].decisions += 1.0;
    }

    pub(super) fn add_comparison(&mut self, confidence: f64, agreed: bool) {
        for band in &mut self.bands {
            band.fade_comparisons(TOTAL_MEMORY);
        }
        let band = &mut self.bands[band_of(confidence)];
        band.fade_comparisons(BAND_MEMORY);
        band.compared += 1.0;
        band.agreed += f64::from(agreed);
        band.squares += 1.0;
    }

    pub(super) fn compared(&self) -> f64 {
        self.bands.iter().map(|band| band.compared).sum()
    }

    /// Estimates the agreement of the answers that reach a confidence.
    pub(super) fn estimate(&self, threshold: f64) -> Option<Estimate> {
        let (mut total, mut agreed, mut variance) = (0.0, 0.0, 0.0);
        // The traffic of a band without comparisons is estimated from the next band below it.
        let mut weight = 0.0;
        for band in self.bands[band_of(threshold)..].iter().rev() {
            weight += band.decisions;
            if band.compared >= MIN_WEIGHT {
                total += weight;
                agreed += weight * band.agreed / band.compared;
                variance += (weight / band.compared).powi(2) * band.squares;
                weight = 0.0;
            }
        }
        (variance > 0.0 && weight < total).then(|| Estimate {
            agreement: (agreed / total).min(1.0),
            sample_size: total * total / variance,
        })
    }

    pub(super) fn update_threshold(&mut self, target: f64) {
        let is_reached = |threshold: f64| {
            // Easy requests must not make up for a band that is unknown, or wrong more often than not.
            let lowest = &self.bands[band_of(threshold)];
            let is_mostly_right =
                lowest.compared >= MIN_WEIGHT && lowest.agreed > lowest.compared / 2.0;
            let is_in_use = self.threshold.is_some_and(|present| threshold >= present);
            let estimate = self.estimate(threshold).filter(|_| is_mostly_right);
            estimate.is_some_and(|it| {
                if is_in_use {
                    it.sample_size >= MIN_KEPT_SAMPLE_SIZE && it.agreement >= target
                } else {
                    it.sample_size >= MIN_SAMPLE_SIZE && it.lower_bound() >= target
                }
            })
        };
        self.threshold = BANDS[1..].iter().copied().find(|&it| is_reached(it));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs decisions with confidences that are spread evenly from 0.5 to 1, and returns the share
    /// that was answered alone and how often those answers agreed.
    fn run(
        agreement: &mut Agreement,
        random: &mut fastrand::Rng,
        decisions: usize,
        chance_of_agreeing: impl Fn(f64) -> f64,
    ) -> (f64, f64) {
        let (mut alone, mut right) = (0.0, 0.0);
        for _ in 0..decisions {
            let confidence = 0.5 + random.f64() / 2.0;
            let agreed = random.f64() < chance_of_agreeing(confidence);
            let is_alone = agreement.threshold.is_some_and(|it| confidence >= it);
            agreement.add_decision(confidence);
            if !is_alone || random.f64() < 0.05 {
                agreement.add_comparison(confidence, agreed);
            }
            agreement.update_threshold(0.95);
            alone += f64::from(is_alone);
            right += f64::from(is_alone && agreed);
        }
        (alone / decisions as f64, right / alone)
    }

    #[test]
    fn the_answers_that_are_given_alone_reach_the_target() {
        let mut random = fastrand::Rng::with_seed(1);
        let chance = |confidence: f64| 1.0 - 3.0 * (1.0 - confidence).powi(3);
        let (alone, agreed) = run(&mut Agreement::default(), &mut random, 20_000, chance);
        assert!(alone > 0.5 && agreed >= 0.95, "{alone} {agreed}");
    }

    #[test]
    fn a_model_that_is_confident_and_often_wrong_hardly_ever_answers_alone() {
        let mut random = fastrand::Rng::with_seed(1);
        let (alone, _) = run(&mut Agreement::default(), &mut random, 20_000, |_| 0.85);
        assert!(alone < 0.01, "{alone}");
    }

    #[test]
    fn audits_end_local_answers_once_the_agreement_falls() {
        let (mut agreement, mut random) = (Agreement::default(), fastrand::Rng::with_seed(1));
        run(&mut agreement, &mut random, 5000, |_| 1.0);
        assert_eq!(agreement.threshold, Some(0.5));
        run(&mut agreement, &mut random, 1000, |_| 0.5);
        assert_eq!(agreement.threshold, None);
    }

    #[test]
    fn a_few_agreeing_answers_are_not_enough() {
        let mut agreement = Agreement::default();
        for _ in 0..40 {
            agreement.add_decision(0.99);
            agreement.add_comparison(0.99, true);
        }
        agreement.update_threshold(0.5);
        assert_eq!(agreement.threshold, None);
    }
}

//! Minimises a loss by the BFGS method. The gradients are finite differences, so the loss can come
//! from any code.

use decision_router_math::dot;

/// The step size of the finite differences.
const DIFFERENCE: f32 = 0.004;
/// An L2 penalty on the parameters, which keeps the solution unique when terms are collinear.
const RIDGE: f32 = 2e-5;
const MAX_STEPS: usize = 120;
/// A longer step can end where the probabilities are saturated, and the loss has no slope.
const MAX_STEP_LENGTH: f32 = 1.0;
/// The search ends if a step that has been halved this often still does not lower the loss.
const MAX_HALVINGS: i32 = 12;

/// Returns the parameters with the lowest loss. The search starts from zeros.
pub(super) fn minimize(count: usize, loss: impl Fn(&[f32]) -> f64) -> Vec<f32> {
    let loss = |at: &[f32]| loss(at) + f64::from(RIDGE / 2.0 * dot(at, at));
    let mut inverse_hessian = Vec::from_iter((0..count).map(|index| unit(count, index)));
    let mut parameters = vec![0.0; count];
    let mut slopes = gradient(&parameters, loss);
    for _ in 0..MAX_STEPS {
        let (direction, before) = (product(&inverse_hessian, &slopes), loss(&parameters));
        let longest = f32::min(1.0, MAX_STEP_LENGTH / dot(&direction, &direction).sqrt());
        let sizes = (0..=MAX_HALVINGS).map(|halvings| -longest * 0.5_f32.powi(halvings));
        let mut tries = sizes.map(|size| sum(&parameters, size, &direction));
        let Some(moved) = tries.find(|it| loss(it) < before) else {
            break;
        };
        let new_slopes = gradient(&moved, loss);
        let step = sum(&moved, -1.0, &parameters);
        let change = sum(&new_slopes, -1.0, &slopes);
        update(&mut inverse_hessian, &step, &change);
        (parameters, slopes) = (moved, new_slopes);
    }
    parameters
}

/// Corrects the estimate of the inverse Hessian by the `change` of the gradient over a `step`.
fn update(inverse_hessian: &mut [Vec<f32>], step: &[f32], change: &[f32]) {
    let (curvature, expected) = (dot(step, change), product(inverse_hessian, change));
    if curvature > 0.0 {
        let scale = 1.0 + dot(change, &expected) / curvature;
        for (index, row) in inverse_hessian.iter_mut().enumerate() {
            let factor = (scale * step[index] - expected[index]) / curvature;
            let along_step = sum(row, factor, step);
            *row = sum(&along_step, -step[index] / curvature, &expected);
        }
    }
}

fn gradient(at: &[f32], loss: impl Fn(&[f32]) -> f64) -> Vec<f32> {
    Vec::from_iter((0..at.len()).map(|index| {
        let moved = |by| loss(&sum(at, by, &unit(at.len(), index)));
        (moved(DIFFERENCE) - moved(-DIFFERENCE)) as f32 / (2.0 * DIFFERENCE)
    }))
}

fn unit(count: usize, index: usize) -> Vec<f32> {
    Vec::from_iter((0..count).map(|it| f32::from(it == index)))
}

/// Returns `a + factor * b`.
fn sum(a: &[f32], factor: f32, b: &[f32]) -> Vec<f32> {
    Vec::from_iter(a.iter().zip(b).map(|(a, b)| a + factor * b))
}

fn product(matrix: &[Vec<f32>], vector: &[f32]) -> Vec<f32> {
    Vec::from_iter(matrix.iter().map(|row| dot(row, vector)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use decision_router_math::sigmoid;

    #[test]
    fn a_logistic_regression_finds_the_odds_in_its_data() {
        // Yes to no is 1 to 4 at x = 0, and 3 to 1 at x = 1.
        let data = [
            (0.0, 1.0, 1.0),
            (0.0, -1.0, 4.0),
            (1.0, 1.0, 3.0),
            (1.0, -1.0, 1.0),
        ];
        let found = minimize(2, |w| {
            let losses =
                data.map(|(x, sign, count)| -count * sigmoid(sign * (w[0] + w[1] * x)).ln());
            losses.iter().sum::<f32>().into()
        });
        for (found, odds) in found.iter().zip([0.25_f32, 12.0]) {
            assert!((found - odds.ln()).abs() < 0.02, "{found} for {odds}");
        }
    }

    #[test]
    fn the_search_follows_a_narrow_curved_valley_to_its_end() {
        let found = minimize(2, |w| {
            ((1.0 - w[0]).powi(2) + 30.0 * (w[1] - w[0] * w[0]).powi(2)).into()
        });
        assert!(found.iter().all(|it| (it - 1.0).abs() < 0.02), "{found:?}");
    }
}

//! Minimises a sum of losses by the method of Berndt, Hall, Hall and Hausman, which takes the outer
//! products of the samples' gradients for the Hessian. The gradients are finite differences, so the
//! losses can come from any code.

use decision_router_math::{cholesky_solve, dot};

/// The step size of the finite differences.
const DIFFERENCE: f32 = 0.004;
/// An L2 penalty on the parameters, which keeps the solution unique when terms are collinear.
const RIDGE: f32 = 2e-5;
const MAX_STEPS: usize = 80;
/// A step that lowers the mean loss by less than this ends the search.
const TOLERANCE: f64 = 1e-6;
/// The multiples of the proposed step that are tried, until the loss stops falling.
const STEP_SIZES: [f32; 8] = [0.01, 0.06, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0];

/// Returns the parameters with the lowest weighted mean of `losses`, which gives a loss for each entry
/// of `importance`. The search starts from zeros.
pub(super) fn minimize(
    count: usize,
    importance: &[f32],
    losses: impl Fn(&[f32]) -> Vec<f32>,
) -> Vec<f32> {
    let sum: f32 = importance.iter().sum();
    let shares: Vec<f32> = importance.iter().map(|it| it / sum).collect();
    let total = |parameters: &[f32]| {
        let terms = losses(parameters).into_iter().zip(&shares);
        let mean: f64 = terms.map(|(loss, share)| f64::from(loss * share)).sum();
        mean + f64::from(RIDGE / 2.0 * dot(parameters, parameters))
    };
    let mut parameters = vec![0.0; count];
    let mut lowest = total(&parameters);
    for _ in 0..MAX_STEPS {
        let step = propose_step(&parameters, &shares, &losses);
        let (start, before) = (parameters.clone(), lowest);
        for size in STEP_SIZES {
            let moved: Vec<f32> = start
                .iter()
                .zip(&step)
                .map(|(x, step)| x - size * step)
                .collect();
            match total(&moved) {
                loss if loss < lowest => (parameters, lowest) = (moved, loss),
                _ => break,
            }
        }
        if before - lowest < TOLERANCE {
            break;
        }
    }
    parameters
}

fn propose_step(
    parameters: &[f32],
    shares: &[f32],
    losses: impl Fn(&[f32]) -> Vec<f32>,
) -> Vec<f32> {
    let count = parameters.len();
    let slope = |index: usize| -> Vec<f32> {
        let [above, below] = [DIFFERENCE, -DIFFERENCE].map(|difference| {
            let mut moved = parameters.to_vec();
            moved[index] += difference;
            losses(&moved)
        });
        above
            .iter()
            .zip(below)
            .map(|(above, below)| (above - below) / (2.0 * DIFFERENCE))
            .collect()
    };
    let slopes: Vec<Vec<f32>> = (0..count).map(slope).collect();
    let mut gradient = Vec::new();
    let mut hessian = Vec::new();
    for (index, row) in slopes.iter().enumerate() {
        let weighted: Vec<f32> = row
            .iter()
            .zip(shares)
            .map(|(slope, share)| slope * share)
            .collect();
        gradient.push(dot(row, shares) + RIDGE * parameters[index]);
        hessian.extend(slopes.iter().map(|column| dot(&weighted, column)));
        hessian[index * count + index] += RIDGE;
    }
    cholesky_solve(hessian, &gradient)
}

#[cfg(test)]
mod tests {
    use super::*;
    use decision_router_math::sigmoid;

    #[test]
    fn a_logistic_regression_finds_the_odds_in_its_data() {
        // Yes to no is 1 to 4 at x = 0, and 3 to 1 at x = 1.
        let data = [(0.0, 1.0), (0.0, -1.0), (1.0, 1.0), (1.0, -1.0)];
        let losses = |w: &[f32]| {
            data.map(|(x, sign)| -sigmoid(sign * (w[0] + w[1] * x)).ln())
                .to_vec()
        };
        let found = minimize(2, &[1.0, 4.0, 3.0, 1.0], losses);
        for (found, odds) in found.iter().zip([0.25_f32, 12.0]) {
            assert!((found - odds.ln()).abs() < 0.02, "{found} for {odds}");
        }
    }
}

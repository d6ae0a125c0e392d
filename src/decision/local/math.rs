//! Numeric routines for vectors, sign bits and probabilities.

/// Returns the dot product. It is unrolled into eight sums, which the compiler vectorises and which
/// are still acceptably fast in an unoptimised build.
pub(super) fn dot(a: &[f32], b: &[f32]) -> f32 {
    let (a_blocks, a_rest) = a.as_chunks::<8>();
    let (b_blocks, b_rest) = b.as_chunks::<8>();
    let mut sums = [0.0; 8];
    for (a, b) in a_blocks.iter().zip(b_blocks) {
        sums[0] += a[0] * b[0];
        sums[1] += a[1] * b[1];
        sums[2] += a[2] * b[2];
        sums[3] += a[3] * b[3];
        sums[4] += a[4] * b[4];
        sums[5] += a[5] * b[5];
        sums[6] += a[6] * b[6];
        sums[7] += a[7] * b[7];
    }
    let rest = a_rest.iter().zip(b_rest).map(|(a, b)| a * b);
    sums.iter().sum::<f32>() + rest.sum::<f32>()
}

/// Returns the weighted sum of the vectors, normalised to unit length.
pub(super) fn normalized_sum<'a>(
    vectors: impl IntoIterator<Item = (&'a [f32], f32)>,
) -> Box<[f32]> {
    let mut sum = Vec::new();
    for (vector, weight) in vectors {
        sum.resize(vector.len(), 0.0);
        for (sum, x) in sum.iter_mut().zip(vector) {
            *sum += weight * x;
        }
    }
    let length = dot(&sum, &sum).sqrt().max(f32::MIN_POSITIVE);
    sum.iter().map(|x| x / length).collect()
}

/// Quantises a vector to one sign bit per dimension. The result is 1/32 of the size, and is enough
/// to estimate the angle between two vectors.
pub(super) fn sign_bits(vector: &[f32]) -> impl Iterator<Item = u64> {
    let word = |part: &[f32]| {
        part.iter()
            .fold(0, |bits, &x| bits << 1 | u64::from(x > 0.0))
    };
    vector.chunks(u64::BITS as usize).map(word)
}

/// Returns the number of sign bits that differ.
pub(super) fn hamming_distance(a: &[u64], b: &[u64]) -> u32 {
    a.iter().zip(b).map(|(a, b)| (a ^ b).count_ones()).sum()
}

/// Solves `matrix * x = target` by Cholesky decomposition. The matrix must be symmetric and
/// positive definite, in row-major order. Only its lower triangle is read.
pub(super) fn cholesky_solve(mut matrix: Vec<f32>, target: &[f32]) -> Vec<f32> {
    let n = target.len();
    let mut x = target.to_vec();
    for i in 0..n {
        for j in 0..=i {
            let rest = matrix[i * n + j] - dot(&matrix[i * n..][..j], &matrix[j * n..][..j]);
            matrix[i * n + j] = if i == j {
                rest.max(f32::EPSILON).sqrt()
            } else {
                rest / matrix[j * n + j]
            };
        }
        x[i] = (x[i] - dot(&matrix[i * n..][..i], &x[..i])) / matrix[i * n + i];
    }
    for i in (0..n).rev() {
        x[i] /= matrix[i * n + i];
        for j in 0..i {
            x[j] -= matrix[i * n + j] * x[i];
        }
    }
    x
}

/// Returns the indices of the `count` largest values, largest first. A tie goes to the lower index.
pub(super) fn top_k(values: &[f32], count: usize) -> Vec<usize> {
    let order = |a: &usize, b: &usize| values[*b].total_cmp(&values[*a]).then(a.cmp(b));
    let mut indices: Vec<usize> = (0..values.len()).collect();
    if count < indices.len() {
        indices.select_nth_unstable_by(count, order);
        indices.truncate(count);
    }
    indices.sort_unstable_by(order);
    indices
}

pub(super) fn max(values: impl IntoIterator<Item = f32>) -> f32 {
    values.into_iter().fold(f32::NEG_INFINITY, f32::max)
}

pub(super) fn sigmoid(log_odds: f32) -> f32 {
    1.0 / (1.0 + (-log_odds).exp())
}

pub(super) fn softmax(logits: &[f32]) -> Vec<f32> {
    let best = max(logits.iter().copied());
    let weights: Vec<f32> = logits.iter().map(|score| (score - best).exp()).collect();
    let total: f32 = weights.iter().sum();
    weights.iter().map(|weight| weight / total).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dot_product_includes_the_elements_after_the_last_full_block() {
        let ramp: Vec<f32> = (1..=11u8).map(f32::from).collect();
        assert_eq!(dot(&ramp, &[1.0; 11]), 66.0);
    }

    #[test]
    fn a_system_is_solved_from_its_lower_triangle() {
        let lower = vec![4.0, 0.0, 0.0, 2.0, 5.0, 0.0, 1.0, 3.0, 6.0];
        let x = cholesky_solve(lower, &[3.0, 1.0, 13.0]);
        for (found, expected) in x.iter().zip([1.0, -2.0, 3.0]) {
            assert!((found - expected).abs() < 1e-5, "{x:?}");
        }
    }

    #[test]
    fn opposite_vectors_differ_in_every_sign() {
        let up: Vec<u64> = sign_bits(&[0.5; 70]).collect();
        let down: Vec<u64> = sign_bits(&[-0.5; 70]).collect();
        assert_eq!(
            (hamming_distance(&up, &down), hamming_distance(&up, &up)),
            (70, 0)
        );
    }

    #[test]
    fn top_k_breaks_ties_by_the_lower_index() {
        assert_eq!(top_k(&[1.0, 3.0, 2.0, 3.0], 3), [1, 3, 2]);
        assert_eq!(top_k(&[1.0, 2.0], 5), [1, 0]);
    }

    #[test]
    fn large_scores_do_not_overflow_a_softmax() {
        assert_eq!(softmax(&[500.0, 500.0, 0.0]), [0.5, 0.5, 0.0]);
    }
}

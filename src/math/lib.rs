//! Numeric routines for vectors, sign bits and probabilities.
//!
//! They are a crate of their own so that a debug build can optimise them. The inner loops are also
//! compiled for AVX2, which is chosen at run time and gives the same results.

use multiversion::multiversion;

/// The sign bits of a vector of 384 dimensions, as both built-in encoders have.
const USUAL_WORDS: usize = 6;

/// Returns the dot product.
#[multiversion(targets("x86_64+avx2"))]
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    // The compiler may not reorder a sum, so it vectorises only sums that are separate.
    let (a_blocks, a_rest) = a.as_chunks::<32>();
    let (b_blocks, b_rest) = b.as_chunks::<32>();
    let mut sums = [0.0; 32];
    for (a, b) in a_blocks.iter().zip(b_blocks) {
        for lane in 0..32 {
            sums[lane] += a[lane] * b[lane];
        }
    }
    // Otherwise the compiler arranges the loop's lanes for the final sum, which makes it several times slower.
    let sums = std::hint::black_box(sums);
    let quarters = |i: usize| (sums[i] + sums[i + 8]) + (sums[i + 16] + sums[i + 24]);
    let rest = a_rest.iter().zip(b_rest).map(|(a, b)| a * b);
    std::array::from_fn::<_, 8, _>(quarters).iter().sum::<f32>() + rest.sum::<f32>()
}

/// Returns the weighted sum of the vectors, normalised to unit length.
pub fn normalized_sum(vectors: &[(&[f32], f32)]) -> Box<[f32]> {
    let mut sum = Vec::new();
    for &(vector, weight) in vectors {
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
pub fn sign_bits(vector: &[f32]) -> Vec<u64> {
    let word = |part: &[f32]| {
        part.iter()
            .fold(0, |bits, &x| bits << 1 | u64::from(x > 0.0))
    };
    vector.chunks(u64::BITS as usize).map(word).collect()
}

/// Appends to `cosines` the cosine similarity of `bits` to each of the `others`, which are stored one
/// after another. All are the sign bits of vectors with this many dimensions.
#[multiversion(targets("x86_64+avx2+popcnt"))]
pub fn push_sign_cosines(cosines: &mut Vec<f32>, bits: &[u64], others: &[u64], dimensions: usize) {
    let start = cosines.len();
    cosines.resize(start + others.len() / bits.len(), 0.0);
    for_each_distance(bits, others, |index, distance| {
        cosines[start + index] = sign_cosine(distance, dimensions);
    });
}

/// Returns the highest cosine similarity of `bits` to any of the `others`, or 0 if that is higher.
#[multiversion(targets("x86_64+avx2+popcnt"))]
pub fn best_sign_cosine(bits: &[u64], others: &[u64], dimensions: usize) -> f32 {
    let mut least = dimensions as u32 / 2;
    for_each_distance(bits, others, |_, distance| least = least.min(distance));
    sign_cosine(least, dimensions)
}

/// Calls `visit` with the index of each of the `others`, and the number of its bits that differ.
#[inline(always)]
fn for_each_distance(bits: &[u64], others: &[u64], mut visit: impl FnMut(usize, u32)) {
    let distance = |a: &[u64], b: &[u64]| a.iter().zip(b).map(|(a, b)| (a ^ b).count_ones()).sum();
    // With a length that the compiler knows, the loop over the words is unrolled.
    if let Some(bits) = bits.as_array::<USUAL_WORDS>() {
        for (index, other) in others.as_chunks::<USUAL_WORDS>().0.iter().enumerate() {
            visit(index, distance(bits, other));
        }
    } else {
        for (index, other) in others.chunks_exact(bits.len()).enumerate() {
            visit(index, distance(bits, other));
        }
    }
}

fn sign_cosine(distance: u32, dimensions: usize) -> f32 {
    1.0 - 2.0 * distance as f32 / dimensions as f32
}

/// Returns how many items each set shares with each earlier set, as the lower triangle of a square
/// matrix in row-major order. A set holds no item twice, and some item is in no set.
#[multiversion(targets("x86_64+avx2"))]
pub fn shared_counts(sets: &[&[u16]]) -> Vec<u16> {
    let size = sets.len();
    let mut counts = vec![0; size * size];
    // Each item that has been seen has a row in `flags`, which marks the sets that hold it. Rows are
    // numbered from 1.
    let mut rows = vec![0_u16; 1 << u16::BITS];
    let mut flags = vec![0_u8; size];
    for (index, set) in sets.iter().enumerate() {
        let counts = &mut counts[index * size..][..index];
        for &item in *set {
            let row = &mut rows[usize::from(item)];
            if *row == 0 {
                *row = (flags.len() / size) as u16;
                flags.resize(flags.len() + size, 0);
            } else {
                let holders = &flags[usize::from(*row) * size..];
                for (count, &holds) in counts.iter_mut().zip(holders) {
                    *count += u16::from(holds);
                }
            }
            flags[usize::from(*row) * size + index] = 1;
        }
    }
    counts
}

/// Solves `matrix * x = target` by Cholesky decomposition. The matrix must be symmetric and
/// positive definite, in row-major order. Only its lower triangle is read.
pub fn cholesky_solve(mut matrix: Vec<f32>, target: &[f32]) -> Vec<f32> {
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
pub fn top_k(values: &[f32], count: usize) -> Vec<usize> {
    // Integers sort several times faster. The high half falls as the value rises.
    let key = |(value, index): (&f32, u32)| {
        let bits = value.to_bits();
        let rank = if value.is_sign_negative() {
            bits
        } else {
            !bits & (u32::MAX >> 1)
        };
        u64::from(rank) << u32::BITS | u64::from(index)
    };
    let mut keys: Vec<u64> = values.iter().zip(0..).map(key).collect();
    if count < keys.len() {
        keys.select_nth_unstable(count);
        keys.truncate(count);
    }
    keys.sort_unstable();
    keys.into_iter().map(|key| key as u32 as usize).collect()
}

/// Returns the index of the largest value. A tie goes to the lower index.
pub fn argmax(values: &[f32]) -> Option<usize> {
    let largest = max(values.iter().copied());
    values.iter().position(|&value| value == largest)
}

/// Returns the largest value, or negative infinity if there is none.
pub fn max(values: impl IntoIterator<Item = f32>) -> f32 {
    values.into_iter().fold(f32::NEG_INFINITY, f32::max)
}

/// Returns the probability that has these log odds.
pub fn sigmoid(log_odds: f32) -> f32 {
    1.0 / (1.0 + (-log_odds).exp())
}

/// Returns the softmax of the logits times a positive factor.
pub fn softmax(logits: &[f32], factor: f32) -> Vec<f32> {
    let best = max(logits.iter().copied());
    let weights: Vec<f32> = logits
        .iter()
        .map(|score| (factor * (score - best)).exp())
        .collect();
    let total: f32 = weights.iter().sum();
    weights.iter().map(|weight| weight / total).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dot_product_includes_the_elements_after_the_last_full_block() {
        let ramp: Vec<f32> = (1..=70u8).map(f32::from).collect();
        assert_eq!(dot(&ramp, &[1.0; 70]), 2485.0);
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
        for dimensions in [70, 384, 768] {
            let [up, down] = [0.5, -0.5].map(|x| sign_bits(&vec![x; dimensions]));
            let both = [&down[..], &up[..]].concat();
            let mut cosines = vec![0.5];
            push_sign_cosines(&mut cosines, &up, &both, dimensions);
            assert_eq!(cosines, [0.5, -1.0, 1.0]);
            assert_eq!(best_sign_cosine(&up, &both, dimensions), 1.0);
            assert_eq!(best_sign_cosine(&up, &down, dimensions), 0.0);
        }
    }

    #[test]
    fn each_set_is_compared_with_the_earlier_ones() {
        let counts = shared_counts(&[&[0, 7, 65_535], &[7], &[0, 7, 9]]);
        assert_eq!(counts, [0, 0, 0, 1, 0, 0, 2, 1, 0]);
    }

    #[test]
    fn top_k_breaks_ties_by_the_lower_index() {
        assert_eq!(top_k(&[1.0, 3.0, 2.0, 3.0], 3), [1, 3, 2]);
        assert_eq!(top_k(&[-2.0, 0.0, -1.0, 0.5], 5), [3, 1, 2, 0]);
    }

    #[test]
    fn large_scores_do_not_overflow_a_softmax() {
        assert_eq!(softmax(&[500.0, 500.0, 0.0], 1.0), [0.5, 0.5, 0.0]);
    }
}

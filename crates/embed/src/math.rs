//! The arithmetic of a transformer, on slices of `f32`.

/// A matrix that borrows its numbers. Steps let one head's columns, or a transpose, be used in place.
#[derive(Clone, Copy)]
pub(crate) struct Matrix<'a> {
    values: &'a [f32],
    rows: usize,
    columns: usize,
    row_step: usize,
    column_step: usize,
}

impl<'a> Matrix<'a> {
    /// A matrix whose rows begin `row_step` values apart.
    pub fn new(values: &'a [f32], rows: usize, columns: usize, row_step: usize) -> Self {
        assert!(rows > 0 && columns > 0 && (rows - 1) * row_step + columns <= values.len());
        Self { values, rows, columns, row_step, column_step: 1 }
    }

    pub fn transposed(self) -> Self {
        let Self { values, rows, columns, row_step, column_step } = self;
        Self { values, rows: columns, columns: rows, row_step: column_step, column_step: row_step }
    }
}

/// Adds the product of `left` and `right` to `sum`, whose rows begin `row_step` values apart.
#[allow(unsafe_code)]
pub(crate) fn add_product(left: Matrix, right: Matrix, sum: &mut [f32], row_step: usize) {
    assert!(left.columns == right.rows && right.columns <= row_step);
    assert!((left.rows - 1) * row_step + right.columns <= sum.len());
    // SAFETY: `Matrix::new` and the assertions above keep every element within its slice, and the
    // rows of `sum` apart from each other.
    unsafe {
        matrixmultiply::sgemm(
            left.rows,
            left.columns,
            right.columns,
            1.0,
            left.values.as_ptr(),
            left.row_step as isize,
            left.column_step as isize,
            right.values.as_ptr(),
            right.row_step as isize,
            right.column_step as isize,
            1.0,
            sum.as_mut_ptr(),
            row_step as isize,
            1,
        );
    }
}

/// The dot product, which for vectors of length one is their cosine.
pub(crate) fn dot(left: &[f32], right: &[f32]) -> f32 {
    // Separate sums let the compiler use vector instructions.
    let ((left, left_rest), (right, right_rest)) =
        (left.as_chunks::<16>(), right.as_chunks::<16>());
    let mut sums = [0.0; 16];
    for (left, right) in left.iter().zip(right) {
        for lane in 0..16 {
            sums[lane] += left[lane] * right[lane];
        }
    }
    let rest = left_rest.iter().zip(right_rest).map(|(left, right)| left * right);
    sums.into_iter().chain(rest).sum()
}

/// Scales a vector to length one. A vector without a direction becomes zero.
pub(crate) fn normalize(vector: &mut [f32]) {
    let length = dot(vector, vector).sqrt();
    match length.is_normal() {
        true => vector.iter_mut().for_each(|value| *value /= length),
        false => vector.fill(0.0),
    }
}

/// Turns scores, each multiplied by `scale`, into shares that add up to one.
pub(crate) fn softmax(scores: &mut [f32], scale: f32) {
    let largest = scores.iter().copied().fold(f32::MIN, f32::max);
    scores.iter_mut().for_each(|score| *score = ((*score - largest) * scale).exp());
    let total: f32 = scores.iter().sum();
    scores.iter_mut().for_each(|score| *score /= total);
}

/// The Gaussian error linear unit. Its error function is formula 7.1.28 of Abramowitz and Stegun,
/// which needs no `exp` and so runs in vector instructions.
pub(crate) fn gelu(value: f32) -> f32 {
    const TERMS: [f32; 6] =
        [4.30638e-5, 2.765672e-4, 1.520143e-4, 9.270527e-3, 4.228_201e-2, 7.052_308e-2];
    let x = (value.abs() * std::f32::consts::FRAC_1_SQRT_2).min(6.0);
    let base = 1.0 + TERMS.iter().fold(0.0, |sum, term| (sum + term) * x);
    let error_function = 1.0 - 1.0 / (0..4).fold(base, |power, _| power * power);
    0.5 * (value + value.abs() * error_function)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gelu_has_its_known_values() {
        let known = [(-50.0, 0.0), (-1.0, -0.158_655), (0.5, 0.345_731), (3.0, 2.995_95)];
        for (input, expected) in known {
            assert!((gelu(input) - expected).abs() < 1e-5, "{input}: {}", gelu(input));
        }
    }

    #[test]
    fn a_product_takes_columns_and_transposes_in_place() {
        let values = [1.0, 2.0, 9.0, 3.0, 4.0];
        let (matrix, mut sum) = (Matrix::new(&values, 2, 2, 3), [1.0; 4]);
        add_product(matrix, matrix.transposed(), &mut sum, 2);
        assert_eq!(sum, [6.0, 12.0, 12.0, 26.0]);
    }

    #[test]
    fn vectors_are_scaled_to_length_one_or_to_zero() {
        let (mut long, mut broken) = ([2.0; 25], [f32::NAN, 1.0]);
        normalize(&mut long);
        normalize(&mut broken);
        assert_eq!((long, broken), ([0.2; 25], [0.0; 2]));
    }
}

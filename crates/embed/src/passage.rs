//! What a model makes of a text: in full for a query, and compact for a text that is kept.

use crate::math::normalize;

/// The most tokens of a text that are matched one by one. A description says most in its start.
const KEPT_TOKENS: usize = 64;

/// A text's vector and, from a model in this process, a vector for each of its tokens.
pub struct Embedding {
    pub(crate) vector: Vec<f32>,
    pub(crate) tokens: Vec<u32>,
    /// A row of length one for each token.
    pub(crate) rows: Vec<f32>,
}

impl Embedding {
    /// The embedding of a model that gives only the text's vector.
    pub fn from_vector(vector: Vec<f32>) -> Self {
        Self::new(vector, &[], &[])
    }

    pub(crate) fn new(mut vector: Vec<f32>, tokens: &[u32], rows: &[f32]) -> Self {
        let tokens = tokens[..tokens.len().min(KEPT_TOKENS)].to_vec();
        let mut rows = rows[..tokens.len() * vector.len()].to_vec();
        rows.chunks_mut(vector.len().max(1)).for_each(normalize);
        normalize(&mut vector);
        Self { vector, tokens, rows }
    }

    /// The text's vector, which has length one.
    pub fn vector(&self) -> &[f32] {
        &self.vector
    }
}

/// An embedding that keeps only the sign of each value of its tokens. That takes a thirty-second
/// of the memory, and ranks as well.
#[derive(Debug, PartialEq)]
pub struct Passage {
    pub(crate) vector: Vec<f32>,
    pub(crate) tokens: Vec<u32>,
    /// A bit for each value, with each token's beginning in a new byte.
    signs: Vec<u8>,
}

impl From<Embedding> for Passage {
    fn from(Embedding { vector, tokens, rows }: Embedding) -> Self {
        let byte =
            |values: &[f32]| values.iter().rfold(0, |bits, it| bits << 1 | u8::from(*it > 0.0));
        let signs =
            rows.chunks(vector.len().max(1)).flat_map(|row| row.chunks(8).map(byte)).collect();
        Self { vector, tokens, signs }
    }
}

impl Passage {
    /// Appends a row for each token. Its product with a row of length one estimates their cosine.
    pub(crate) fn unpack(&self, rows: &mut Vec<f32>) {
        let width = self.vector.len();
        // Signs keep √(2/π) of a normally distributed vector's direction.
        let size = (std::f32::consts::FRAC_PI_2 / width as f32).sqrt();
        let nibbles: [[f32; 4]; 16] = std::array::from_fn(|bits| {
            [1, 2, 4, 8].map(|bit| if bits & bit == 0 { -size } else { size })
        });
        for token in self.signs.chunks(width.div_ceil(8).max(1)) {
            let end = rows.len() + width;
            for byte in token.iter().map(|byte| usize::from(*byte)) {
                rows.extend_from_slice([nibbles[byte & 15], nibbles[byte >> 4]].as_flattened());
            }
            rows.truncate(end);
        }
    }

    /// The passage in a form for a file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let counts = [self.vector.len() as u32, self.tokens.len() as u32].into_iter();
        let words =
            counts.chain(self.vector.iter().map(|it| it.to_bits())).chain(self.tokens.clone());
        words.flat_map(u32::to_le_bytes).chain(self.signs.iter().copied()).collect()
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let mut words = bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word));
        let (width, count) = (words.next()? as usize, words.next()? as usize);
        let vector: Vec<_> = words.by_ref().take(width).map(f32::from_bits).collect();
        let tokens: Vec<_> = words.take(count).collect();
        let signs = bytes[4 * (2 + vector.len() + tokens.len())..].to_vec();
        let is_whole = (vector.len(), tokens.len()) == (width, count)
            && Some(signs.len()) == count.checked_mul(width.div_ceil(8));
        is_whole.then_some(Self { vector, tokens, signs })
    }
}

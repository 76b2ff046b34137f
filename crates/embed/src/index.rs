//! Scores tools against a query.
//!
//! The cosine of whole texts finds candidates, but blurs a rare word among common ones. So the best
//! are also matched token by token, as BERTScore does: how much of the query the tool has, and how
//! much of the tool's name the query has.

use std::collections::HashMap;
use std::sync::Arc;

use crate::math::{Matrix, add_product, dot, normalize};
use crate::passage::{Embedding, Passage};

/// How many candidates are matched token by token. It is more than any search returns.
const CANDIDATES: usize = 64;
/// The weights of the two matches of tokens, beside 1 for the cosine of whole texts.
const QUERY_WEIGHT: f32 = 2.0;
const NAME_WEIGHT: f32 = 0.5;
/// What the best match of words adds, in standard deviations of the cosines. Models differ too much
/// in the range of their cosines for a fixed amount.
const WORD_WEIGHT: f32 = 3.0;

/// The passages of one tool: its name, and its whole description.
pub type Document = [Arc<Passage>; 2];

/// The tools of one catalog.
pub struct Index {
    documents: Vec<Document>,
    /// For each tool, the direction between those of its passages.
    vectors: Vec<f32>,
    width: usize,
    /// How many tools have each token.
    frequencies: HashMap<u32, u32>,
}

impl Index {
    /// `None` if the vectors differ in size, and so come from different models.
    pub fn new(documents: Vec<Document>) -> Option<Self> {
        let width = documents.first().map_or(0, |[name, _]| name.vector.len());
        let (mut vectors, mut frequencies) = (Vec::new(), HashMap::new());
        for [name, whole] in &documents {
            if width == 0 || [name, whole].iter().any(|it| it.vector.len() != width) {
                return None;
            }
            let start = vectors.len();
            vectors.extend(name.vector.iter().zip(&whole.vector).map(|(a, b)| a + b));
            normalize(&mut vectors[start..]);
            let mut tokens = [&name.tokens[..], &whole.tokens].concat();
            tokens.sort_unstable();
            tokens.dedup();
            tokens.into_iter().for_each(|token| *frequencies.entry(token).or_default() += 1);
        }
        Some(Self { documents, vectors, width, frequencies })
    }

    /// Whether `query` comes from a model with vectors of this index's size.
    pub fn fits(&self, query: &Embedding) -> bool {
        self.documents.is_empty() || query.vector.len() == self.width
    }

    /// A score for each tool, which is above zero exactly for those that `admits` takes. `words`
    /// has each tool's score in a search by words.
    pub fn scores(
        &self,
        query: &Embedding,
        words: &[f32],
        admits: impl Fn(usize) -> bool,
    ) -> Vec<f32> {
        let rows = self.vectors.chunks(self.width.max(1));
        let cosines: Vec<f32> = rows.map(|row| dot(row, &query.vector)).collect();
        let mean = cosines.iter().sum::<f32>() / cosines.len() as f32;
        let variance =
            cosines.iter().map(|it| (it - mean).powi(2)).sum::<f32>() / cosines.len() as f32;
        let best_words = words.iter().copied().fold(f32::EPSILON, f32::max);
        let weight = WORD_WEIGHT * variance.sqrt().max(1e-3) / best_words;
        // A cosine is at least -1.
        let score =
            |(at, (cosine, words))| if admits(at) { 2.0 + cosine + weight * words } else { 0.0 };
        let mut scores: Vec<f32> = cosines.iter().zip(words).enumerate().map(score).collect();

        let mut best: Vec<usize> = (0..scores.len()).filter(|at| scores[*at] > 0.0).collect();
        if best.len() > CANDIDATES {
            best.select_nth_unstable_by(CANDIDATES, |a, b| {
                scores[*b].total_cmp(&scores[*a]).then(a.cmp(b))
            });
        }
        for at in best.into_iter().take(CANDIDATES).filter(|_| self.fits(query)) {
            scores[at] += self.match_tokens(query, &self.documents[at]).max(0.0);
        }
        scores
    }

    fn match_tokens(&self, query: &Embedding, [name, whole]: &Document) -> f32 {
        let (asked, known) = (query.tokens.len(), name.tokens.len() + whole.tokens.len());
        if asked == 0 || known == 0 {
            return 0.0;
        }
        let (mut rows, mut cosines) =
            (Vec::with_capacity(known * self.width), vec![0.0; asked * known]);
        name.unpack(&mut rows);
        whole.unpack(&mut rows);
        let matrix = |rows, count| Matrix::new(rows, count, self.width, self.width);
        add_product(
            matrix(&query.rows, asked),
            matrix(&rows, known).transposed(),
            &mut cosines,
            known,
        );
        let of_query = cosines.chunks(known).map(|row| row.iter().copied().fold(0.0, f32::max));
        let of_name =
            (0..known).map(|at| cosines[at..].iter().step_by(known).copied().fold(0.0, f32::max));
        QUERY_WEIGHT * self.weighted_mean(&query.tokens, of_query)
            + NAME_WEIGHT * self.weighted_mean(&name.tokens, of_name)
    }

    /// The mean of the tokens' matches, in which a token that few tools have counts for more.
    fn weighted_mean(&self, tokens: &[u32], matches: impl Iterator<Item = f32>) -> f32 {
        let rarity = |token| {
            let tools = self.frequencies.get(token).copied().unwrap_or(0);
            (self.documents.len() as f32 / (tools + 1) as f32).ln_1p()
        };
        let weights: Vec<f32> = tokens.iter().map(rarity).collect();
        let total: f32 = weights.iter().zip(matches).map(|(weight, it)| weight * it).sum();
        total / weights.iter().sum::<f32>().max(f32::EPSILON)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A text whose own vector is always the same, with one token in this direction.
    fn text(token: u32, direction: [f32; 3]) -> Embedding {
        Embedding::new(vec![1.0; 3], &[token], &direction)
    }

    fn document(token: u32, direction: [f32; 3]) -> Document {
        let kept = Passage::from(text(token, direction)).to_bytes();
        assert_eq!(Passage::from_bytes(&kept[..kept.len() - 1]), None);
        [(); 2].map(|()| Passage::from_bytes(&kept).unwrap().into())
    }

    #[test]
    fn tokens_and_words_tell_apart_tools_with_the_same_vector() {
        let (near, far) = ([1.0, -1.0, 1.0], [-1.0, 1.0, 1.0]);
        let tools = vec![document(1, far), document(2, near), document(1, far), document(2, near)];
        let index = Index::new(tools).unwrap();
        let scores = index.scores(&text(3, [0.9, -0.2, 0.3]), &[0.0, 0.0, 5.0, 0.0], |at| at != 3);
        assert!(scores[1] > scores[2] && scores[2] > scores[0] && scores[0] > 0.0, "{scores:?}");
        assert_eq!(scores[3], 0.0);
        assert!(!index.fits(&Embedding::from_vector(vec![1.0; 4])));
    }
}

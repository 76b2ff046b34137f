//! The BERT encoder. Texts are laid end to end, so that no time goes on padding.

use serde::Deserialize;

use crate::error::ModelError;
use crate::math::{Matrix, add_product, dot, gelu, softmax};
use crate::weights::Weights;

/// The keys of `config.json` that give the encoder's shape.
#[derive(Deserialize)]
pub(crate) struct Shape {
    pub hidden_size: usize,
    pub max_position_embeddings: usize,
    intermediate_size: usize,
    layer_norm_eps: f32,
    num_attention_heads: usize,
    num_hidden_layers: usize,
    type_vocab_size: usize,
    vocab_size: usize,
}

/// A dense layer.
struct Linear {
    /// One row for each input.
    weights: Vec<f32>,
    bias: Vec<f32>,
}

impl Linear {
    fn load(file: &Weights, name: &str, inputs: usize, outputs: usize) -> Result<Self, ModelError> {
        let stored = &file.get(&format!("{name}.weight"), &[outputs, inputs])?;
        let row = |input| (0..outputs).map(move |output| stored[output * inputs + input]);
        let bias = file.get(&format!("{name}.bias"), &[outputs])?;
        Ok(Self { weights: (0..inputs).flat_map(row).collect(), bias })
    }

    fn apply(&self, states: &[f32]) -> Vec<f32> {
        let (inputs, outputs) = (self.weights.len() / self.bias.len(), self.bias.len());
        let rows = states.len() / inputs;
        let mut result = self.bias.repeat(rows);
        let weights = Matrix::new(&self.weights, inputs, outputs, outputs);
        add_product(Matrix::new(states, rows, inputs, inputs), weights, &mut result, outputs);
        result
    }
}

/// Layer normalisation.
struct Norm {
    scale: Vec<f32>,
    bias: Vec<f32>,
    epsilon: f32,
}

impl Norm {
    fn load(file: &Weights, name: &str, shape: &Shape) -> Result<Self, ModelError> {
        let part = |part| file.get(&format!("{name}.LayerNorm.{part}"), &[shape.hidden_size]);
        Ok(Self { scale: part("weight")?, bias: part("bias")?, epsilon: shape.layer_norm_eps })
    }

    /// Adds `update` to `states`, and normalises each row.
    fn add(&self, states: &mut [f32], update: &[f32]) {
        states.iter_mut().zip(update).for_each(|(state, update)| *state += update);
        let width = self.scale.len();
        for row in states.chunks_exact_mut(width) {
            let mean = row.iter().sum::<f32>() / width as f32;
            row.iter_mut().for_each(|value| *value -= mean);
            let factor = (dot(row, row) / width as f32 + self.epsilon).sqrt().recip();
            for (value, (scale, bias)) in row.iter_mut().zip(self.scale.iter().zip(&self.bias)) {
                *value = *value * factor * scale + bias;
            }
        }
    }
}

/// One round of attention and of the feed-forward network.
struct Layer {
    query: Linear,
    key: Linear,
    value: Linear,
    attended: Linear,
    attended_norm: Norm,
    widen: Linear,
    narrow: Linear,
    output_norm: Norm,
}

impl Layer {
    fn load(file: &Weights, number: usize, shape: &Shape) -> Result<Self, ModelError> {
        let (width, wide) = (shape.hidden_size, shape.intermediate_size);
        let name = |part| format!("encoder.layer.{number}.{part}");
        let linear = |part, inputs, outputs| Linear::load(file, &name(part), inputs, outputs);
        Ok(Self {
            query: linear("attention.self.query", width, width)?,
            key: linear("attention.self.key", width, width)?,
            value: linear("attention.self.value", width, width)?,
            attended: linear("attention.output.dense", width, width)?,
            attended_norm: Norm::load(file, &name("attention.output"), shape)?,
            widen: linear("intermediate.dense", width, wide)?,
            narrow: linear("output.dense", wide, width)?,
            output_norm: Norm::load(file, &name("output"), shape)?,
        })
    }

    fn apply(&self, states: &mut [f32], texts: &[Vec<u32>], shape: &Shape) {
        let attended = self.attend(states, texts, shape);
        self.attended_norm.add(states, &self.attended.apply(&attended));
        let mut wide = self.widen.apply(states);
        wide.iter_mut().for_each(|value| *value = gelu(*value));
        self.output_norm.add(states, &self.narrow.apply(&wide));
    }

    /// Lets each token attend to the tokens of its own text.
    fn attend(&self, states: &[f32], texts: &[Vec<u32>], shape: &Shape) -> Vec<f32> {
        let (width, head) = (shape.hidden_size, shape.hidden_size / shape.num_attention_heads);
        let parts = [&self.query, &self.key, &self.value].map(|part| part.apply(states));
        let (mut attended, mut start) = (vec![0.0; states.len()], 0);
        for tokens in texts.iter().map(Vec::len) {
            for at in (start..start + width).step_by(head) {
                let [query, key, value] =
                    parts.each_ref().map(|part| Matrix::new(&part[at..], tokens, head, width));
                let mut shares = vec![0.0; tokens * tokens];
                add_product(query, key.transposed(), &mut shares, tokens);
                let scale = (head as f32).sqrt().recip();
                shares.chunks_exact_mut(tokens).for_each(|row| softmax(row, scale));
                let shares = Matrix::new(&shares, tokens, tokens, tokens);
                add_product(shares, value, &mut attended[at..], width);
            }
            start += tokens * width;
        }
        attended
    }
}

/// The encoder with its weights.
pub(crate) struct Bert {
    pub shape: Shape,
    words: Vec<f32>,
    positions: Vec<f32>,
    token_types: Vec<f32>,
    norm: Norm,
    layers: Vec<Layer>,
}

impl Bert {
    pub fn load(shape: Shape, file: &Weights) -> Result<Self, ModelError> {
        let (width, heads) = (shape.hidden_size, shape.num_attention_heads);
        let sizes = [width, shape.intermediate_size, shape.type_vocab_size];
        if sizes.contains(&0) || !width.is_multiple_of(heads) || shape.max_position_embeddings < 8 {
            return Err(ModelError::file("config.json", "its sizes do not fit together"));
        }
        let table =
            |name, rows| file.get(&format!("embeddings.{name}_embeddings.weight"), &[rows, width]);
        let layers = (0..shape.num_hidden_layers).map(|number| Layer::load(file, number, &shape));
        Ok(Self {
            words: table("word", shape.vocab_size)?,
            positions: table("position", shape.max_position_embeddings)?,
            token_types: table("token_type", shape.type_vocab_size)?,
            norm: Norm::load(file, "embeddings", &shape)?,
            layers: layers.collect::<Result<_, _>>()?,
            shape,
        })
    }

    /// A row of `hidden_size` values for each token of each text.
    pub fn encode(&self, texts: &[Vec<u32>]) -> Result<Vec<f32>, ModelError> {
        let (width, mut states, mut places) = (self.shape.hidden_size, Vec::new(), Vec::new());
        let misfit = || ModelError::Tokenizer("it does not belong to these weights".to_owned());
        for text in texts {
            let positions = self.positions.get(..text.len() * width).filter(|it| !it.is_empty());
            let first_type = self.token_types[..width].iter().cycle();
            places.extend(positions.ok_or_else(misfit)?.iter().zip(first_type).map(|(a, b)| a + b));
            for token in text {
                let word = self.words.chunks_exact(width).nth(*token as usize);
                states.extend_from_slice(word.ok_or_else(misfit)?);
            }
        }
        self.norm.add(&mut states, &places);
        for layer in self.layers.iter().filter(|_| !texts.is_empty()) {
            layer.apply(&mut states, texts, &self.shape);
        }
        Ok(states)
    }
}

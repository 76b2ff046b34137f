//! A model's folder, and the way from a text to its vector.

use std::fs;
use std::path::Path;

use serde_json::Value;
use tokenizers::{EncodeOptions, Override, Tokenizer, TruncationParams};

use crate::bert::{Bert, Shape};
use crate::error::ModelError;
use crate::passage::Embedding;
use crate::weights::{self, Weights};

const CONFIG: &str = "config.json";
const TOKENIZER: &str = "tokenizer.json";
const POOLING: &str = "1_Pooling/config.json";

/// The files that a model's folder must have.
pub const REQUIRED_FILES: [&str; 3] = [CONFIG, TOKENIZER, weights::FILE];
/// The files that are read if they are there.
pub const OPTIONAL_FILES: [&str; 1] = [POOLING];

/// How much of a text is read. Sentence models are trained on texts of this length.
const MAX_TOKENS: usize = 128;

/// A sentence-embedding model, ready to run.
pub struct Model {
    tokenizer: Tokenizer,
    options: EncodeOptions,
    bert: Bert,
    /// Whether a text's vector is its first token's, and not the mean of all.
    pools_first_token: bool,
}

impl Model {
    /// Refuses a model that cannot be run. It reads only the config, so it can precede the download
    /// of the weights.
    pub fn check(folder: &Path) -> Result<(), ModelError> {
        read_shape(folder).map(drop)
    }

    /// Loads the model in `folder`.
    pub fn load(folder: &Path) -> Result<Self, ModelError> {
        let shape = read_shape(folder)?;
        let tokenizer = tokenizers::from_bytes(read(folder, TOKENIZER)?)
            .map_err(|error| ModelError::file(TOKENIZER, error))?;
        let mut options = EncodeOptions::default();
        options.padding = Override::Off;
        options.truncation =
            TruncationParams::new(shape.max_position_embeddings.min(MAX_TOKENS)).into();
        let pooling = read_json(folder, POOLING).unwrap_or_default();
        let bert = Bert::load(shape, &Weights::parse(&read(folder, weights::FILE)?)?)?;
        let pools_first_token = pooling["pooling_mode_cls_token"] == true;
        Ok(Self { tokenizer, options, bert, pools_first_token })
    }

    /// An embedding for each text.
    pub fn embed(&self, texts: &[String]) -> Result<Vec<Embedding>, ModelError> {
        let texts = texts.iter().map(|text| self.tokens(text)).collect::<Result<Vec<_>, _>>()?;
        let (states, width) = (self.bert.encode(&texts)?, self.bert.shape.hidden_size);
        let mut rest = &states[..];
        let pool = |text: &Vec<u32>| {
            let (mut sum, own) = (vec![0.0; width], rest.split_off(..text.len() * width));
            let own = own.unwrap_or_default();
            for row in own.chunks(width).take(if self.pools_first_token { 1 } else { text.len() }) {
                sum.iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
            }
            // The first and the last token only mark the ends of the text.
            let inner = text.get(1..text.len() - 1).unwrap_or_default();
            Embedding::new(sum, inner, &own[width..])
        };
        Ok(texts.iter().map(pool).collect())
    }

    fn tokens(&self, text: &str) -> Result<Vec<u32>, ModelError> {
        let encoded = self.tokenizer.encode(text, &self.options).wait();
        let encoded = encoded.map_err(|error| ModelError::Tokenizer(error.to_string()))?;
        Ok(encoded.iter().flat_map(|it| it.ids()).copied().collect())
    }
}

fn read_shape(folder: &Path) -> Result<Shape, ModelError> {
    let config = read_json(folder, CONFIG)?;
    let usual =
        [("model_type", "bert"), ("hidden_act", "gelu"), ("position_embedding_type", "absolute")];
    for (key, expected) in usual {
        if let Some(found) = config[key].as_str().filter(|found| *found != expected) {
            return Err(ModelError::Unsupported(format!("its {key} is {found:?}")));
        }
    }
    serde_json::from_value(config).map_err(|error| ModelError::file(CONFIG, error))
}

fn read(folder: &Path, file: &'static str) -> Result<Vec<u8>, ModelError> {
    fs::read(folder.join(file)).map_err(|error| ModelError::file(file, error))
}

fn read_json(folder: &Path, file: &'static str) -> Result<Value, ModelError> {
    serde_json::from_slice(&read(folder, file)?).map_err(|error| ModelError::file(file, error))
}

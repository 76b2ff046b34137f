//! Reads a model's tensors, and checks each against the shape that its config implies.

use safetensors::{Dtype, SafeTensors};

use crate::error::ModelError;

pub(crate) const FILE: &str = "model.safetensors";

/// The tensors of one file.
pub(crate) struct Weights<'a>(SafeTensors<'a>);

impl<'a> Weights<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, ModelError> {
        SafeTensors::deserialize(bytes).map(Self).map_err(|error| ModelError::file(FILE, error))
    }

    /// The values of a tensor, row by row. A model with a head keeps its encoder under `bert.`.
    pub fn get(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>, ModelError> {
        let tensor = self.0.tensor(name).or_else(|_| self.0.tensor(&format!("bert.{name}")));
        let tensor = tensor.map_err(|_| ModelError::file(FILE, format!("it lacks {name}")))?;
        if tensor.shape() != shape {
            let reason = format!("{name} is {:?}, and config.json says {shape:?}", tensor.shape());
            return Err(ModelError::file(FILE, reason));
        }
        let bytes = tensor.data();
        let halves = || bytes.as_chunks().0.iter().map(|pair| u16::from_le_bytes(*pair));
        Ok(match tensor.dtype() {
            Dtype::F32 => bytes.as_chunks().0.iter().map(|it| f32::from_le_bytes(*it)).collect(),
            Dtype::F16 => halves().map(from_half).collect(),
            Dtype::BF16 => halves().map(|bits| f32::from_bits(u32::from(bits) << 16)).collect(),
            other => return Err(ModelError::Unsupported(format!("its weights are {other:?}"))),
        })
    }
}

/// Widens a finite IEEE half. Moving its bits leaves the exponent 112 too low.
fn from_half(bits: u16) -> f32 {
    let magnitude = f32::from_bits(u32::from(bits & 0x7fff) << 13) * 2_f32.powi(112);
    if bits & 0x8000 == 0 { magnitude } else { -magnitude }
}

#[cfg(test)]
mod tests {
    #[test]
    fn halves_keep_their_values() {
        let widened = [0x3c00, 0xc100, 0, 1].map(super::from_half);
        assert_eq!(widened, [1.0, -2.5, 0.0, 2_f32.powi(-24)]);
    }
}

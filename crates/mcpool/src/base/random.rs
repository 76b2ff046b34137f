//! Ids that cannot be guessed.

use std::io;

/// 128 random bits, in hex.
pub fn random_id() -> io::Result<String> {
    let mut bytes = [0; 16];
    aws_lc_rs::rand::fill(&mut bytes).map_err(io::Error::other)?;
    Ok(hex::encode(bytes))
}

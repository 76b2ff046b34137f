//! Decompressing a response's body in pieces, so that the reader's limits apply to the result.

use brotli_decompressor::{BrotliDecompressStream, BrotliResult, BrotliState, StandardAlloc};
use bytes::{Buf, Bytes};
use flate2::{Decompress, FlushDecompress, Status};

use super::Cause;
use crate::base::redact::shorten;

/// The most bytes of one piece, however well the input is compressed.
const PIECE_BYTES: usize = 32 * 1024;
/// The window of gzip and deflate, as a power of two.
const WINDOW_BITS: u8 = 15;

enum Decoder {
    /// `deflate`, until its first byte shows whether it has zlib's header. Servers differ on that.
    UndecidedDeflate,
    Flate(Decompress),
    Brotli(Box<BrotliState<StandardAlloc, StandardAlloc, StandardAlloc>>),
    /// The `Content-Encoding` that mcpool cannot read.
    Unknown(String),
    Finished,
}

/// Decompresses one body as it arrives.
pub(super) struct Decompressor {
    decoder: Decoder,
    input: Bytes,
}

impl Decompressor {
    /// A decompressor for this `Content-Encoding`. `None` if the body is not compressed.
    pub fn for_encoding(encoding: &str) -> Option<Box<Self>> {
        let decoder = match &*encoding.trim().to_ascii_lowercase() {
            // Some servers put the character set here.
            "" | "identity" | "none" | "utf-8" | "utf8" => return None,
            "gzip" | "x-gzip" => Decoder::Flate(Decompress::new_gzip(WINDOW_BITS)),
            "deflate" => Decoder::UndecidedDeflate,
            "br" => {
                let alloc = StandardAlloc::default();
                Decoder::Brotli(Box::new(BrotliState::new_strict(alloc, alloc, alloc)))
            }
            other => Decoder::Unknown(shorten(other, 40)),
        };
        Some(Box::new(Self { decoder, input: Bytes::new() }))
    }

    /// Gives the next input, after [`next_piece`](Self::next_piece) has returned `None`.
    pub fn push(&mut self, input: Bytes) {
        self.input = input;
    }

    /// The next piece of the body, or `None` if that takes more input.
    pub fn next_piece(&mut self) -> Result<Option<Bytes>, Cause> {
        let mut piece = vec![0; PIECE_BYTES];
        loop {
            let (read, written) = self.decode(&mut piece)?;
            self.input.advance(read);
            if written > 0 {
                return Ok(Some(Bytes::copy_from_slice(&piece[..written])));
            } else if read == 0 {
                return Ok(None);
            }
        }
    }

    /// Decodes some of the input. Returns the bytes read and the bytes written.
    fn decode(&mut self, output: &mut [u8]) -> Result<(usize, usize), Cause> {
        let damaged = || Cause::Broken("its compressed response is damaged".to_owned());
        let input = &self.input[..];
        let (read, written, is_finished) = match &mut self.decoder {
            Decoder::Finished => (0, 0, true),
            Decoder::UndecidedDeflate | Decoder::Unknown(_) if input.is_empty() => (0, 0, false),
            Decoder::UndecidedDeflate => {
                self.decoder = Decoder::Flate(Decompress::new(input[0] & 0x0f == 8));
                return self.decode(output);
            }
            Decoder::Unknown(encoding) => {
                return Err(Cause::Protocol(format!(
                    "it answers with the Content-Encoding {encoding:?}, and mcpool reads only gzip, \
                     deflate and br; put `Accept-Encoding: identity` in `headers`"
                )));
            }
            Decoder::Flate(flate) => {
                let before = (flate.total_in(), flate.total_out());
                let status = flate.decompress(input, output, FlushDecompress::None);
                let (read, written) = (flate.total_in() - before.0, flate.total_out() - before.1);
                (
                    read as usize,
                    written as usize,
                    status.map_err(|_| damaged())? == Status::StreamEnd,
                )
            }
            Decoder::Brotli(state) => {
                let (mut unread, mut room) = (input.len(), output.len());
                let (mut read, mut written) = (0, 0);
                let result = BrotliDecompressStream(
                    &mut unread,
                    &mut read,
                    input,
                    &mut room,
                    &mut written,
                    output,
                    &mut 0,
                    state,
                );
                if matches!(result, BrotliResult::ResultFailure) {
                    return Err(damaged());
                }
                (read, written, matches!(result, BrotliResult::ResultSuccess))
            }
        };
        if is_finished {
            self.decoder = Decoder::Finished;
        }
        Ok((read, written))
    }
}

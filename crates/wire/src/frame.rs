//! Outgoing bytes, kept in pieces so that a large payload is never copied.

use std::io::IoSlice;
use std::ops::Range;

use bytes::{Buf, Bytes};
use smallvec::SmallVec;

/// The length from which bytes are shared instead of copied. Below it, copying costs less than one
/// more piece in a vectored write.
const SHARE_FROM: usize = 4096;

/// Bytes to send.
#[derive(Clone, Debug, Default)]
pub struct Frame {
    /// No piece is empty.
    pieces: SmallVec<[Bytes; 1]>,
}

impl Frame {
    /// The bytes in one piece.
    pub fn into_bytes(mut self) -> Bytes {
        match self.pieces.len() {
            0 | 1 => self.pieces.pop().unwrap_or_default(),
            _ => self.pieces.concat().into(),
        }
    }

    /// Keeps `guard` alive until the frame has been written or dropped.
    pub fn with_guard(mut self, guard: impl Send + 'static) -> Self {
        struct Guarded<G>(Bytes, G);
        impl<G> AsRef<[u8]> for Guarded<G> {
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }
        // The largest piece is the one that is passed on by reference.
        if let Some(piece) = self.pieces.iter_mut().max_by_key(|piece| piece.len()) {
            *piece = Bytes::from_owner(Guarded(std::mem::take(piece), guard));
        }
        self
    }

    /// The pieces, in order.
    pub fn pieces(&self) -> &[Bytes] {
        &self.pieces
    }
}

impl From<Bytes> for Frame {
    fn from(bytes: Bytes) -> Self {
        Self { pieces: Some(bytes).into_iter().filter(|bytes| !bytes.is_empty()).collect() }
    }
}

impl From<Vec<u8>> for Frame {
    fn from(bytes: Vec<u8>) -> Self {
        Bytes::from(bytes).into()
    }
}

impl Buf for Frame {
    fn remaining(&self) -> usize {
        self.pieces.iter().map(Bytes::len).sum()
    }

    fn chunk(&self) -> &[u8] {
        self.pieces.first().map_or(&[], |piece| piece)
    }

    fn chunks_vectored<'a>(&'a self, slices: &mut [IoSlice<'a>]) -> usize {
        for (slice, piece) in slices.iter_mut().zip(&self.pieces) {
            *slice = IoSlice::new(piece);
        }
        slices.len().min(self.pieces.len())
    }

    fn advance(&mut self, mut count: usize) {
        let mut spent = 0;
        for piece in &mut self.pieces {
            if count < piece.len() {
                piece.advance(count);
                break;
            }
            count -= piece.len();
            spent += 1;
        }
        self.pieces.drain(..spent);
    }
}

/// Builds a [`Frame`].
#[derive(Default)]
pub struct FrameBuilder {
    frame: Frame,
    /// The bytes copied since the last shared piece.
    tail: Vec<u8>,
}

impl FrameBuilder {
    /// A builder that is sized for a copy of a message of `len` bytes, plus `extra` new bytes.
    pub fn for_copy_of(len: usize, extra: usize) -> Self {
        let copied = if len < SHARE_FROM { len } else { 128 };
        Self { frame: Frame::default(), tail: Vec::with_capacity(copied + extra) }
    }

    /// Appends a copy.
    #[inline]
    pub fn push(&mut self, bytes: &[u8]) -> &mut Self {
        self.tail.extend_from_slice(bytes);
        self
    }

    /// Appends part of `bytes`, by reference if it is large.
    #[inline]
    pub fn share(&mut self, bytes: &Bytes, range: Range<usize>) -> &mut Self {
        if range.len() < SHARE_FROM {
            return self.push(&bytes[range]);
        }
        self.flush_tail();
        self.frame.pieces.push(bytes.slice(range));
        self
    }

    /// Appends another frame.
    pub fn append(&mut self, frame: &Frame) -> &mut Self {
        for piece in &frame.pieces {
            self.share(piece, 0..piece.len());
        }
        self
    }

    /// The frame.
    pub fn finish(mut self) -> Frame {
        self.flush_tail();
        self.frame
    }

    fn flush_tail(&mut self) {
        if !self.tail.is_empty() {
            self.frame.pieces.push(std::mem::take(&mut self.tail).into());
        }
    }
}

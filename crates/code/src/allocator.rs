//! Counts a script's memory.
//!
//! QuickJS's own limit throws an error that a script can catch. Here, passing the limit stops the
//! script. Large blocks are also refused to a script that was stopped for another reason, since
//! QuickJS looks for an interruption only every 10,000 steps, and such steps are the slow ones.

#![allow(unsafe_code)]

use std::ptr::null_mut;
use std::sync::Arc;

use rquickjs::allocator::{Allocator, RustAllocator};

use crate::limits::ScriptError;
use crate::usage::ScriptUsage;

/// The largest block that a stopped script still gets, so that the engine can unwind.
const SMALL_BLOCK_BYTES: usize = 64 * 1024;
/// How far small blocks may take a stopped script past its limit.
const UNWIND_BYTES: usize = 16 << 20;

/// The global allocator, within a script's limit.
pub(crate) struct Metered {
    usage: Arc<ScriptUsage>,
    used: usize,
}

impl Metered {
    pub fn new(usage: Arc<ScriptUsage>) -> Self {
        Self { usage, used: 0 }
    }

    /// Runs `allocate` if a block of `size` may replace one of `old_size`.
    fn grant(&mut self, size: usize, old_size: usize, allocate: impl Fn() -> *mut u8) -> *mut u8 {
        let limit = self.usage.limits.memory_bytes;
        let total = (self.used - old_size).saturating_add(size);
        if total > limit {
            self.usage.stop(ScriptError::Memory(limit));
        }
        let is_small = size <= SMALL_BLOCK_BYTES && total <= limit.saturating_add(UNWIND_BYTES);
        if self.usage.stop_reason().is_some() && !is_small && size > old_size {
            return null_mut();
        }
        let block = allocate();
        if !block.is_null() {
            // SAFETY: `RustAllocator` has just made the block.
            self.used = self.used - old_size + unsafe { RustAllocator::usable_size(block) };
        }
        block
    }
}

// SAFETY: every block comes from `RustAllocator` and goes back to it, and a refusal is null.
unsafe impl Allocator for Metered {
    fn alloc(&mut self, size: usize) -> *mut u8 {
        self.grant(size, 0, || RustAllocator.alloc(size))
    }

    fn calloc(&mut self, count: usize, size: usize) -> *mut u8 {
        self.grant(count.saturating_mul(size), 0, || RustAllocator.calloc(count, size))
    }

    unsafe fn dealloc(&mut self, block: *mut u8) {
        // SAFETY: the caller passes a live block of this allocator.
        unsafe {
            self.used -= RustAllocator::usable_size(block);
            RustAllocator.dealloc(block);
        }
    }

    unsafe fn realloc(&mut self, block: *mut u8, size: usize) -> *mut u8 {
        if block.is_null() {
            return self.alloc(size);
        }
        // SAFETY: the caller passes a live block of this allocator.
        unsafe {
            let old_size = RustAllocator::usable_size(block);
            self.grant(size, old_size, || RustAllocator.realloc(block, size))
        }
    }

    unsafe fn usable_size(block: *mut u8) -> usize {
        // SAFETY: the caller passes a live block of this allocator.
        unsafe { RustAllocator::usable_size(block) }
    }
}

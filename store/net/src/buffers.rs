//! Buffers the size of a block, used again and again. The allocator would hand each back to the kernel, and the
//! faults of a fresh one cost more than filling it does.

use std::sync::Mutex;

use bytes::Bytes;
use wasmill_model::pieces::PIECE_BYTES;

/// The alignment of a large payload, so that it can go to a disk without a copy.
pub const PAGE_BYTES: usize = 4096;
/// A block, with room for its index, its message and alignment.
const CAPACITY: usize = PIECE_BYTES + (64 << 10);
/// The allocator keeps those that are smaller.
const SMALLEST: usize = 2 << 20;
const MOST_KEPT: usize = 8;

static SPARE: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());

struct Lent(Vec<u8>);

/// An empty buffer with room for `len` bytes.
pub fn take(len: usize) -> Vec<u8> {
    if !(SMALLEST..=CAPACITY).contains(&len) {
        return Vec::with_capacity(len);
    }
    SPARE.lock().expect("no holder panics").pop().unwrap_or_else(|| Vec::with_capacity(CAPACITY))
}

/// Its bytes. Once nobody has those, it can be taken again.
pub fn share(buffer: Vec<u8>) -> Bytes {
    Bytes::from_owner(Lent(buffer))
}

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        if self.0.capacity() == CAPACITY
            && let mut spare = SPARE.lock().expect("no holder panics")
            && spare.len() < MOST_KEPT
        {
            self.0.clear();
            spare.push(std::mem::take(&mut self.0));
        }
    }
}

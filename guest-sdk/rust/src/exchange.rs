//! The one buffer that a guest shares with its host: an arena for output, and then the input.
//!
//! Emitted entries may point into either half, so output that is a piece of the input is never
//! copied. That is also why the output is flushed before the input is replaced.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::ptr::NonNull;

use wasmill_abi::tagged::Writer;
use wasmill_abi::{Batch, Entry, Header, Origin};

use crate::host;

/// With the entries and the input, this stays within a core's own cache.
pub const ARENA_BYTES: usize = 32 << 10;
/// Enough records that the call to the host costs nothing beside them.
const MAX_ENTRIES: usize = 1024;

pub struct Exchange {
    /// Owned, and never shorter than the arena. Only [`Incoming::advance`] replaces it.
    buffer: Cell<NonNull<[u8]>>,
    header: Cell<Header>,
    /// Borrowing this grants the arena.
    pending: RefCell<Pending>,
}

struct Pending {
    entries: [[u8; Entry::SIZE]; MAX_ENTRIES],
    count: usize,
    arena_used: usize,
    output: String,
}

/// The only reader of an exchange.
pub struct Incoming<'a> {
    exchange: &'a Exchange,
    /// Views of the input, which must not be lent beyond a borrow of `self`.
    bytes: NonNull<[u8]>,
    entries: NonNull<[[u8; Entry::SIZE]]>,
}

/// The writing side of an exchange.
#[derive(Clone, Copy)]
pub struct Outgoing<'a>(&'a Exchange);

/// Tells whether some bytes already lie in the buffer, and where.
#[derive(Clone, Copy)]
pub struct Extent {
    pub start: usize,
    pub len: usize,
}

impl Exchange {
    pub fn new() -> Self {
        let pending =
            Pending { entries: [[0; Entry::SIZE]; MAX_ENTRIES], count: 0, arena_used: 0, output: String::new() };
        Exchange { buffer: Cell::new(allocate(0)), header: Cell::default(), pending: RefCell::new(pending) }
    }

    pub fn split(&mut self) -> (Incoming<'_>, Outgoing<'_>) {
        (Incoming { exchange: self, bytes: NonNull::from(&[][..]), entries: NonNull::from(&[][..]) }, Outgoing(self))
    }

    /// Flushes, and reads the next batch over the last.
    ///
    /// # Safety
    ///
    /// No view of the last may be alive.
    #[inline(never)]
    unsafe fn refill(&self) -> Option<Batch<'_>> {
        Outgoing(self).flush();
        loop {
            let buffer = self.buffer.get();
            // SAFETY: the buffer is at least as long as the arena, and the caller promises the rest.
            let input = unsafe {
                NonNull::slice_from_raw_parts(buffer.cast::<u8>().add(ARENA_BYTES), buffer.len() - ARENA_BYTES).as_mut()
            };
            match host::read(input, &self.header) {
                0 => return None,
                size if size > input.len() => self.replace_buffer(allocate(size + size / 4)),
                _ => {
                    let Header { entries_at, count, .. } = self.header.get();
                    let entries = &input[entries_at as usize..].as_chunks().0[..count as usize];
                    return Some(Batch { bytes: input, entries });
                }
            }
        }
    }

    fn replace_buffer(&self, buffer: NonNull<[u8]>) {
        // SAFETY: it came from `allocate`, and both callers hold the exchange's only reader and
        // have flushed, so nothing points into it.
        drop(unsafe { Box::from_raw(self.buffer.replace(buffer).as_ptr()) });
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.replace_buffer(NonNull::slice_from_raw_parts(NonNull::dangling(), 0));
    }
}

impl Incoming<'_> {
    /// Replaces the batch with the next. Returns false at the end of the input.
    #[inline(always)]
    pub fn advance(&mut self) -> bool {
        (self.bytes, self.entries) = (NonNull::from(&[][..]), NonNull::from(&[][..]));
        // SAFETY: views of the input borrow `self`, so none is alive.
        let Some(batch) = (unsafe { self.exchange.refill() }) else { return false };
        (self.bytes, self.entries) = (batch.bytes.into(), batch.entries.into());
        true
    }

    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: only `advance` changes the input, and it needs `self` to itself.
        unsafe { self.bytes.as_ref() }
    }

    #[inline(always)]
    pub fn entries(&self) -> &[[u8; Entry::SIZE]] {
        // SAFETY: as in `bytes`.
        unsafe { self.entries.as_ref() }
    }

    pub fn origin(&self) -> Origin<'_> {
        let Header { entries_at, path_len, input, starts_file, .. } = self.exchange.header.get();
        let path = &self.bytes()[entries_at as usize + size_of_val(self.entries())..][..path_len as usize];
        Origin { input, path, starts_file: starts_file != 0 }
    }

    /// Tells the host which record is in hand, in case of a trap.
    #[inline(always)]
    pub fn point_at(&self, record: usize) {
        // SAFETY: the header is in a `Cell` of this thread. The write is volatile because only the
        // host reads it.
        unsafe { (&raw mut (*self.exchange.header.as_ptr()).cursor).write_volatile(record as u32) };
    }
}

impl Outgoing<'_> {
    /// Adds the record that `frame` writes in the arena, unless there is no room for it.
    #[inline(always)]
    pub fn try_push(self, frame: impl FnOnce(&mut Writer, Extent) -> Entry) -> bool {
        let pending = &mut *self.0.pending.borrow_mut();
        let buffer = self.0.buffer.get();
        // SAFETY: `pending` grants the arena, and `advance` cannot flush while it is borrowed.
        let arena = unsafe { buffer.cast::<[u8; ARENA_BYTES]>().as_mut() };
        let mut writer = Writer::new(arena, pending.arena_used);
        let entry = frame(&mut writer, Extent { start: buffer.addr().get(), len: buffer.len() });
        match pending.entries.get_mut(pending.count) {
            Some(slot) if writer.fits() => {
                *slot = entry.encode();
                pending.count += 1;
                pending.arena_used = writer.at();
                true
            }
            _ => false,
        }
    }

    /// Sends a batch that lies elsewhere, after all that is pending.
    pub fn send(self, batch: Batch) {
        self.flush();
        host::emit(batch, &self.0.pending.borrow().output);
    }

    /// Directs later records to the output of this name; the main one has none.
    #[inline]
    pub fn select(self, output: &str) {
        if self.0.pending.borrow().output != output {
            self.flush();
            output.clone_into(&mut self.0.pending.borrow_mut().output);
        }
    }

    #[inline(never)]
    pub fn flush(self) {
        let pending = &mut *self.0.pending.borrow_mut();
        if pending.count > 0 {
            // SAFETY: `pending` keeps writers from the arena, and `advance` flushes before it writes.
            let bytes = unsafe { self.0.buffer.get().as_ref() };
            host::emit(Batch { bytes, entries: &pending.entries[..pending.count] }, &pending.output);
            (pending.count, pending.arena_used) = (0, 0);
        }
    }
}

impl Extent {
    pub const NOWHERE: Extent = Extent { start: 0, len: 0 };

    #[inline(always)]
    pub fn offset_of(self, bytes: &[u8]) -> Option<usize> {
        Some(bytes.as_ptr().addr().wrapping_sub(self.start)).filter(|&offset| offset < self.len)
    }
}

fn allocate(input_bytes: usize) -> NonNull<[u8]> {
    NonNull::from(Box::leak(vec![0; ARENA_BYTES + input_bytes].into_boxed_slice()))
}

//! A record in a segment, a sorter or a spill, which is encoded as in a file of Records.

use wasmill_abi::{Batch, Kind, Malformed, Span};
pub use wasmill_formats::records::{end, push, read};
use wasmill_job::Fault;
use wasmill_sandbox::malformed;

/// The secondary key within a value: see [`Field::secondary`](wasmill_abi::Field::secondary).
#[inline(always)]
pub fn secondary(bytes: &[u8], value: Span) -> Span {
    let found = Batch { bytes, entries: &[] }.field(value).secondary();
    let at = if found.is_empty() { 0 } else { found.as_ptr().addr() - bytes.as_ptr().addr() };
    Span::new(at, found.len(), Kind::Bytes)
}

/// For records whose checksum was right, and which a broken or hostile executor must have written.
pub fn broken() -> Fault {
    malformed(Malformed("a segment holds a broken record"))
}

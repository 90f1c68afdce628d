//! Finds lines, 64 bytes at a time. A line ends at LF, CR or CRLF.

use wasmill_abi::{Entry, Kind, Span};
use wide::u8x16;

pub const BLOCK: usize = 64;

/// Adds an entry for each whole line in the first `len` bytes, and returns where the rest starts.
///
/// The buffer must be a block longer, so that the scan needs no special end.
pub fn index(buffer: &mut [u8], len: usize, is_last: bool, entries: &mut Vec<[u8; Entry::SIZE]>) -> usize {
    buffer[len..len + BLOCK].fill(0);
    // Until the next byte is known, a final CR may be half of a CRLF.
    let len = len - usize::from(!is_last && buffer[..len].ends_with(b"\r"));
    let (mut start, mut after_return) = (0, 0);
    for (block, bytes) in (0..len).step_by(BLOCK).zip(buffer.as_chunks::<BLOCK>().0) {
        let (feeds, returns) = (positions(bytes, b'\n'), positions(bytes, b'\r'));
        let mut ends = returns | feeds & !(returns << 1 | after_return);
        after_return = returns >> 63;
        while ends != 0 {
            let end = block + ends.trailing_zeros() as usize;
            if end == len {
                break;
            }
            entries.push(entry(start, end));
            start = end + 1 + usize::from(returns != 0 && buffer[end..].starts_with(b"\r\n"));
            ends &= ends - 1;
        }
    }
    if is_last && start < len {
        entries.push(entry(start, len));
        start = len;
    }
    start
}

/// The entry of a record that is these bytes.
#[inline(always)]
pub fn entry(start: usize, end: usize) -> [u8; Entry::SIZE] {
    Entry { key: Span::new(start, end - start, Kind::Bytes), ..Entry::default() }.encode()
}

/// Bit `i` is set where `block[i]` is `byte`.
#[inline(always)]
pub fn positions(block: &[u8; BLOCK], byte: u8) -> u64 {
    let lanes = block.as_chunks().0.iter().rev();
    lanes
        .fold(0, |mask, lane| mask << 16 | u64::from(u8x16::from_array(*lane).simd_eq(u8x16::splat(byte)).to_bitmask()))
}

pub fn count_line_ends(text: &[u8]) -> u64 {
    let lone_returns = memchr::memchr_iter(b'\r', text).filter(|&at| text.get(at + 1) != Some(&b'\n'));
    (memchr::memchr_iter(b'\n', text).count() + lone_returns.count()) as u64
}

/// Where the next line starts, after the one that ends at `end`.
pub fn after_line(text: &[u8], end: usize) -> usize {
    text.len().min(end + 1 + usize::from(text[end..].starts_with(b"\r\n")))
}

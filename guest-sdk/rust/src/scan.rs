//! Finds bytes 64 at a time, with the vector instructions of the target.
#![allow(unsafe_code)]

/// Bit `i` of the result is set where `bytes[i]` is `a` or `b`. Bits past the end are unspecified.
#[inline(always)]
pub fn matches(bytes: &[u8], a: u8, b: u8) -> u64 {
    match bytes.first_chunk() {
        Some(block) => in_block(block, a, b),
        None => in_tail(bytes, a, b),
    }
}

#[cold]
fn in_tail(bytes: &[u8], a: u8, b: u8) -> u64 {
    let mut block = [0; 64];
    block[..bytes.len()].copy_from_slice(bytes);
    in_block(&block, a, b)
}

#[inline(always)]
fn in_block(block: &[u8; 64], a: u8, b: u8) -> u64 {
    let (lanes, _) = block.as_chunks();
    let lane = |index: usize| u64::from(in_lane(&lanes[index], a, b)) << (16 * index);
    lane(0) | lane(1) | lane(2) | lane(3)
}

/// Every host runs SIMD, so this asks for it even where the job's own flags do not.
#[cfg(target_arch = "wasm32")]
#[target_feature(enable = "simd128")]
#[inline]
fn in_lane(lane: &[u8; 16], a: u8, b: u8) -> u16 {
    use std::arch::wasm32::{u8x16_bitmask, u8x16_eq, u8x16_splat, v128_load, v128_or};
    // SAFETY: `lane` is 16 readable bytes, and the load needs no alignment.
    let lane = unsafe { v128_load(lane.as_ptr().cast()) };
    u8x16_bitmask(v128_or(u8x16_eq(lane, u8x16_splat(a)), u8x16_eq(lane, u8x16_splat(b))))
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn in_lane(lane: &[u8; 16], a: u8, b: u8) -> u16 {
    use std::arch::x86_64::{_mm_cmpeq_epi8, _mm_loadu_si128, _mm_movemask_epi8, _mm_or_si128, _mm_set1_epi8};
    // SAFETY: every x86-64 has SSE2, `lane` is 16 readable bytes, and the load needs no alignment.
    unsafe {
        let lane = _mm_loadu_si128(lane.as_ptr().cast());
        let equal = |byte: u8| _mm_cmpeq_epi8(lane, _mm_set1_epi8(byte as i8));
        _mm_movemask_epi8(_mm_or_si128(equal(a), equal(b))) as u16
    }
}

#[cfg(not(any(target_arch = "wasm32", target_arch = "x86_64")))]
#[inline(always)]
fn in_lane(lane: &[u8; 16], a: u8, b: u8) -> u16 {
    lane.iter().rev().fold(0, |mask, &byte| mask << 1 | u16::from(byte == a || byte == b))
}

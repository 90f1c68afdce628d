//! The first bytes of a key as integers, which is all that most hashing and comparing needs.

use wasmill_abi::Span;

/// A key's first 16 bytes, padded with zeros.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KeyHead(pub [u64; 2]);

/// `MASKS[n]` keeps the first `n` bytes of a little-endian head.
const MASKS: [u128; 17] = {
    let (mut masks, mut len) = ([u128::MAX; 17], 0);
    while len < 16 {
        masks[len] = (1 << (8 * len)) - 1;
        len += 1;
    }
    masks
};

impl KeyHead {
    pub const BYTES: usize = 16;

    #[inline(always)]
    pub fn of(bytes: &[u8], key: Span) -> KeyHead {
        let head = u128::from_le_bytes(load(bytes, key.at as usize)) & MASKS[key.size().min(KeyHead::BYTES)];
        KeyHead([head as u64, (head >> 64) as u64])
    }

    /// The hash that chooses a key's bucket, so it is part of what makes the same bytes every time.
    #[inline(always)]
    pub fn hash(self, bytes: &[u8], key: Span) -> u64 {
        let mut state = mix(self.0, key.word.into());
        if key.size() > KeyHead::BYTES {
            let key = &bytes[key.at as usize..][..key.size()];
            let words =
                |chunk: &[u8; 16]| [u128::from_le_bytes(*chunk) as u64, (u128::from_le_bytes(*chunk) >> 64) as u64];
            // The last chunk overlaps the one before it, rather than being padded.
            let middle = key[KeyHead::BYTES..key.len() - 1].as_chunks().0;
            state = middle.iter().chain(key.last_chunk()).fold(state, |state, chunk| mix(words(chunk), state));
        }
        fold(state, 0x9e37_79b9_7f4a_7c15)
    }
}

/// The eight bytes of a field from `depth` on, as a number that sorts as they do. Zeros pad it.
#[inline(always)]
pub fn prefix(bytes: &[u8], field: Span, depth: usize) -> u64 {
    let len = field.size().saturating_sub(depth).min(8);
    (u64::from_le_bytes(load(bytes, field.at as usize + depth)) & MASKS[len] as u64).swap_bytes()
}

/// How many bytes two keys start with alike.
pub fn shared_len(a: &[u8], b: &[u8]) -> usize {
    let whole = 16 * a.as_chunks::<16>().0.iter().zip(b.as_chunks::<16>().0).take_while(|(a, b)| a == b).count();
    whole + a[whole..].iter().zip(&b[whole..]).take_while(|(a, b)| a == b).count()
}

#[inline(always)]
fn mix([low, high]: [u64; 2], state: u64) -> u64 {
    // Adding the state keeps earlier bytes in the hash even when the product is zero.
    fold(low ^ 0x243f_6a88_85a3_08d3, high ^ state ^ 0x1319_8a2e_0370_7344).wrapping_add(state)
}

#[inline(always)]
fn fold(a: u64, b: u64) -> u64 {
    let product = u128::from(a) * u128::from(b);
    product as u64 ^ (product >> 64) as u64
}

#[inline(always)]
fn load<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    match bytes.get(at..at + N).and_then(<[u8]>::first_chunk) {
        Some(chunk) => *chunk,
        None => load_near_end(bytes, at),
    }
}

#[cold]
fn load_near_end<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    std::array::from_fn(|index| bytes.get(at + index).copied().unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use wasmill_abi::Kind;

    use super::*;

    fn hash(key: &[u8], after: &[u8]) -> u64 {
        let (bytes, span) = ([b"x", key, after].concat(), Span::new(1, key.len(), Kind::Bytes));
        KeyHead::of(&bytes, span).hash(&bytes, span)
    }

    #[test]
    fn the_hash_depends_on_every_byte_of_the_key_and_no_other() {
        for len in 0..70 {
            let key = vec![b'a'; len];
            assert_eq!(hash(&key, b""), hash(&key, &[9; 40]));
            for at in 0..len {
                let mut other = key.clone();
                other[at] ^= 1;
                assert_ne!(hash(&key, b""), hash(&other, b""), "byte {at} of {len}");
            }
        }
    }

    #[test]
    fn similar_keys_spread_evenly() {
        let mut buckets = [0; 256];
        (0..256_000).for_each(|user| buckets[(hash(format!("u{user}").as_bytes(), b"") >> 56) as usize] += 1);
        assert!(buckets.iter().all(|count| (850..1150).contains(count)), "{buckets:?}");
    }
}

//! A file's BLAKE3 hash, worked out from its pieces in any order. An upload resumes after any piece.

use blake3::hazmat::{self, HasherExt, Mode};
use blake3::{Hash, Hasher};

/// The size of a piece, and the most that a block holds. BLAKE3's tree needs a power of two.
pub const PIECE_BYTES: usize = 8 << 20;
/// Files shorter than this share blocks.
pub const SMALL_BYTES: usize = 1 << 20;

/// What a piece adds to its file's hash, and what the hash is if it is the only piece.
#[derive(Clone, Copy, Debug)]
pub struct Digest {
    /// The root of the piece's subtree.
    pub part: Hash,
    /// Only the first piece has one.
    pub alone: Option<Hash>,
}

/// Digests the piece with this number, which is not empty.
pub fn digest(index: usize, piece: &[u8]) -> Digest {
    let mut hasher = Hasher::new();
    hasher.set_input_offset(index as u64 * PIECE_BYTES as u64).update(piece);
    Digest { part: hasher.finalize_non_root().into(), alone: (index == 0).then(|| hasher.finalize()) }
}

/// The hash of the file with these pieces, unless it is one piece of which only the part is known.
pub fn whole(digests: &[Digest]) -> Option<Hash> {
    match digests {
        [] => Some(blake3::hash(&[])),
        [only] => only.alone,
        _ => {
            let (left, right) = halves(digests);
            Some(hazmat::merge_subtrees_root(&left, &right, Mode::Hash))
        }
    }
}

/// Stands for no pieces at all.
pub const NO_PIECES: Hash = Hash::from_bytes([0; 32]);

/// Stands for the pieces of `before` and then those with these parts, when an upload resumes after them.
pub fn prefix(before: Hash, parts: impl IntoIterator<Item = Hash>) -> Hash {
    parts
        .into_iter()
        .fold(before, |before, part| Hasher::new().update(before.as_bytes()).update(part.as_bytes()).finalize())
}

fn halves(digests: &[Digest]) -> ([u8; 32], [u8; 32]) {
    let subtree = |digests: &[Digest]| match digests {
        [only] => only.part.into(),
        _ => {
            let (left, right) = halves(digests);
            hazmat::merge_subtrees_non_root(&left, &right, Mode::Hash)
        }
    };
    let (left, right) = digests.split_at(digests.len().next_power_of_two() / 2);
    (subtree(left), subtree(right))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_give_the_plain_hash() {
        let data: Vec<u8> = (0..6 * PIECE_BYTES + 1).map(|at| (at % 251) as u8).collect();
        for len in [0, 1, PIECE_BYTES, PIECE_BYTES + 1, 3 * PIECE_BYTES, 4 * PIECE_BYTES, data.len()] {
            let digests: Vec<_> = data[..len].chunks(PIECE_BYTES).enumerate().map(|(at, it)| digest(at, it)).collect();
            assert_eq!(whole(&digests), Some(blake3::hash(&data[..len])), "{len}");
        }
    }
}

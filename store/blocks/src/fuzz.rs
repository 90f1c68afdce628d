//! Damages a block at random. It must be found out or be harmless. `make fuzz` runs this for longer.

use bytes::Bytes;
use proptest::prelude::*;
use proptest::sample::Index;
use wasmill_model::UserId;

use crate::format::{Block, FRAME_BYTES, Piece, assemble, index, inflate};

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, failure_persistence: None, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn fuzz_a_block(len in 1..2 * FRAME_BYTES, damage in prop::collection::vec((any::<Index>(), any::<u8>()), 0..4), cut: Option<Index>) {
        let content = Vec::from_iter(b"some content ".iter().copied().cycle().take(len));
        let block = Block::encode(UserId(7), &content);
        let mut bytes = block.bytes.to_vec();
        damage.iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
        bytes.truncate(cut.map_or(usize::MAX, |cut| cut.index(bytes.len())));
        let bytes = Bytes::from(bytes);
        prop_assert_eq!(assemble(&block.hash, std::slice::from_ref(&bytes)), (bytes == block.bytes).then(|| bytes.clone()));
        prop_assert_eq!(assemble(&block.hash, &[bytes.clone(), block.bytes.clone()]), Some(block.bytes));

        // A peer may give any bytes their true address.
        let forged = blake3::hash(&bytes[..bytes.len().min(16 + 36 * len.div_ceil(FRAME_BYTES))]);
        assemble(&forged, std::slice::from_ref(&bytes));
        for frame in index(&forged, &bytes).into_iter().flatten().filter(|frame| frame.stored.end <= bytes.len()) {
            let piece = Piece { stored: frame.stored.len() as u32, len: frame.content.len() as u32 };
            prop_assert!(inflate(&[piece], bytes.slice(frame.stored)).is_none_or(|plain| plain.len() == frame.content.len()));
        }
    }
}

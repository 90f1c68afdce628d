//! The tasks that find where a file can be divided: a survey, and a decode that leaves its pieces as a segment.

use std::io::{self, Read, Write};

use wasmill_formats::{Extent, ReadAt};
use wasmill_job::{Decoded, Fault, Outcome, Split};

use crate::Purpose;
use crate::context::{Context, scratch_fault};
use crate::input::{fault, stretch};
use crate::shuffle::{self, Stored};

pub fn survey(context: &Context, splits: &[Split]) -> Result<Outcome, Fault> {
    let survey = |(index, split)| {
        wasmill_formats::survey(&stretch(context.task, context.supplies, index)?).map_err(fault(split))
    };
    splits.iter().enumerate().map(survey).collect::<Result<_, _>>().map(Outcome::Surveyed)
}

pub fn decode(context: &Context, split: &Split, piece_bytes: u64) -> Result<Outcome, Fault> {
    let (mut segment, mut pieces, mut done) = (context.supplies.create(Purpose::Segment)?, Vec::new(), 0);
    let mut write = |number: usize, piece: &[u8]| {
        let head = shuffle::piece_head(number as u32, piece);
        context.digest.update(|digest| twox_hash::XxHash3_64::oneshot_with_seed(digest, &head));
        context.use_scratch(head.len() + piece.len())?;
        segment.write_all(&head).and_then(|()| segment.write_all(piece)).map_err(scratch_fault)
    };
    let mut take = |piece: &[u8], before| {
        write(pieces.len(), piece).map_err(io::Error::other)?;
        pieces.push((piece.len() as u64, before));
        done += piece.len() as u64;
        context.supplies.advanced(done);
        Ok(())
    };
    let sizes = (piece_bytes, context.task.limits.decoded);
    wasmill_formats::decode(&stretch(context.task, context.supplies, 0)?, sizes, &mut take).map_err(fault(split))?;
    write(pieces.len(), &[]).map(|()| Outcome::Decoded(pieces))
}

/// Some pieces of a segment, one after another, each verified before any of it is given.
pub struct Pieces {
    segment: Extent,
    left: std::vec::IntoIter<(u64, Stored)>,
    piece: io::Cursor<Vec<u8>>,
    task: u32,
}

impl Pieces {
    pub fn open(segment: Option<Extent>, Decoded { task: (task, _), pieces, .. }: &Decoded) -> Result<Pieces, Fault> {
        let open = |segment: Extent| {
            let runs = shuffle::read_index(&segment, pieces)?;
            let left = Vec::from_iter(runs.iter().flat_map(|run| run.stored.iter().map(|piece| (run.start, *piece))));
            let is_whole = left.iter().map(|(_, piece)| piece.number).eq(pieces.clone());
            is_whole.then(|| Pieces { segment, left: left.into_iter(), piece: io::Cursor::default(), task: *task })
        };
        segment.and_then(open).ok_or(Fault::SegmentLost(*task))
    }
}

impl Read for Pieces {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.piece.position() == self.piece.get_ref().len() as u64
            && let Some((start, stored)) = self.left.next()
        {
            self.piece.set_position(0);
            let piece = self.piece.get_mut();
            piece.resize(stored.len, 0);
            if self.segment.read_exact_at(piece, start).is_err() || !stored.is(piece) {
                return Err(io::Error::other(Fault::SegmentLost(self.task)));
            }
        }
        self.piece.read(buffer)
    }
}

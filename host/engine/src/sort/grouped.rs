//! A reduce's input, in order: sorted in memory where it fits, and through spills where it does not.

use std::collections::VecDeque;

use wasmill_abi::Batch;
use wasmill_job::{Buffers, Fault};
use wasmill_sandbox::Source;

use super::Sorter;
use super::census::Census;
use super::merge::Merge;
use super::spill::Spill;
use crate::context::Context;
use crate::shuffle::{Piece, Pieces};

pub struct Grouped<'a> {
    context: &'a Context<'a>,
    sorter: &'a mut Sorter,
    pieces: Pieces<'a>,
    /// Stands in for the sorter, if the list in hand was spilled.
    merge: Option<Merge>,
    /// Half of each record's load counts when it is read, and half when it is given out.
    twice_done: u64,
    pub census: Census,
}

impl<'a> Grouped<'a> {
    pub fn new(context: &'a Context<'a>, sorter: &'a mut Sorter, pieces: Pieces<'a>) -> Self {
        sorter.clear();
        Grouped { context, sorter, pieces, merge: None, twice_done: 0, census: Census::default() }
    }

    fn sort(&mut self, list: &VecDeque<Piece>) -> Result<Option<Merge>, Fault> {
        let (context, mut spill, mut runs) = (self.context, None, Vec::new());
        self.sorter.clear();
        self.sorter.reserve(list.iter().map(Piece::size).sum::<usize>().min(context.buffers.sort));
        for (index, piece) in list.iter().enumerate() {
            let before = self.sorter.load();
            self.sorter.add(piece.size(), |buffer| self.pieces.read(piece, buffer))?;
            self.report(self.sorter.load() - before);
            let must_spill = match list.get(index + 1) {
                Some(next) => self.sorter.load() + next.size() > context.buffers.sort,
                None => !runs.is_empty(),
            };
            if must_spill {
                let spill = if let Some(spill) = &mut spill { spill } else { spill.insert(Spill::new(context)?) };
                self.sorter.sort(context.buffers.batch);
                runs.push(spill.write(self.sorter)?);
                self.sorter.clear();
            }
        }
        if runs.is_empty() {
            self.sorter.sort(context.buffers.batch);
            return Ok(None);
        }
        Merge::within_memory(context, runs).map(Some)
    }

    fn report(&mut self, load: usize) {
        self.twice_done += load as u64;
        self.context.supplies.advanced(self.twice_done / 2);
    }
}

impl Source for Grouped<'_> {
    fn advance(&mut self) -> Result<bool, Fault> {
        loop {
            if self.merge.as_mut().map_or_else(|| self.sorter.advance(), Merge::advance)? {
                let batch = self.merge.as_ref().map_or_else(|| self.sorter.batch(), Merge::batch);
                self.census.count(batch);
                // The first record stands for them all, which is near enough for a progress bar.
                let size = batch.iter().next().map_or(0, |entry| entry.key.size() + entry.value.size());
                self.report(batch.entries.len() * (size + Buffers::LOAD_PER_RECORD));
                return Ok(true);
            }
            let Some(list) = self.pieces.next_list() else { return Ok(false) };
            self.merge = self.sort(&list)?;
        }
    }

    fn batch(&self) -> Batch<'_> {
        self.merge.as_ref().map_or_else(|| self.sorter.batch(), Merge::batch)
    }
}

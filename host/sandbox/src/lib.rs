//! Compiles guests and runs them within their limits. The only user of wasmtime.
//!
//! It hands guests batches from a [`Source`] and gives what they emit to a [`Sink`], and knows
//! nothing of files, splits or shuffles.

mod abi;
mod account;
mod component;
mod guest;
mod module;
mod state;
mod stream;
mod wasi;

use std::ops::RangeInclusive;

pub use account::{Account, Receipt, Seed};
pub use guest::Guest;
pub use module::{Module, STACK_BYTES, Sandbox, compile, compiler_fingerprint};
pub use stream::cat;
use wasmill_abi::{Batch, Malformed, Origin};
use wasmill_job::{Cause, Fault, Place};

/// Where a guest's records come from.
pub trait Source {
    /// Moves to the next batch, which is never empty. Returns false at the end, and from then on.
    fn advance(&mut self) -> Result<bool, Fault>;

    /// The batch that [`Source::advance`] moved to.
    fn batch(&self) -> Batch<'_>;

    /// The file that it is from.
    fn origin(&self) -> Origin<'_> {
        Origin::default()
    }

    /// Names the records that a failed guest had in hand. By default, by their keys.
    fn place(&self, cursor: Cursor) -> Option<Place> {
        cursor.keys(self.batch())
    }
}

/// Where a guest's records go. Every batch has passed [`Batch::check`].
pub trait Sink {
    /// Takes records.
    fn accept(&mut self, batch: Batch) -> Result<(), Fault>;

    /// Takes records for a named output.
    fn accept_named(&mut self, _output: &str, _batch: Batch) -> Result<(), Fault> {
        Err(Cause::Error("only map and reduce can write to a named output".into()).into())
    }
}

/// How far a guest had read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cursor {
    /// It had not begun, or had reached the end and was done with every record.
    Outside,
    /// It had read on from the record that it held, which was the last before the current batch.
    Earlier,
    /// It held these records of the current batch.
    At(RangeInclusive<usize>),
    /// It had read everything, and may have held any of it.
    Anywhere,
}

impl Cursor {
    /// The keys that it points at in `batch`.
    pub fn keys(&self, batch: Batch) -> Option<Place> {
        let Cursor::At(records) = self else { return None };
        let key = |index: &usize| batch.key(*index).map(wasmill_abi::text::excerpt);
        Some(Place::Keys(key(records.start())?, key(records.end())?))
    }
}

/// A source of one batch, or of none if that is empty.
#[derive(Default)]
pub struct Once<'a> {
    batch: Batch<'a>,
    given: bool,
}

impl<'a> Once<'a> {
    /// A source of `batch`.
    pub fn new(batch: Batch<'a>) -> Self {
        Once { batch, given: false }
    }
}

impl Source for Once<'_> {
    fn advance(&mut self) -> Result<bool, Fault> {
        Ok(!std::mem::replace(&mut self.given, true) && !self.batch.entries.is_empty())
    }

    fn batch(&self) -> Batch<'_> {
        self.batch
    }
}

impl<F: FnMut(Batch) -> Result<(), Fault>> Sink for F {
    fn accept(&mut self, batch: Batch) -> Result<(), Fault> {
        self(batch)
    }
}

/// The fault of a guest whose records break the ABI.
pub fn malformed(rule: Malformed) -> Fault {
    Cause::Malformed(rule.0.to_owned()).into()
}

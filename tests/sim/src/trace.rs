//! Keeps a hash of all that happens in a run, and counts each kind of thing.

use std::collections::BTreeMap;
use std::fmt::{Debug, Write};

use crate::world::Millis;

/// What a run that broke no invariant leaves behind.
#[derive(Debug, PartialEq, Eq)]
pub struct Record {
    /// Of every event, action and fault, with its time.
    pub hash: blake3::Hash,
    /// How often each kind of fault, action and outcome occurred.
    pub seen: BTreeMap<&'static str, u64>,
}

#[derive(Default)]
pub struct Trace {
    is_printed: bool,
    hasher: blake3::Hasher,
    seen: BTreeMap<&'static str, u64>,
    line: String,
}

impl Trace {
    pub fn new(is_printed: bool) -> Trace {
        Trace { is_printed, ..Trace::default() }
    }

    pub fn note(&mut self, now: Millis, kind: &'static str, detail: impl Debug) {
        *self.seen.entry(kind).or_default() += 1;
        self.line.clear();
        _ = writeln!(self.line, "{now:>7} {kind}: {detail:?}");
        self.hasher.update(self.line.as_bytes());
        if self.is_printed {
            print!("{}", self.line);
        }
    }

    pub fn record(&self) -> Record {
        Record { hash: self.hasher.finalize(), seen: self.seen.clone() }
    }
}

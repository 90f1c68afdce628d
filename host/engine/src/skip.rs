//! The records that a map passes over, because it has failed on each of them before.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use wasmill_abi::Entry;
use wasmill_formats::Reader;
use wasmill_job::{Cause, Fault, Function, ModuleKind, Task, Work};

/// Records are known by their number among all of a task's, from 0.
#[derive(Default)]
pub struct Skips {
    bad: BTreeSet<u64>,
    /// The one record that the map held when it last failed, if that is known.
    culprit: Cell<Option<u64>>,
    /// Those that have been passed over in this run, as lines.
    pub saved: RefCell<Vec<u8>>,
}

impl Skips {
    pub fn count(&self) -> u64 {
        self.bad.len() as u64
    }

    /// Whether the task is to run again, without the record that it has just failed on.
    ///
    /// Running out of fuel or memory says nothing of the record that happened to be in hand, so that is never skipped.
    pub fn take_on(&mut self, task: &Task, fault: &Fault) -> bool {
        self.saved.get_mut().clear();
        let is_sdk = matches!(&task.work, Work::Map { map: Some(map), .. } | Work::Sample { map, .. } if map.kind != ModuleKind::Stream);
        let is_its_doing = matches!(fault, Fault::Tenant(failure) if failure.function == Some(Function::Map)
            && matches!(failure.cause, Cause::Trap(_) | Cause::Error(_) | Cause::Stack));
        let has_room = self.count() < task.settings.skip_bad_records.into();
        self.culprit.take().is_some_and(|record| is_sdk && is_its_doing && has_room && self.bad.insert(record))
    }

    /// The entries that are left of a batch whose first record is `first`, if any are taken out.
    pub fn sift(&self, first: u64, reader: &Reader) -> Option<Vec<[u8; Entry::SIZE]>> {
        let (all, saved) = (reader.batch().entries, &mut *self.saved.borrow_mut());
        let bad = self.bad.range(first..first + all.len() as u64).map(|record| (record - first) as usize);
        let mut left = bad.clone().next().map(|_| all.to_vec())?;
        for at in bad.clone() {
            reader.push_record(at, saved);
            saved.push(b'\n');
        }
        bad.rev().for_each(|at| _ = left.remove(at));
        Some(left)
    }

    /// The place in such a batch of what is left at `at`.
    pub fn unsifted(&self, first: u64, at: usize) -> usize {
        self.bad.range(first..).fold(at, |at, &bad| at + usize::from(bad - first <= at as u64))
    }

    pub fn blame(&self, record: u64) {
        self.culprit.set(Some(record));
    }
}

//! Blocks and replicas that a reader or a writer is using, though the catalog may no longer, or not yet, need them.
//! They are kept in memory, because readers and writers end with this process.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex};

use tokio::sync::{RwLock, RwLockReadGuard};

type Counts = Arc<Mutex<HashMap<u64, usize>>>;

/// By the number of a block or a generation. No two of those are alike.
#[derive(Default)]
pub struct Pins {
    counts: Counts,
    looking: RwLock<()>,
}

/// Holds until it is dropped.
pub struct Pin(Counts, Vec<u64>);

impl Pins {
    pub fn pin(&self, ids: impl IntoIterator<Item = u64>) -> Pin {
        let mut ids: Vec<_> = ids.into_iter().collect();
        ids.dedup();
        let mut counts = self.counts.lock().expect("no holder panics");
        ids.iter().for_each(|&id| *counts.entry(id).or_default() += 1);
        Pin(self.counts.clone(), ids)
    }

    pub fn holds(&self, id: u64) -> bool {
        self.counts.lock().expect("no holder panics").contains_key(&id)
    }

    pub fn count(&self) -> usize {
        self.counts.lock().expect("no holder panics").len()
    }

    /// To be held from before blocks are looked up outside a transaction until they are pinned.
    pub async fn looking(&self) -> RwLockReadGuard<'_, ()> {
        self.looking.read().await
    }

    /// Returns once all that had been looked up before the call has been pinned.
    pub async fn settle(&self) {
        drop(self.looking.write().await);
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        let mut counts = self.0.lock().expect("no holder panics");
        for &id in &self.1 {
            match counts.entry(id) {
                Entry::Occupied(count) if *count.get() == 1 => _ = count.remove(),
                other => _ = other.and_modify(|count| *count -= 1),
            }
        }
    }
}

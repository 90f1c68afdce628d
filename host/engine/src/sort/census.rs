//! Counts the keys of a sorted stream, and finds the one with most records, at almost no cost for each record.

use wasmill_abi::{Batch, text};

#[derive(Default)]
pub struct Census {
    pub keys: u64,
    /// Of those that reach from one batch into the next. No other can matter to a task's time.
    pub hottest: Option<(String, u64)>,
    /// The records so far of the key that the last batch ended with.
    open: u64,
}

impl Census {
    pub fn count(&mut self, batch: Batch) {
        let is_new = || batch.iter().map(|entry| !entry.continues);
        self.keys += is_new().map(u64::from).sum::<u64>();
        let continued = is_new().take_while(|is_new| !is_new).count();
        self.open += continued as u64;
        if continued > 0 && self.hottest.as_ref().is_none_or(|(_, most)| self.open > *most) {
            self.hottest = batch.key(0).map(|key| (text::excerpt(key), self.open));
        }
        if let Some(last) = batch.entries.iter().rposition(|entry| !wasmill_abi::Entry::decode(entry).continues) {
            self.open = (batch.entries.len() - last) as u64;
        }
    }
}

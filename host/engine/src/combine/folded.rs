//! Finishes a native combiner's work on the reduce side, so that each key has one value.

use wasmill_abi::number::{Fold, Number};
use wasmill_abi::{Batch, BatchBuffer, Entry, Span};
use wasmill_job::{Fault, Native};
use wasmill_sandbox::Source;

use super::{failure, fold_of, number_in};

pub struct Folded<'a> {
    fold: Fold,
    grouped: &'a mut dyn Source,
    /// Whole groups. The key of the open one is at the end of its bytes.
    out: BatchBuffer,
    /// The group that the next batch may continue.
    open: Option<(Span, Number)>,
}

impl<'a> Folded<'a> {
    pub fn new(native: Native, grouped: &'a mut dyn Source) -> Self {
        Folded { fold: fold_of(native), grouped, out: BatchBuffer::default(), open: None }
    }
}

impl Source for Folded<'_> {
    fn advance(&mut self) -> Result<bool, Fault> {
        self.out.entries.clear();
        let done = self.open.as_mut().map_or(self.out.bytes.len(), |(key, _)| std::mem::take(&mut key.at) as usize);
        self.out.bytes.drain(..done);
        while self.out.entries.is_empty() {
            if !self.grouped.advance()? {
                return Ok(self.open.take().map(|(key, total)| self.out.push_number(key, total)).is_some());
            }
            let batch = self.grouped.batch();
            for Entry { key, value, continues } in batch.iter() {
                let number = number_in(batch, key, value)?;
                match &mut self.open {
                    Some((_, total)) if continues => {
                        *total = self.fold.apply(*total, number).map_err(|error| failure(batch.field(key), &error))?;
                    }
                    open => {
                        if let Some((key, total)) = *open {
                            self.out.push_number(key, total);
                        }
                        *open = Some((Span { at: self.out.bytes.len() as u32, ..key }, number));
                        key.append(batch.bytes, &mut self.out.bytes);
                    }
                }
            }
        }
        Ok(true)
    }

    fn batch(&self) -> Batch<'_> {
        self.out.batch()
    }
}

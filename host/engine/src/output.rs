//! Writes a task's parts as text.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;

use wasmill_abi::{Batch, text};
use wasmill_job::{Cause, Fault, Part};
use wasmill_sandbox::{Sink, malformed};

use crate::context::Context;
use crate::{Purpose, hints};

/// Whole multiples of this are written, which lets the kernel use large pages for the file.
const WRITE_BYTES: usize = 256 << 10;
const WRITEBACK_BYTES: u64 = 2 << 20;

/// A task's share of the main output and of each named one.
pub struct Parts<'a> {
    context: &'a Context<'a>,
    open: BTreeMap<String, PartFile>,
}

struct PartFile {
    file: File,
    text: Vec<u8>,
    since_writeback: u64,
}

impl<'a> Parts<'a> {
    /// Named outputs only, each made when it is first written.
    pub fn named(context: &'a Context<'a>) -> Self {
        Parts { context, open: BTreeMap::new() }
    }

    /// With a main part too, even if it stays empty.
    pub fn main(context: &'a Context<'a>) -> Result<Self, Fault> {
        let mut parts = Parts::named(context);
        parts.accept(Batch::default())?;
        Ok(parts)
    }

    pub fn finish(mut self) -> Result<(), Fault> {
        for part in self.open.values_mut() {
            part.write(self.context, part.text.len())?;
            part.write_behind(self.context);
        }
        Ok(())
    }

    fn create(&mut self, output: &str) -> Result<(), Fault> {
        Part::check_output_name(output)?;
        if self.open.keys().filter(|name| !name.is_empty()).count() >= Part::MAX_NAMED_OUTPUTS {
            return Err(Cause::NamedOutputs.into());
        }
        let file = self.context.supplies.create(Purpose::Part(output.to_owned()))?;
        self.open.insert(output.to_owned(), PartFile { file, text: Vec::new(), since_writeback: 0 });
        Ok(())
    }
}

/// Saves the records that the task has passed over, if there are any.
pub fn save_skipped(context: &Context) -> Result<(), Fault> {
    let saved = context.skips.saved.borrow();
    context.usage.borrow_mut().skipped_records = context.skips.count();
    if !saved.is_empty() {
        context.supplies.create(Purpose::Part(Part::SKIPPED.to_owned()))?.write_all(&saved)?;
    }
    Ok(())
}

impl Sink for Parts<'_> {
    fn accept(&mut self, batch: Batch) -> Result<(), Fault> {
        self.accept_named("", batch)
    }

    fn accept_named(&mut self, output: &str, batch: Batch) -> Result<(), Fault> {
        let Some(part) = self.open.get_mut(output) else {
            return self.create(output).and_then(|()| self.accept_named(output, batch));
        };
        self.context.usage.borrow_mut().output_records += batch.entries.len() as u64;
        for entry in batch.iter() {
            text::push_line(batch, entry, &mut part.text).map_err(malformed)?;
            if part.text.len() >= WRITE_BYTES {
                part.write(self.context, part.text.len() / WRITE_BYTES * WRITE_BYTES)?;
            }
        }
        Ok(())
    }
}

impl PartFile {
    fn write_behind(&self, context: &Context) {
        if context.supplies.parts_are_final() {
            hints::write_behind(&self.file);
        }
    }

    fn write(&mut self, context: &Context, len: usize) -> Result<(), Fault> {
        let (usage, limit) = (&mut *context.usage.borrow_mut(), context.task.limits.output);
        usage.output_bytes += len as u64;
        if usage.output_bytes > limit.0 {
            return Err(Cause::Output(limit).into());
        }
        let written = self.file.write_all(&self.text[..len]);
        written.map_err(|error| Fault::Grid(format!("the output could not be written: {error}")))?;
        self.text.drain(..len);
        self.text.shrink_to(2 * WRITE_BYTES);
        self.since_writeback += len as u64;
        if self.since_writeback >= WRITEBACK_BYTES {
            self.since_writeback = 0;
            self.write_behind(context);
        }
        Ok(())
    }
}

//! A task's parts: the files that it makes for them, and the limits on those.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Write};

use wasmill_abi::Batch;
use wasmill_formats::{Error, Writer};
use wasmill_job::{Cause, Fault, Part};
use wasmill_sandbox::{Sink, malformed};

use crate::context::Context;
use crate::{Purpose, hints};

const WRITEBACK_BYTES: u64 = 2 << 20;

/// A task's share of the main output and of each named one.
pub struct Parts<'a> {
    context: &'a Context<'a>,
    writer: Writer<'a>,
    named: BTreeSet<String>,
}

struct PartFile<'a> {
    context: &'a Context<'a>,
    file: File,
    since_writeback: u64,
}

impl<'a> Parts<'a> {
    /// Named outputs only, each made when it is first written.
    pub fn named(context: &'a Context<'a>) -> Self {
        let create = |folder: &str| {
            let file = context.supplies.create(Purpose::Part(folder.to_owned())).map_err(io::Error::other)?;
            Ok(Box::new(PartFile { context, file, since_writeback: 0 }) as Box<dyn Write>)
        };
        Parts { context, writer: Writer::new(&context.task.settings.writing, Box::new(create)), named: BTreeSet::new() }
    }

    /// With a main part too, even if it stays empty.
    pub fn main(context: &'a Context<'a>) -> Result<Self, Fault> {
        let mut parts = Parts::named(context);
        parts.accept(Batch::default())?;
        Ok(parts)
    }

    pub fn finish(self) -> Result<(), Fault> {
        self.writer.finish().map_err(fault)
    }
}

/// Saves the records that the task has passed over, if there are any.
pub fn save_skipped(context: &Context) -> Result<(), Fault> {
    let saved = context.skips.saved.borrow();
    context.usage.borrow_mut().skipped_records += context.skips.count();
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
        if !output.is_empty() && !self.named.contains(output) {
            Part::check_output_name(output)?;
            self.named.insert(output.to_owned());
            if self.named.len() > Part::MAX_NAMED_OUTPUTS {
                return Err(Cause::NamedOutputs.into());
            }
        }
        self.context.usage.borrow_mut().output_records += batch.entries.len() as u64;
        self.writer.write(output, batch).map_err(fault)
    }
}

impl Write for PartFile<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (usage, limit) = (&mut *self.context.usage.borrow_mut(), self.context.task.limits.output);
        usage.output_bytes += bytes.len() as u64;
        if usage.output_bytes > limit.0 {
            return Err(io::Error::other(Fault::from(Cause::Output(limit))));
        }
        self.file.write_all(bytes)?;
        self.since_writeback += bytes.len() as u64;
        if self.since_writeback >= WRITEBACK_BYTES {
            self.flush()?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.since_writeback = 0;
        if self.context.supplies.parts_are_final() {
            hints::write_behind(&self.file);
        }
        Ok(())
    }
}

fn fault(error: Error) -> Fault {
    match error {
        Error::Io(error) => {
            error.downcast().unwrap_or_else(|error| Fault::Grid(format!("the output could not be written: {error}")))
        }
        Error::Malformed(rule) => malformed(rule),
        other => Cause::Unwritable(other.to_string()).into(),
    }
}

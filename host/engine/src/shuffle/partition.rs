//! Chooses each record's bucket.

use wasmill_abi::number::Number;
use wasmill_abi::{Batch, BatchBuffer, Entry, Field, Kind, PARTS_VARIABLE, Span, text};
use wasmill_job::hadoop::Rules;
use wasmill_job::{Cause, Failure, Fault, Function, Partitioning, Place};
use wasmill_model::BString;
use wasmill_sandbox::{Guest, Module, Once};

use super::{KeyHead, prefix, shared_len};
use crate::context::Context;
use crate::hadoop;

pub enum Partitioner<'a> {
    Hash(u32),
    Ranges(Ranges<'a>),
    Guest(Box<Guest<'a>>, u32),
    Hadoop(&'a Rules, u32),
}

pub struct Ranges<'a> {
    boundaries: &'a [BString],
    /// What all the boundaries start with.
    shared: &'a [u8],
    /// The eight bytes of each that follow it.
    prefixes: Vec<u64>,
    /// For each value of a prefix's first 16 bits, how many boundaries lie below it.
    below: Vec<u16>,
}

impl<'a> Partitioner<'a> {
    /// The module that [`Partitioner::new`] needs to borrow, if any.
    pub fn module(context: &Context, partitioning: &Partitioning) -> Result<Option<Module>, Fault> {
        match partitioning {
            Partitioning::Guest(program, _) => context.supplies.module(program.module.hash).map(Some),
            Partitioning::Hash(_) | Partitioning::Ranges(_) | Partitioning::Hadoop(_) => Ok(None),
        }
    }

    pub fn new(
        context: &'a Context,
        partitioning: &'a Partitioning,
        module: Option<&'a Module>,
    ) -> Result<Self, Fault> {
        let buckets = partitioning.buckets();
        Ok(match (partitioning, module) {
            (Partitioning::Guest(program, _), Some(module)) => {
                let guest = Guest::new(module, program, &context.account, &[(PARTS_VARIABLE, &buckets.to_string())])?;
                Partitioner::Guest(Box::new(guest), buckets)
            }
            (Partitioning::Ranges(boundaries), _) => Partitioner::Ranges(Ranges::new(boundaries)),
            (Partitioning::Hadoop(_), _) if let Some(rules) = &context.task.settings.hadoop => {
                Partitioner::Hadoop(rules, buckets)
            }
            _ => Partitioner::Hash(buckets),
        })
    }

    /// Replaces `chosen` with a bucket for each record.
    pub fn choose(&mut self, batch: Batch, chosen: &mut Vec<u32>) -> Result<(), Fault> {
        chosen.clear();
        match self {
            Partitioner::Hash(buckets) => chosen.extend(batch.iter().map(|Entry { key, .. }| {
                (((KeyHead::of(batch.bytes, key).hash(batch.bytes, key) >> 32) * u64::from(*buckets)) >> 32) as u32
            })),
            Partitioner::Ranges(ranges) => chosen.extend(batch.iter().map(|entry| ranges.find(batch, entry.key))),
            Partitioner::Hadoop(_, 1) => chosen.resize(batch.entries.len(), 0),
            Partitioner::Hadoop(rules, parts) => {
                chosen.extend(batch.records().map(|(key, _)| hadoop::part(rules, key.bytes, *parts)));
            }
            Partitioner::Guest(guest, parts) => ask(guest, *parts, batch, chosen)?,
        }
        Ok(())
    }
}

impl<'a> Ranges<'a> {
    fn new(boundaries: &'a [BString]) -> Self {
        let shared = boundaries
            .first()
            .zip(boundaries.last())
            .map_or(&[][..], |(first, last)| &first[..shared_len(first, last)]);
        let prefix_of = |boundary: &BString| prefix(boundary, Span::new(0, boundary.len(), Kind::Bytes), shared.len());
        let prefixes: Vec<_> = boundaries.iter().map(prefix_of).collect();
        let mut below = Vec::new();
        for (count, prefix) in (0..).zip(prefixes.iter().map(|prefix| prefix >> 48).chain([1 << 16])) {
            below.resize(prefix as usize + 1, count);
        }
        Ranges { boundaries, shared, prefixes, below }
    }

    #[inline(always)]
    fn find(&self, batch: Batch, span: Span) -> u32 {
        let key = batch.field(span).bytes;
        if !self.shared.is_empty() && !key.starts_with(self.shared) {
            return if key < self.shared { 0 } else { self.boundaries.len() as u32 };
        }
        let prefix = prefix(batch.bytes, span, self.shared.len());
        let [from, to] = [0, 1].map(|next| usize::from(self.below[(prefix >> 48) as usize + next]));
        let mut bucket = from + self.prefixes[from..to].partition_point(|&boundary| boundary <= prefix);
        if bucket > 0 && self.prefixes[bucket - 1] == prefix {
            let tied = from + self.prefixes[from..bucket].partition_point(|&boundary| boundary < prefix);
            bucket = tied + self.boundaries[tied..bucket].partition_point(|boundary| boundary.as_slice() <= key);
        }
        bucket as u32
    }
}

fn ask(guest: &mut Guest, parts: u32, batch: Batch, chosen: &mut Vec<u32>) -> Result<(), Fault> {
    /// Entries may overlap, so a copy of a whole batch's keys could be far larger than the batch.
    const MAX_KEY_BYTES: usize = 1 << 20;
    let (mut keys, mut entries) = (BatchBuffer::default(), batch.iter().peekable());
    while entries.peek().is_some() {
        keys.clear();
        while let Some(entry) = entries.next_if(|_| keys.bytes.len() + size_of_val(&*keys.entries) < MAX_KEY_BYTES) {
            keys.push(batch.field(entry.key), Field::ABSENT, false);
        }
        let (asked, before) = (keys.batch(), chosen.len());
        let mut answers = |answers: Batch| {
            for (answer, _) in answers.records() {
                let key = asked.key(chosen.len() - before);
                match Number::read(answer) {
                    Some(Number::Int(part)) if key.is_some() && (0..parts.into()).contains(&part) => {
                        chosen.push(part as u32)
                    }
                    _ => {
                        return Err(wrong_answer(key, format!("it chose part {} of {parts}", text::excerpt(answer))));
                    }
                }
            }
            Ok(())
        };
        guest.run(Function::Partition, &mut Once::new(asked), &mut answers)?;
        if let Some(key) = asked.key(chosen.len() - before) {
            return Err(wrong_answer(Some(key), "it chose no part".to_owned()));
        }
    }
    Ok(())
}

fn wrong_answer(key: Option<Field>, message: String) -> Fault {
    let place = key.map(text::excerpt).map(|key| Place::Keys(key.clone(), key));
    Failure { function: Some(Function::Partition), place, ..Cause::Error(message).into() }.into()
}

//! A map task: records through the guest, and on to a part or a segment.

use std::collections::BTreeMap;

use wasmill_abi::{Batch, PARTS_VARIABLE, partition};
use wasmill_job::{Combiner, Fault, Function, ModuleKind, Outcome, Program, Shuffle, Split, Work};
use wasmill_sandbox::Sink;

use crate::combine::{Folds, GuestCombiner, NativeCombiner};
use crate::context::Context;
use crate::hadoop::{self, Aggregator, Ranked};
use crate::input::Input;
use crate::output::{Parts, save_skipped};
use crate::shuffle::{Partitioner, SegmentWriter};
use crate::{Engine, NativeMap};

/// Named outputs go straight to their parts, and the rest to the shuffle.
struct Fork<'a> {
    context: &'a Context<'a>,
    main: &'a mut dyn Sink,
    named: &'a mut dyn Sink,
}

pub fn run(
    engine: &mut Engine,
    context: &Context,
    program: Option<&Program>,
    native: Option<NativeMap>,
    shuffle: Option<&Shuffle>,
) -> Result<Outcome, Fault> {
    let Some(shuffle) = shuffle else {
        let mut parts = Parts::main(context)?;
        feed(context, program, native, &mut parts)?;
        save_skipped(context)?;
        return parts.finish().map(|()| Outcome::Done);
    };
    let module = Partitioner::module(context, &shuffle.partitioning)?;
    let partitioner = Partitioner::new(context, &shuffle.partitioning, module.as_ref())?;
    let mut segment = SegmentWriter::new(context, partitioner, shuffle.partitioning.buckets(), &mut engine.buckets)?;
    let comparator = context.task.settings.hadoop.as_ref().and_then(|it| it.comparator.as_ref());
    let mut ranked;
    let next: &mut dyn Sink = match comparator {
        Some(fields) => {
            ranked = Ranked::new(fields, &mut segment);
            &mut ranked
        }
        None => &mut segment,
    };
    let mut named = Parts::named(context);
    let map_into = |main: &mut dyn Sink| feed(context, program, native, &mut Fork { context, main, named: &mut named });
    match &shuffle.combiner {
        None => map_into(next)?,
        Some(Combiner::Native(native)) => {
            let mut combiner = NativeCombiner::new(context, Folds::All(*native), &mut engine.table, next);
            map_into(&mut combiner).and_then(|()| combiner.flush())?;
        }
        Some(Combiner::Guest(combine)) => {
            let mut combiner = GuestCombiner::new(context, program, combine, &mut engine.sorter, next);
            match comparator {
                Some(fields) => map_into(&mut Ranked::new(fields, &mut combiner))?,
                None => map_into(&mut combiner)?,
            }
            combiner.flush()?;
        }
        Some(Combiner::Aggregate) => Aggregator::run(context, &mut engine.table, next, map_into)?,
    }
    named.finish()?;
    save_skipped(context)?;
    segment.finish().map(Outcome::Shuffled)
}

/// Runs the map over all the task's splits.
pub fn feed(
    context: &Context,
    program: Option<&Program>,
    native: Option<NativeMap>,
    sink: &mut dyn Sink,
) -> Result<(), Fault> {
    let splits = context.task.splits();
    let mut input = Input::new(context, program.map_or(ModuleKind::Stream, |it| it.kind));
    input.select(0..splits.len());
    match (native, program) {
        (Some(native), _) => native(&mut input, sink)?,
        (None, None) => wasmill_sandbox::cat(&context.account, Function::Map, &mut input, sink)?,
        (None, Some(program)) if program.kind != ModuleKind::Stream => {
            let is_map_only = matches!(context.task.work, Work::Map { shuffle: None, .. });
            let variables = is_map_only.then(|| (PARTS_VARIABLE.to_owned(), "0".to_owned()));
            context.call(program, Function::Map, variables.as_slice(), &mut input, sink)?;
        }
        (None, Some(program)) => {
            // A stream module learns its file from its environment, so it can be given only one.
            let mut start = 0;
            for same_file in splits.chunk_by(|a, b| a.file == b.file) {
                input.select(start..start + same_file.len());
                let variables = [variables(&same_file[0]), hadoop::variables(context.task, Some(start))].concat();
                start += same_file.len();
                context.call(program, Function::Map, &variables, &mut input, sink)?;
            }
        }
    }
    let usage = &mut *context.usage.borrow_mut();
    let (rejected, text) = input.reader.rejected;
    (usage.input_records, usage.input_bytes) = (input.records + u64::from(rejected), input.reader.decoded);
    usage.skipped_records = rejected.into();
    context.skips.saved.borrow_mut().extend(text);
    Ok(())
}

/// What tells a stream module of its file.
fn variables(split: &Split) -> Vec<(String, String)> {
    let (input, path) = (split.file.input, &split.file.path);
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).replace('\0', "\u{fffd}");
    let partitions = partition::of(path).filter_map(|(key, value)| {
        Some((format!("WASMILL_PARTITION_{}", text(&key).replace('=', "_")), text(&value?)))
    });
    let own = [("WASMILL_INPUT".into(), input.to_string()), ("WASMILL_PATH".into(), path.to_string())];
    Vec::from_iter(BTreeMap::from_iter(partitions.chain(own)))
}

impl Sink for Fork<'_> {
    fn accept(&mut self, batch: Batch) -> Result<(), Fault> {
        self.context.usage.borrow_mut().emitted_records += batch.entries.len() as u64;
        self.main.accept(batch)
    }

    fn accept_named(&mut self, output: &str, batch: Batch) -> Result<(), Fault> {
        self.named.accept_named(output, batch)
    }
}

//! The course of a job: list, inspect, divide, sample, map, reduce, commit.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use wasmill_files::Namespace;
use wasmill_job::{
    Combiner, ENGINE_VERSION, Job, LimitOverrides, Manifest, ModuleKind, Moment, Order, Outcome, Partitioning, Program,
    Reduce, Settings, Shuffle, SideFile, Split, Summary, Task, Work,
};
use wasmill_model::format::Writing;
use wasmill_model::{Blob, Hash, InputFile, Size};

use crate::advice::Clues;
use crate::plan::{self, Modules, Roles, Scale, formats};
use crate::stages::Stages;
use crate::{Error, Observer, Session, Tuning, cutting};

/// Every task carries them, so anything larger belongs in a side file.
pub const MAX_PARAMS: Size = Size::mib(1);
/// They are in every description of the job, and only to be drawn.
const MAX_PARTITIONS_TOLD: usize = 128;

/// What runs a job.
pub struct Driver<'a> {
    /// Where its tasks go.
    pub session: &'a Session,
    /// Where its files are.
    pub store: &'a dyn Namespace,
    /// The engine's sizes.
    pub tuning: Tuning,
}

/// What the tasks of the map side, or of the reduce side, are made from.
pub struct Side {
    pub settings: Arc<Settings>,
    limits: LimitOverrides,
    side_bytes: u64,
}

impl Driver<'_> {
    /// Runs a job to its committed output.
    pub fn run(&self, job: &Job, observer: &mut dyn Observer) -> Result<Summary, Error> {
        if job.input.is_empty() {
            return Err(Error::NoInput);
        }
        let modules = Modules::of(job).try_map(|path| self.store.blob(path))?;
        let settings = self.settings(job)?;
        let listing = self.store.list(&job.input)?;
        let files = plan::select(listing.files, &job.conditions)?;
        files.iter().try_for_each(|file| formats::check_file(&settings.reading, file))?;
        let files = Vec::from_iter(files.into_iter().map(|file| Split::whole(file, &settings.reading)));

        let summary = Summary { hidden_files: listing.hidden, ..Summary::default() };
        let mut stages =
            Stages { session: self.session, observer, job, summary, files: Vec::new(), clues: Clues::default() };
        let bare = Side { settings: Arc::new(settings), limits: job.limits(self.session.ceilings), side_bytes: 0 };
        let manifests = inspect(&mut stages, &bare, &modules)?;
        let roles =
            Roles::assign(job, &modules.map(|module| (module.clone(), manifests[module.hash.as_bytes()].clone())))?;
        if job.skip_bad_records.is_some() && roles.map.kind == ModuleKind::Stream {
            return Err(Error::CannotSkip);
        }
        formats::check_map(&bare.settings.reading, &roles.map)?;
        let side_files = plan::side_files(job, self.store)?;
        stages.observer.checked();
        let map_side = bare.for_phase(&mut stages, side_files.map, &roles.map)?;
        let last = roles.reduce.as_ref().unwrap_or(&roles.map);
        let reduce_side =
            (roles.reducers != Some(0)).then(|| bare.for_phase(&mut stages, side_files.reduce, last)).transpose()?;

        stages.clues.input_bytes = files.iter().map(Split::load).sum();
        let (scale, full_scale) = (self.tuning.scale(&files, job.sample), self.tuning.scale(&files, None));
        let splits = cutting::divide(&mut stages, &bare, files, full_scale)?;
        let groups = plan::map_inputs(splits, &bare.settings.reading, job.sample, scale.split);
        stages.summary.input_files = count_files(&groups);
        if let Some(reduce_side) = reduce_side {
            let partitioning = partitioning(&mut stages, &map_side, &roles, &groups, scale)?;
            let shuffle = Arc::new(Shuffle { combiner: roles.combiner.clone(), partitioning });
            let (segments, loads) = map(&mut stages, map_tasks(&map_side, &roles, groups, Some(&shuffle)), &shuffle)?;
            reduce(&mut stages, reduce_tasks(&reduce_side, &roles, &segments, &loads))?;
        } else {
            stages.run("map", map_tasks(&map_side, &roles, groups, None), |_, _| Some(()))?;
        }
        stages.clues.output_files = stages.files.len() as u64;
        stages.summary.advice = stages.clues.advise(&roles, &stages.summary, !job.partition_by.is_empty());
        if !self.store.commit(&stages.files, &|| !self.session.is_stopped())? {
            return Err(Error::Stopped);
        }
        Ok(stages.summary.clone())
    }

    fn settings(&self, job: &Job) -> Result<Settings, Error> {
        if job.param.iter().map(|param| param.name.len() + param.value.len()).sum::<usize>() as u64 > MAX_PARAMS.0 {
            return Err(Error::ParamsTooLarge);
        }
        Ok(Settings {
            engine: ENGINE_VERSION,
            params: job.param.iter().map(|param| (param.name.clone(), param.value.clone())).collect(),
            side_files: Vec::new(),
            seed: job.seed.unwrap_or(0),
            time: job.time.or_else(|| Moment::of(SystemTime::now())).map_or(0, |time| time.0),
            skip_bad_records: job.skip_bad_records.unwrap_or(0),
            reading: formats::reading(job)?,
            writing: formats::writing(job)?,
            buffers: self.tuning.buffers,
        })
    }
}

impl Side {
    /// `writer` is the last function that its records pass through.
    fn for_phase(&self, stages: &mut Stages, side_files: Vec<SideFile>, writer: &Program) -> Result<Side, Error> {
        let side_bytes = side_files.iter().map(|side| side.blob.file.len).sum();
        let writing = Writing { from_lines: writer.kind == ModuleKind::Stream, ..self.settings.writing.clone() };
        let settings = Arc::new(Settings { side_files, writing, ..(*self.settings).clone() });
        let mut side = Side { settings, side_bytes, ..*self };
        if side.settings.side_files.iter().any(|side| side.is_archive) {
            stages.run("unpack", vec![side.task(Work::Unpack, 0)], |_, outcome| {
                let Outcome::Unpacked(bytes) = outcome else { return None };
                side.side_bytes = bytes;
                Some(())
            })?;
        }
        stages.clues.side_bytes = stages.clues.side_bytes.max(side.side_bytes);
        Ok(side)
    }

    pub fn task(&self, work: Work, weight: u64) -> (Task, u64) {
        let limits = self.limits.for_task(weight, self.side_bytes, work.starts());
        (Task { settings: self.settings.clone(), limits, work }, weight)
    }
}

fn inspect(stages: &mut Stages, side: &Side, modules: &Modules<Blob>) -> Result<BTreeMap<[u8; 32], Manifest>, Error> {
    let distinct: BTreeMap<_, _> = modules.iter().map(|module| (*module.hash.as_bytes(), module)).collect();
    let distinct: Vec<_> = distinct.into_iter().collect();
    let tasks = distinct.iter().map(|(_, module)| side.task(Work::Inspect((*module).clone()), 0)).collect();
    let mut manifests = BTreeMap::new();
    stages.run("inspect", tasks, |index, outcome| {
        let Outcome::Inspected(manifest) = outcome else { return None };
        manifests.insert(distinct[index].0, manifest);
        Some(())
    })?;
    Ok(manifests)
}

fn partitioning(
    stages: &mut Stages,
    side: &Side,
    roles: &Roles,
    groups: &[Vec<Split>],
    scale: Scale,
) -> Result<Partitioning, Error> {
    let buckets = scale.buckets_for(roles.reducers);
    if let Some(partitioner) = &roles.partitioner {
        return Ok(Partitioning::Guest(partitioner.clone(), roles.reducers.unwrap_or(scale.default_parts())));
    }
    if roles.order != Order::Total {
        return Ok(Partitioning::Hash(buckets));
    }
    let mut boundaries = Vec::new();
    // A map that emits little from a small sample is given a larger one.
    for splits in plan::samples(groups, &side.settings.reading, buckets).take_while(|_| buckets > 1) {
        let (weight, mut records) = (splits.iter().map(Split::weight).sum(), 0);
        let task = side.task(Work::Sample { map: roles.map.clone(), splits, buckets }, weight);
        stages.run("sample", vec![task], |_, outcome| {
            let Outcome::Sampled(chosen, seen) = outcome else { return None };
            (boundaries, records) = (chosen, seen);
            (boundaries.len() < 2 * buckets as usize).then_some(())
        })?;
        if records >= u64::from(buckets) {
            break;
        }
    }
    Ok(Partitioning::Ranges(boundaries))
}

fn map_tasks(side: &Side, roles: &Roles, groups: Vec<Vec<Split>>, shuffle: Option<&Arc<Shuffle>>) -> Vec<(Task, u64)> {
    let task = |splits: Vec<Split>| {
        let weight = splits.iter().map(Split::weight).sum();
        side.task(Work::Map { map: roles.map.clone(), splits, shuffle: shuffle.cloned() }, weight)
    };
    groups.into_iter().map(task).collect()
}

/// Returns the segments' names, and each bucket's load over all of them.
fn map(stages: &mut Stages, tasks: Vec<(Task, u64)>, shuffle: &Shuffle) -> Result<(Arc<[Hash]>, Vec<u64>), Error> {
    let segments = tasks.iter().map(|(task, _)| task.hash()).collect();
    let mut totals = vec![0u64; shuffle.partitioning.buckets() as usize];
    stages.run("map", tasks, |_, outcome| {
        let Outcome::Shuffled(loads) = outcome else { return None };
        totals.iter_mut().zip(&loads).for_each(|(total, load)| *total = total.saturating_add(*load));
        (loads.len() == totals.len()).then_some(())
    })?;
    Ok((segments, totals))
}

fn reduce(stages: &mut Stages, tasks: Vec<(Task, u64)>) -> Result<(), Error> {
    let runs = tasks.chunks(tasks.len().div_ceil(MAX_PARTITIONS_TOLD).max(1));
    stages.summary.partitions = runs.filter_map(|run| run.iter().map(|(_, load)| *load).max()).collect();
    stages.run("reduce", tasks, |_, _| Some(()))
}

fn reduce_tasks(side: &Side, roles: &Roles, segments: &Arc<[Hash]>, loads: &[u64]) -> Vec<(Task, u64)> {
    let native = if let Some(Combiner::Native(native)) = roles.combiner { Some(native) } else { None };
    let ranges = match roles.partitioner {
        Some(_) => (0..loads.len() as u32).map(|part| part..part + 1).collect(),
        None => plan::bucket_ranges(loads, roles.reducers),
    };
    let task = |buckets: std::ops::Range<u32>| {
        let weight = loads[buckets.start as usize..buckets.end as usize].iter().sum();
        let (program, segments, bucket_by_bucket) = (roles.reduce.clone(), segments.clone(), roles.order != Order::Key);
        side.task(Work::Reduce(Reduce { program, native, segments, buckets, bucket_by_bucket }), weight)
    };
    ranges.into_iter().map(task).collect()
}

fn count_files(groups: &[Vec<Split>]) -> u64 {
    let mut files: Vec<*const InputFile> = groups.iter().flatten().map(|split| Arc::as_ptr(&split.file)).collect();
    files.dedup();
    files.len() as u64
}

//! The course of a job: list, inspect, divide, sample, map, reduce, commit.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use wasmill_files::Namespace;
use wasmill_job::hadoop::Streaming;
use wasmill_job::{
    Combiner, ENGINE_VERSION, Job, Moment, Order, Outcome, Partitioning, Reduce, Settings, Shuffle, Split, Summary,
    Task, Work,
};
use wasmill_model::{Hash, InputFile, Size};

use crate::plan::{self, Modules, Named, Roles, Scale, formats, hadoop};
use crate::sides::{Side, Sides};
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

impl Driver<'_> {
    /// Runs a job to its committed output.
    pub fn run(&self, job: &Job, observer: &mut dyn Observer) -> Result<Summary, Error> {
        if job.input.is_empty() {
            return Err(Error::NoInput);
        }
        let streaming = Streaming::of(job).map_err(Error::Hadoop)?;
        let streaming = streaming.as_ref();
        let side_files = plan::side_files(job, self.store)?;
        let modules = match streaming {
            Some(streaming) => hadoop::modules(streaming, &side_files, self.store)?,
            None => Modules::of(job).try_map(|path| Named::find(self.store, path))?,
        };
        let settings = self.settings(job, streaming)?;
        let listing = self.store.list(&job.input)?;
        let files = plan::select(listing.files, &job.conditions)?;
        files.iter().try_for_each(|file| formats::check_file(&settings.reading, file))?;
        let files = Vec::from_iter(files.into_iter().map(|file| Split::whole(file, &settings.reading)));

        let summary = Summary { hidden_files: listing.hidden, ..Summary::default() };
        let mut stages = Stages::new(self.session, observer, job, summary);
        let bare = Side::new(settings, job.limits(self.session.ceilings));
        let Sides { roles, map: map_side, reduce: reduce_side } =
            Sides::prepare(&mut stages, &bare, &modules, side_files, streaming)?;

        stages.clues.input_bytes = files.iter().map(Split::load).sum();
        let (scale, full_scale) = (self.tuning.scale(&files, job.sample), self.tuning.scale(&files, None));
        let groups = if let Some(streaming) = streaming {
            hadoop::map_inputs(streaming, files, &bare.settings.reading, job.sample, scale.split)
        } else {
            let splits = cutting::divide(&mut stages, &bare, files, full_scale)?;
            plan::map_inputs(splits, &bare.settings.reading, job.sample, scale.split)
        };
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
        stages.summary.advice.iter_mut().filter(|_| streaming.is_some()).for_each(hadoop::reword);
        if !self.store.commit(&stages.files, &|| !self.session.is_stopped())? {
            return Err(Error::Stopped);
        }
        Ok(stages.summary.clone())
    }

    fn settings(&self, job: &Job, streaming: Option<&Streaming>) -> Result<Settings, Error> {
        let own = job.param.iter().map(|param| (param.name.clone(), param.value.clone()));
        let params = BTreeMap::from_iter(streaming.iter().flat_map(|it| hadoop::variables(job, it)).chain(own));
        if params.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>() as u64 > MAX_PARAMS.0 {
            return Err(Error::ParamsTooLarge);
        }
        Ok(Settings {
            engine: ENGINE_VERSION,
            params,
            side_files: Vec::new(),
            seed: job.seed.unwrap_or(0),
            time: job.time.or_else(|| Moment::of(SystemTime::now())).map_or(0, |time| time.0),
            skip_bad_records: job.skip_bad_records.unwrap_or(0),
            reading: formats::reading(job)?,
            writing: formats::writing(job, streaming.map(|it| it.output.clone()))?,
            buffers: self.tuning.buffers,
            hadoop: streaming.map(|it| it.rules.clone()),
            job: streaming.map(|_| self.session.job),
        })
    }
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
    if side.settings.hadoop.is_some() {
        return Ok(Partitioning::Hadoop(roles.reducers.unwrap_or(1)));
    }
    let Some(map) = roles.map.as_ref().filter(|_| roles.order == Order::Total) else {
        return Ok(Partitioning::Hash(buckets));
    };
    let mut boundaries = Vec::new();
    // A map that emits little from a small sample is given a larger one.
    for splits in plan::samples(groups, &side.settings.reading, buckets).take_while(|_| buckets > 1) {
        let (weight, mut records) = (splits.iter().map(Split::weight).sum(), 0);
        let task = side.task(Work::Sample { map: map.clone(), splits, buckets }, weight);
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
    let mut before = 0;
    let task = |splits: Vec<Split>| {
        let (weight, first) = (splits.iter().map(Split::weight).sum(), before);
        before += if side.settings.hadoop.is_some() { splits.len() as u32 } else { 0 };
        side.task(Work::Map { map: roles.map.clone(), splits, first, shuffle: shuffle.cloned() }, weight)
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
    let ranges = match roles.partitioner.is_some() || side.settings.hadoop.is_some() {
        true => (0..loads.len() as u32).map(|part| part..part + 1).collect(),
        false => plan::bucket_ranges(loads, roles.reducers),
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

//! The choices that a Hadoop Streaming job has made for it as Hadoop would make them.

use wasmill_files::Namespace;
use wasmill_job::hadoop::{Command, Streaming, variable};
use wasmill_job::{Advice, Combiner, Fraction, Job, Manifest, ModuleKind, Order, Pattern, Program, SideFile, Split};
use wasmill_model::Language;
use wasmill_model::format::Reading;

use super::roles::{Inspected, program};
use super::{MAX_REDUCERS, Modules, Named, Roles, SideFiles};
use crate::Error;

/// HDFS's block, which is Hadoop's largest split unless it is told otherwise.
const BLOCK_BYTES: u64 = 128 << 20;

/// Finds each command's file among the side files, as Hadoop does in a task's folder.
pub fn modules(streaming: &Streaming, files: &SideFiles, store: &dyn Namespace) -> Result<Modules<Named>, Error> {
    let find = |command: &Command, files: &[SideFile]| {
        let [name, args @ ..] = command.words() else { return Ok(None) };
        let name = name.trim_start_matches("./").to_owned();
        let (top, is_within) = name.split_once('/').map_or((&*name, false), |(top, _)| (top, true));
        let file = files.iter().find(|file| file.name == top && file.is_archive == is_within);
        let program = match (command, file) {
            (Command::Python(_), Some(_)) => Program {
                language: Some(Language::Python),
                args: [&name].into_iter().chain(args).cloned().collect(),
                ..Program::new(store.interpreter(Language::Python)?)
            },
            (_, Some(file)) if !is_within => Program { args: args.into(), ..Program::new(file.blob.clone()) },
            (_, Some(_)) => {
                let advice = "name python3 before a script, and give a WASI module as a file of its own";
                return Err(Error::Hadoop(format!("{name} is within an archive; {advice}")));
            }
            (_, None) => return Err(Error::Hadoop(format!("{name} is not among the job's files; add it with -file"))),
        };
        Ok(Some(Named { program, name }))
    };
    Ok(Modules {
        main: None,
        mapper: find(&streaming.mapper, &files.map)?,
        combiner: find(&streaming.combiner, &files.map)?,
        reducer: find(&streaming.reducer, &files.reduce)?,
    })
}

pub fn roles(streaming: &Streaming, modules: &Modules<Named>, manifests: &Modules<Manifest>) -> Result<Roles, Error> {
    if streaming.reducers > MAX_REDUCERS {
        return Err(Error::TooManyReducers);
    }
    let Modules { mapper, combiner, reducer, .. } =
        modules.zip(manifests).try_map(|it @ (module, has): &Inspected| {
            let advice = "is written with Wasmill's SDK, and does not read standard input; give it to `wasmill submit`";
            (has.kind == ModuleKind::Stream)
                .then(|| program(it))
                .ok_or(Error::Hadoop(format!("{} {advice}", module.name)))
        })?;
    Ok(Roles {
        map: mapper,
        combiner: combiner
            .map(Combiner::Guest)
            .or((streaming.combiner == Command::Aggregate).then_some(Combiner::Aggregate)),
        partitioner: None,
        reduce: reducer,
        order: Order::Key,
        reducers: Some(streaming.reducers),
    })
}

/// A mapper can tell where its input starts, as when it skips a header. So no file is cut where Hadoop would keep it
/// whole. Small ones still share tasks, in which each has its own mapper.
pub fn map_inputs(
    streaming: &Streaming,
    files: Vec<Split>,
    reading: &Reading,
    sample: Option<Fraction>,
    least: u64,
) -> Vec<Vec<Split>> {
    let goal = files.iter().map(Split::size).sum::<u64>() / streaming.maps;
    let size = goal.min(BLOCK_BYTES).max(streaming.least_split).max(least);
    super::group(files, reading, sample, least, |file| {
        let (mut splits, mut rest) = (Vec::new(), file.range.clone());
        // The last may be a tenth larger.
        while rest.end - rest.start > size.saturating_add(size / 10) {
            splits.push(Split { range: rest.start..rest.start + size, ..file.clone() });
            rest.start += size;
        }
        splits.push(Split { range: rest, ..file.clone() });
        splits
    })
}

/// What all its programs find in their environment, beside the job's parameters.
pub fn variables(job: &Job, streaming: &Streaming) -> Vec<(String, String)> {
    let properties = job.hadoop.iter().filter(|it| it.name.contains('.')).map(|it| (&*it.name, it.value.clone()));
    let reducers = ["mapreduce.job.reduces", "mapred.reduce.tasks"].map(|name| (name, streaming.reducers.to_string()));
    properties.chain(reducers).map(|(name, value)| (variable(name), value)).collect()
}

/// Has a remedy name Hadoop's flags, and nothing that such a job cannot do.
pub fn reword(advice: &mut Advice) {
    let remedy = match advice.pattern {
        Pattern::NoCombiner => {
            "If a key's values can be merged in any order, give -combiner, or use -reducer aggregate."
        }
        Pattern::IdleCombiner => "Few keys repeat within a map. If the reducer can do without it, drop -combiner.",
        Pattern::OneReducer => "Raise -numReduceTasks, unless the output must be one sorted file.",
        Pattern::TinyOutputs => "Lower -numReduceTasks, or for a map-only job give -reducer cat.",
        _ => return,
    };
    advice.remedy = remedy.into();
}

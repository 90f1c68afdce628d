//! The two halves of a job: their side files, and what their modules turn out to offer.

use std::sync::Arc;

use wasmill_job::hadoop::Streaming;
use wasmill_job::{LimitOverrides, Manifest, ModuleKind, Outcome, Phase, Program, Settings, SideFile, Task, Work};
use wasmill_model::Size;
use wasmill_model::format::Writing;

use crate::Error;
use crate::plan::{Modules, Named, Roles, SideFiles, formats, hadoop};
use crate::stages::Stages;

/// A script may load its side files as it starts. Past this, that is too long for a submitter to wait for.
const MAX_CHECKED_BYTES: Size = Size::mib(2);

/// What the tasks of the map side, or of the reduce side, are made from.
#[derive(Clone)]
pub struct Side {
    pub settings: Arc<Settings>,
    limits: LimitOverrides,
    side_bytes: u64,
}

/// A job whose modules are known.
pub struct Sides {
    pub roles: Roles,
    pub map: Side,
    /// Absent if the job is map-only.
    pub reduce: Option<Side>,
}

impl Sides {
    /// Inspects the modules and unpacks the archives. The job is accepted as soon as nothing quick is left to check.
    pub fn prepare(
        stages: &mut Stages,
        bare: &Side,
        modules: &Modules<Named>,
        files: SideFiles,
        streaming: Option<&Streaming>,
    ) -> Result<Sides, Error> {
        let has_scripts = modules.iter().any(|module| module.program.language.is_some());
        let is_slow = |file: &SideFile| file.is_archive || file.blob.file.len > MAX_CHECKED_BYTES.0;
        if has_scripts && files.iter().any(is_slow) {
            stages.checked();
        }
        let with_files = |stages: &mut Stages, has_reduce: bool| -> Result<_, Error> {
            let map = bare.with_files(stages, &files.map)?;
            let is_alike = !has_reduce || files.reduce == files.map;
            Ok([map.clone(), if is_alike { map } else { bare.with_files(stages, &files.reduce)? }])
        };
        let early = has_scripts.then(|| with_files(stages, true)).transpose()?;
        let side_of = |phase, program: &Program| match &early {
            Some(sides) if program.language.is_some() => &sides[usize::from(phase == Some(Phase::Reduce))],
            _ => bare,
        };
        let tasks = modules.map_with_phases(|phase, module| {
            side_of(phase, &module.program).task(Work::Inspect(module.program.clone()), 0)
        });
        let manifests = inspect(stages, &tasks)?;
        let roles = match streaming {
            Some(streaming) => hadoop::roles(streaming, modules, &manifests)?,
            None => Roles::assign(stages.job, modules, &manifests)?,
        };
        if let Some(map) = &roles.map {
            if stages.job.skip_bad_records.is_some() && map.kind == ModuleKind::Stream {
                return Err(Error::CannotSkip);
            }
            formats::check_map(&bare.settings.reading, map.kind, &modules.mapping()?.name)?;
        }
        stages.checked();
        let has_reduce = roles.reducers != Some(0);
        let [map, reduce] = early.map_or_else(|| with_files(stages, has_reduce), Ok)?;
        let reduce = has_reduce.then(|| reduce.written_by(roles.reduce.as_ref().or(roles.map.as_ref())));
        Ok(Sides { map: map.written_by(roles.map.as_ref()), reduce, roles })
    }
}

impl Side {
    /// One with no side files.
    pub fn new(settings: Settings, limits: LimitOverrides) -> Side {
        Side { settings: Arc::new(settings), limits, side_bytes: 0 }
    }

    pub fn task(&self, work: Work, weight: u64) -> (Task, u64) {
        let limits = self.limits.for_task(weight, self.side_bytes, &work);
        (Task { settings: self.settings.clone(), limits, work }, weight)
    }

    fn with_files(&self, stages: &mut Stages, files: &[SideFile]) -> Result<Side, Error> {
        let settings = Arc::new(Settings { side_files: files.to_vec(), ..(*self.settings).clone() });
        let mut side = Side { settings, side_bytes: files.iter().map(|file| file.blob.file.len).sum(), ..*self };
        if files.iter().any(|file| file.is_archive) {
            stages.run("unpack", vec![side.task(Work::Unpack, 0)], |_, outcome| {
                let Outcome::Unpacked(bytes) = outcome else { return None };
                side.side_bytes = bytes;
                Some(())
            })?;
        }
        // A bundle is no side file to its user.
        if !(stages.job.file.is_empty() && stages.job.archive.is_empty()) {
            stages.clues.side_bytes = stages.clues.side_bytes.max(side.side_bytes);
        }
        Ok(side)
    }

    /// `writer` is the last function that its records pass through.
    fn written_by(self, writer: Option<&Program>) -> Side {
        let from_lines = writer.is_some_and(|it| it.kind == ModuleKind::Stream);
        let writing = Writing { from_lines, ..self.settings.writing.clone() };
        Side { settings: Arc::new(Settings { writing, ..(*self.settings).clone() }), ..self }
    }
}

/// A module that plays several roles is asked once.
fn inspect(stages: &mut Stages, tasks: &Modules<(Task, u64)>) -> Result<Modules<Manifest>, Error> {
    let mut distinct = Vec::new();
    for task in tasks.iter() {
        distinct.extend((!distinct.contains(task)).then(|| task.clone()));
    }
    let mut manifests = vec![None; distinct.len()];
    stages.run_if_any("inspect", distinct.clone(), |index, outcome| {
        let Outcome::Inspected(manifest) = outcome else { return None };
        manifests[index] = Some(manifest);
        Some(())
    })?;
    let manifest = |task: &_| manifests[distinct.iter().position(|other| other == task)?].clone();
    tasks.try_map(|task| manifest(task).ok_or(Error::WrongOutcome("inspect")))
}

//! Has tasks find where large files can be divided, when their readers cannot start just anywhere.
//!
//! A *survey* reads Parquet's footers and follows CSV's quotes. A *decode* leaves a compressed file as a segment of pieces.

use std::sync::Arc;

use wasmill_job::{Decoded, Outcome, Split, Work};
use wasmill_model::format::{Cutting, Reading, Survey};

use crate::Error;
use crate::plan::{self, Scale};
use crate::sides::Side;
use crate::stages::Stages;

/// A footer takes a millisecond or so.
const FOOTERS_PER_TASK: usize = 64;
/// A sample then fetches only an eighth of a split for a look at it.
const PIECES_PER_SPLIT: usize = 8;

/// Divides whichever of these whole files need a task for that. A trial reads only the start of a compressed one.
pub fn divide(stages: &mut Stages, side: &Side, files: Vec<Split>, scale: Scale) -> Result<Vec<Split>, Error> {
    let (reading, is_trial) = (&side.settings.reading, stages.job.sample.is_some());
    let surveyed = survey(stages, side, &files, scale)?;
    let is_decoded =
        |file: &Split| !is_trial && reading.cutting(&file.file) == Cutting::Decoded && file.load() > scale.decode_above;
    let mut decoded =
        decode(stages, side, Vec::from_iter(files.iter().filter(|file| is_decoded(file))), scale)?.into_iter();
    let divided = |(mut file, surveys): (Split, Vec<Survey>)| {
        if let [Survey::Groups(_, expansion)] = surveys[..] {
            file.expansion = expansion.max(1);
        }
        match is_decoded(&file) {
            true => decoded.next().unwrap_or_default(),
            false => plan::cut_at(&file, Survey::cuts(surveys), scale.split),
        }
    };
    Ok(files.into_iter().zip(surveyed).flat_map(divided).collect())
}

/// Returns what was found of each file, in its order.
fn survey(stages: &mut Stages, side: &Side, files: &[Split], scale: Scale) -> Result<Vec<Vec<Survey>>, Error> {
    let (reading, large) =
        (&side.settings.reading, files.iter().enumerate().filter(|(_, file)| file.load() > scale.split));
    let footers = Vec::from_iter(
        large.clone().filter(|(_, file)| is(reading, file, Cutting::AtGroups)).map(|(at, it)| (at, it.clone())),
    );
    let stretches = large.filter(|(_, file)| is(reading, file, Cutting::AtRows));
    let stretches =
        stretches.flat_map(|(at, file)| plan::cut(file, scale.split).map(move |stretch| vec![(at, stretch)]));
    let groups = Vec::from_iter(footers.chunks(FOOTERS_PER_TASK).map(<[_]>::to_vec).chain(stretches));
    let (mut found, mut by_file) = (vec![Vec::new(); groups.len()], vec![Vec::new(); files.len()]);
    let task = |group: &Vec<(usize, Split)>| {
        let weight = group.iter().map(|(_, split)| split.weight().min(scale.split)).sum();
        side.task(Work::Survey(group.iter().map(|(_, split)| split.clone()).collect()), weight)
    };
    stages.run_if_any("survey", groups.iter().map(task).collect(), |index, outcome| {
        let Outcome::Surveyed(surveys) = outcome else { return None };
        (surveys.len() == groups[index].len()).then(|| found[index] = surveys)
    })?;
    groups.iter().flatten().zip(found.into_iter().flatten()).for_each(|((at, _), survey)| by_file[*at].push(survey));
    Ok(by_file)
}

/// Returns the splits of each file.
fn decode(stages: &mut Stages, side: &Side, files: Vec<&Split>, scale: Scale) -> Result<Vec<Vec<Split>>, Error> {
    let piece = scale.split.div_ceil(PIECES_PER_SPLIT as u64);
    let tasks =
        Vec::from_iter(files.iter().map(|&file| side.task(Work::Decode { split: file.clone(), piece }, file.weight())));
    let (hashes, mut splits) =
        (Vec::from_iter(tasks.iter().map(|(task, _)| task.hash())), vec![Vec::new(); files.len()]);
    stages.run_if_any("decode", tasks, |index, outcome| {
        let Outcome::Decoded(pieces) = outcome else { return None };
        let mut end = 0_u64;
        for (first, pieces) in (0..).step_by(PIECES_PER_SPLIT).zip(pieces.chunks(PIECES_PER_SPLIT)) {
            let start = end;
            end = pieces.iter().try_fold(start, |end, (len, _)| end.checked_add(*len))?;
            let (task, pieces, before) =
                ((index as u32, hashes[index]), first..first + pieces.len() as u32, pieces[0].1);
            let decoded = Some(Arc::new(Decoded { task, pieces, before }));
            splits[index].push(Split { range: start..end, expansion: 1, decoded, ..files[index].clone() });
        }
        // One with no records still gets a map, which reads it again.
        splits[index].extend((end == 0).then(|| files[index].clone()));
        Some(())
    })?;
    for splits in &splits {
        stages.clues.note_serial(&splits[0], splits.iter().map(Split::load).sum(), Cutting::Decoded);
    }
    Ok(splits)
}

fn is(reading: &Reading, split: &Split, cutting: Cutting) -> bool {
    reading.cutting(&split.file) == cutting
}

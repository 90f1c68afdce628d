//! Leaves out the files whose folders `--where` rules out, by their names alone.

use std::collections::BTreeSet;

use wasmill_abi::partition;
use wasmill_model::InputFile;
use wasmill_model::format::Condition;

use crate::Error;

/// A condition bears on each input that has its key, so one side of a join can be narrowed.
pub fn select(mut files: Vec<InputFile>, conditions: &[Condition]) -> Result<Vec<InputFile>, Error> {
    let mut is_kept = vec![true; files.len()];
    for condition @ Condition { key, .. } in conditions {
        let values = Vec::from_iter(files.iter().map(|file| partition::find(&file.path, key.as_bytes())));
        let inputs =
            BTreeSet::from_iter(files.iter().zip(&values).filter(|(_, it)| it.is_some()).map(|(file, _)| file.input));
        if inputs.is_empty() {
            return Err(Error::Format(format!("--where {condition}: there is no folder {key}=… below any --input")));
        }
        for ((file, value), is_kept) in
            files.iter().zip(values).zip(&mut is_kept).filter(|((it, _), _)| inputs.contains(&it.input))
        {
            let outside =
                || Error::Format(format!("--where {condition}: {} is in no folder {key}=…", file.file.location));
            *is_kept &= value.ok_or_else(outside)?.is_some_and(|value| condition.admits(&value));
        }
    }
    let mut is_kept = is_kept.into_iter();
    files.retain(|_| is_kept.next() == Some(true));
    if files.is_empty() { Err(Error::Format("--where leaves no files to read".into())) } else { Ok(files) }
}

//! What Hadoop's Java classes do for a Streaming job: partitioners, comparators and `aggregate`.

mod aggregate;
mod combine;
mod fields;
mod rank;

pub use aggregate::report;
pub use combine::Aggregator;
pub use fields::part;
pub use rank::{Ranked, Unranked};
use wasmill_job::{Task, Work};

/// What Hadoop tells a program of its task, by the new names and the old. A mapper has the index of its split.
///
/// Every attempt is told that it is the first, since all must write the same bytes.
pub fn variables(task: &Task, split: Option<usize>) -> Vec<(String, String)> {
    let Some(id) = task.settings.job else { return Vec::new() };
    let (is_map, number) = match &task.work {
        Work::Map { first, .. } => (true, first + split.unwrap_or(0) as u32),
        Work::Reduce(reduce) => (false, reduce.buckets.start),
        _ => return Vec::new(),
    };
    let job = format!("{}_{:04}", task.settings.time / 1_000_000, id.0);
    let own = format!("{job}_{}_{number:06}", if is_map { 'm' } else { 'r' });
    let mut all = vec![
        (["mapreduce_job_id", "mapred_job_id"], format!("job_{job}")),
        (["mapreduce_task_id", "mapred_tip_id"], format!("task_{own}")),
        (["mapreduce_task_attempt_id", "mapred_task_id"], format!("attempt_{own}_0")),
        (["mapreduce_task_ismap", "mapred_task_is_map"], is_map.to_string()),
        (["mapreduce_task_partition", "mapred_task_partition"], number.to_string()),
    ];
    if let Some(split) = split.map(|index| &task.splits()[index]) {
        all.extend([
            (["mapreduce_map_input_file", "map_input_file"], split.file.file.location.to_string()),
            (["mapreduce_map_input_start", "map_input_start"], split.range.start.to_string()),
            (["mapreduce_map_input_length", "map_input_length"], split.size().to_string()),
        ]);
    }
    all.into_iter().flat_map(|(names, value)| names.map(|name| (name.to_owned(), value.clone()))).collect()
}

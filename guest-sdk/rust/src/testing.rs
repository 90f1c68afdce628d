//! Runs a job in this process, for `cargo test`: no WebAssembly, no grid and no limits.

use std::collections::{BTreeMap, VecDeque};
use std::time::SystemTime;

use wasmill_abi::number::{Fold, Number};
use wasmill_abi::tagged::{Reader, Token, Writer};
use wasmill_abi::{Batch, BatchBuffer, Entry, Field, Header, Origin, PARTS_VARIABLE, text};

use crate::exchange::Exchange;
pub use crate::host::Channel;
use crate::host::{self, WORLD, World};
use crate::{Combiner, Encode, FromValue, Function, Job, Result, task};

/// A job with its input, ready to run.
#[must_use]
pub struct Test {
    job: Job,
    files: VecDeque<File>,
    world: World,
}

/// What a job made.
#[derive(Debug, Default)]
pub struct Outcome {
    /// The text of all the parts, one after another. Without a partitioner there is one.
    pub output: String,
    /// The text of each named output.
    pub named: BTreeMap<String, String>,
    /// The total of each counter.
    pub counters: BTreeMap<String, i64>,
    /// All that was logged.
    pub log: String,
}

#[derive(Default)]
struct File {
    input: u32,
    path: String,
    records: BatchBuffer,
    has_rows: bool,
}

struct Queue {
    files: VecDeque<File>,
    emitted: BTreeMap<String, BatchBuffer>,
}

impl Test {
    /// A test of `job`, with no input yet.
    pub fn new(job: Job) -> Test {
        Test { job, files: VecDeque::new(), world: World::default() }
    }

    /// Adds an input of one file, as another `--input` does.
    pub fn input(self, content: impl AsRef<[u8]>) -> Test {
        self.input_named("input.txt", content)
    }

    /// Adds an input of one file with this path.
    pub fn input_named(mut self, path: &str, content: impl AsRef<[u8]>) -> Test {
        let mut records = BatchBuffer::default();
        for line in content.as_ref().split_inclusive(|&byte| byte == b'\n') {
            let line = line.strip_suffix(b"\n").unwrap_or(line);
            for line in line.strip_suffix(b"\r").unwrap_or(line).split(|&byte| byte == b'\r') {
                records.push(Field::bytes(line), Field::ABSENT, false);
            }
        }
        self.files.push_back(File { input: self.files.len() as u32, path: path.to_owned(), records, has_rows: false });
        self
    }

    /// Adds an input of rows, as `--format` makes them of a file. Each is an [`object!`](crate::object!).
    pub fn rows<R: Encode>(mut self, rows: impl IntoIterator<Item = R>) -> Test {
        let mut records = BatchBuffer::default();
        rows.into_iter().for_each(|row| push_row(&row, &mut records).expect("each row is an object"));
        self.files.push_back(File {
            input: self.files.len() as u32,
            path: "input".to_owned(),
            records,
            has_rows: true,
        });
        self
    }

    /// As `--param`.
    pub fn param(mut self, name: &str, value: impl ToString) -> Test {
        self.world.variables.insert(name.to_owned(), value.to_string());
        self
    }

    /// As `--file`.
    pub fn side_file(mut self, path: &str, content: impl AsRef<[u8]>) -> Test {
        self.world.files.insert(path.to_owned(), content.as_ref().to_vec());
        self
    }

    /// As `--time`. The default is the start of 1970.
    pub fn time(mut self, time: SystemTime) -> Test {
        self.world.nanos = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
        self
    }

    /// Runs the job. A function's error is returned, and its panic is the test's.
    pub fn run(self) -> Result<Outcome> {
        if self.files.iter().any(|file| file.has_rows != self.job.takes_rows) {
            return Err("give a job that maps rows `rows`, and one that maps lines `input`".into());
        }
        WORLD.set(self.world);
        let mut run = Run { job: &self.job, outcome: Outcome::default() };
        let mut records = run.call(Function::Map, self.files)?;
        if self.job.reducers == Some(0) {
            run.outcome.output = print(&records)?;
        } else {
            records = match self.job.combiner {
                Some(combiner) => fold(combiner, &group(&records))?,
                None => run.call_if_present(Function::Combine, records)?,
            };
            for part in run.partition(records)? {
                let output = run.call_if_present(Function::Reduce, group(&part))?;
                run.outcome.output += &print(&output)?;
            }
        }
        let World { counters, log, .. } = WORLD.take();
        Ok(Outcome { counters, log, ..run.outcome })
    }
}

/// Runs one of a job's functions on records from anywhere.
pub fn call(job: &Job, function: Function, channel: &mut dyn Channel) -> Result {
    task::reset();
    host::connect(channel, || job.call(function, &mut Exchange::new()))
}

struct Run<'a> {
    job: &'a Job,
    outcome: Outcome,
}

impl Run<'_> {
    fn call(&mut self, function: Function, mut files: VecDeque<File>) -> Result<BatchBuffer> {
        files.retain(|file| !file.records.entries.is_empty());
        let mut queue = Queue { files, emitted: BTreeMap::new() };
        call(self.job, function, &mut queue)?;
        let main = queue.emitted.remove("").unwrap_or_default();
        for (name, records) in queue.emitted {
            if !wasmill_abi::is_output_name(&name) {
                return Err(format!("an output cannot be named {name:?}").into());
            }
            *self.outcome.named.entry(name).or_default() += &print(&records)?;
        }
        Ok(main)
    }

    fn call_if_present(&mut self, function: Function, records: BatchBuffer) -> Result<BatchBuffer> {
        match self.job.body(function) {
            Some(_) => self.call(function, [File { records: group(&records), ..File::default() }].into()),
            None => Ok(records),
        }
    }

    fn partition(&mut self, records: BatchBuffer) -> Result<Vec<BatchBuffer>> {
        if self.job.body(Function::Partition).is_none() {
            return Ok(vec![records]);
        }
        let mut parts = vec![BatchBuffer::default(); self.job.reducers.unwrap_or(1) as usize];
        WORLD.with_borrow_mut(|world| world.variables.insert(PARTS_VARIABLE.to_owned(), parts.len().to_string()));
        let chosen = self.call(Function::Partition, [File { records: records.clone(), ..File::default() }].into())?;
        for ((key, value), (part, _)) in records.batch().records().zip(chosen.batch().records()) {
            let part = usize::from_value(part)?;
            parts.get_mut(part).ok_or(format!("there is no part {part}"))?.push(key, value, false);
        }
        Ok(parts)
    }
}

impl Channel for Queue {
    fn read(&mut self, buffer: &mut [u8], header: &mut Header) -> usize {
        let Some(file) = self.files.front() else { return 0 };
        let origin = Origin { input: file.input, path: file.path.as_bytes(), starts_file: true };
        let size = file.records.batch().delivered_size(origin);
        if size <= buffer.len() {
            *header = file.records.batch().deliver(origin, buffer);
            self.files.pop_front();
        }
        size
    }

    fn emit(&mut self, batch: Batch, output: &str) {
        let records = self.emitted.entry(output.to_owned()).or_default();
        batch.iter().for_each(|entry| records.push_from(batch, entry));
    }
}

fn push_row(row: &impl Encode, rows: &mut BatchBuffer) -> Result {
    let mut measure = Writer::new(&mut [], 0);
    row.encode(&mut measure);
    let mut object = vec![0; measure.at() + Writer::SLACK];
    row.encode(&mut Writer::new(&mut object, 0));
    let (mut members, mut names, mut cells) = (Reader::new(&object), Vec::new(), Vec::new());
    if members.token()? != Token::Object {
        return Err("one is not".into());
    }
    while !members.ends() {
        names.extend(rows.copy(Field::bytes(&members.name()?)).encode());
        cells.extend(rows.copy(members.item()?).encode());
    }
    let (key, value) = (rows.copy(Field::bytes(&cells)), rows.copy(Field::bytes(&names)));
    rows.entries.push(Entry { key, value, continues: false }.encode());
    Ok(())
}

fn group(records: &BatchBuffer) -> BatchBuffer {
    let mut sorted: Vec<_> = records.batch().records().collect();
    sorted.sort_by_key(|&(key, value)| (key, value.secondary()));
    let (mut grouped, mut last) = (BatchBuffer::default(), None);
    for (key, value) in sorted {
        grouped.push(key, value, last.replace(key) == Some(key));
    }
    grouped
}

fn fold(combiner: Combiner, grouped: &BatchBuffer) -> Result<BatchBuffer> {
    let fold = match combiner {
        Combiner::Sum | Combiner::Count => Fold::Sum,
        Combiner::Min => Fold::Min,
        Combiner::Max => Fold::Max,
    };
    let mut totals: BTreeMap<Field, Number> = BTreeMap::new();
    for (key, value) in grouped.batch().records() {
        let number = if combiner == Combiner::Count { Some(Number::Int(1)) } else { Number::read(value) };
        let number = number.ok_or_else(|| format!("{} is not a number", text::excerpt(value)))?;
        totals.insert(key, totals.get(&key).map_or(Ok(number), |&so_far| fold.apply(so_far, number))?);
    }
    let mut folded = BatchBuffer::default();
    for (key, total) in totals {
        let key = folded.copy(key);
        folded.push_number(key, total);
    }
    Ok(folded)
}

fn print(records: &BatchBuffer) -> Result<String> {
    let mut lines = Vec::new();
    records.batch().iter().try_for_each(|entry| text::push_line(records.batch(), entry, &mut lines))?;
    Ok(String::from_utf8_lossy(&lines).into_owned())
}

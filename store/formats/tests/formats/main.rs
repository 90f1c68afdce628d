//! Reads and writes every format in memory, cut as a job's planner would cut it.

mod compression;
mod csv;
mod fuzz;
mod json;
mod public;
mod sequence;
mod text;
mod writing;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::{Cursor, Write};
use std::ops::Range;
use std::rc::Rc;

use proptest::prelude::ProptestConfig;
use wasmill_abi::{BatchBuffer, Field};
use wasmill_formats::{Allowance, Error, Extent, Reader, Shape, Stretch, Writer, decode, survey};
use wasmill_model::format::{Cutting, Format, Reading, Survey, Writing};
use wasmill_model::{FileRef, InputFile, Size};

/// A file, and how it is to be read.
#[derive(Clone)]
struct Case {
    reading: Reading,
    name: String,
    content: Vec<u8>,
    most: Size,
}

fn seeded(cases: u32) -> ProptestConfig {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..Default::default() }
}

fn case(format: Format, content: impl AsRef<[u8]>) -> Case {
    let reading = Reading { formats: vec![format], ..Reading::default() };
    Case { reading, name: "file".into(), content: content.as_ref().to_vec(), most: Size::mib(1024) }
}

impl Case {
    fn named(self, name: &str) -> Case {
        Case { name: name.into(), ..self }
    }

    fn with(mut self, change: impl FnOnce(&mut Reading)) -> Case {
        change(&mut self.reading);
        self
    }

    fn columns(self, names: &[&str]) -> Case {
        self.with(|reading| reading.columns = names.iter().map(|name| name.to_string()).collect())
    }

    /// Each record as text, or the error as a user would see it.
    fn read(&self, split: u64, batch: usize) -> Result<Vec<Vec<u8>>, String> {
        self.read_all(split, batch).map_err(|error| match error {
            Error::Record(at, cause) => format!("{} {}: {cause}", at.unit, at.numbers.start()),
            Error::Io(error) => panic!("the machine was blamed: {error}"),
            other => other.to_string(),
        })
    }

    fn records(&self) -> Vec<String> {
        Vec::from_iter(self.read(1 << 30, 1 << 17).unwrap().iter().map(|it| String::from_utf8_lossy(it).into_owned()))
    }

    /// At every split size, and at small and large buffers.
    #[track_caller]
    fn gives(&self, expected: &[impl AsRef<[u8]>]) {
        let expected = Vec::from_iter(expected.iter().map(|it| it.as_ref().escape_ascii().to_string()));
        for (split, batch) in self.sizes() {
            let read =
                self.read(split, batch).map(|all| Vec::from_iter(all.iter().map(|it| it.escape_ascii().to_string())));
            assert_eq!(read.as_ref(), Ok(&expected), "split {split}, batch {batch}");
        }
    }

    #[track_caller]
    fn fails(&self, phrases: &[&str]) {
        for (split, batch) in self.sizes() {
            let error = self.read(split, batch).expect_err("it is refused");
            assert!(phrases.iter().all(|phrase| error.contains(phrase)), "split {split}, batch {batch}: {error}");
        }
    }

    fn sizes(&self) -> impl Iterator<Item = (u64, usize)> {
        let len = self.content.len() as u64;
        let splits = (1 + len / 40..len + 2).step_by(1 + len as usize / 80).chain([1 << 30]);
        splits.flat_map(move |split| [1, 2, 3, 7, 1 << 12].map(|batch| (split, batch + len as usize / 400)))
    }

    fn read_all(&self, split: u64, batch: usize) -> Result<Vec<Vec<u8>>, Error> {
        let len = self.content.len() as u64;
        let file = InputFile {
            input: 0,
            path: self.name.as_str().into(),
            file: FileRef { location: "".into(), len, version: [0; 2] },
        };
        // It lies between others, as in a pack.
        let content = Extent::from([b"x\r", &self.content[..], b"\ny"].concat()).slice(2..2 + len);
        let stretch =
            |range| Stretch { reading: &self.reading, file: &file, content: content.clone(), range, is_sample: false };
        let even = Vec::from_iter((0..len.max(1)).step_by(split as usize));
        let mut reader =
            Reader::new(&self.reading, Shape::Text, Allowance { batch, decoded: self.most, bad_records: 0 });
        let (mut records, mut pieces) = (Vec::new(), Vec::new());
        let mut drain = |reader: &mut Reader| {
            while reader.advance()? {
                assert!(!reader.starts_file() || records.is_empty());
                records.extend(reader.batch().records().map(|(record, _)| record.bytes.to_vec()));
            }
            Ok::<_, Error>(())
        };
        let starts = match self.reading.cutting(&file) {
            Cutting::Anywhere => even,
            Cutting::Decoded if split < len => {
                decode(&stretch(0..len), (split, self.most), &mut |piece, before| {
                    pieces.push((piece.to_vec(), before));
                    Ok(())
                })?;
                Vec::new()
            }
            Cutting::AtRows | Cutting::AtGroups if split < len => {
                let surveyed = if self.reading.cutting(&file) == Cutting::AtRows { &even[..] } else { &[0] };
                let surveys = ranges(surveyed, len).map(|range| survey(&stretch(range))).collect::<Result<_, _>>()?;
                [0].into_iter().chain(Survey::cuts(surveys).filter(|&cut| cut > 0 && cut < len)).collect()
            }
            _ => vec![0],
        };
        for range in ranges(&starts, len) {
            reader.open(&stretch(range)).and_then(|()| drain(&mut reader))?;
        }
        for (index, (piece, before)) in (0..).zip(pieces) {
            reader
                .open_decoded(&stretch(index..index + 1), Cursor::new(piece), before)
                .and_then(|()| drain(&mut reader))?;
        }
        Ok(records)
    }
}

fn ranges(starts: &[u64], len: u64) -> impl Iterator<Item = Range<u64>> {
    (0..starts.len()).map(move |at| starts[at]..starts.get(at + 1).copied().unwrap_or(len))
}

struct InMemory(Rc<RefCell<BTreeMap<String, Vec<u8>>>>, String);

impl Write for InMemory {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.borrow_mut().entry(self.1.clone()).or_default().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// The file in each folder, of a stream module's lines.
fn write(writing: Writing, lines: &[impl AsRef<[u8]>]) -> Result<BTreeMap<String, Vec<u8>>, String> {
    let mut records = BatchBuffer::default();
    for line in lines {
        let mut halves = line.as_ref().splitn(2, |&byte| byte == b'\t').map(Field::bytes);
        records.push(halves.next().unwrap(), halves.next().unwrap_or(Field::ABSENT), false);
    }
    write_records(Writing { from_lines: true, ..writing }, &records)
}

fn write_records(writing: Writing, records: &BatchBuffer) -> Result<BTreeMap<String, Vec<u8>>, String> {
    let files = Rc::new(RefCell::default());
    let mut writer = Writer::new(&writing, Box::new(|folder| Ok(Box::new(InMemory(files.clone(), folder.into())))));
    writer.write("", records.batch()).and_then(|()| writer.finish()).map_err(|error| error.to_string())?;
    Ok(files.take())
}

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(to_bytes).collect()
}

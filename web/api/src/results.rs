//! Reads what a job has written, part after part.

use std::io::{self, BufRead, BufReader, Read};

use wasmill_job::JobInfo;
use wasmill_model::{Entry, GridPath, Kind, Reason};

use crate::{Client, Error, Reader, Result, Version};

/// How one starts. Those of Hadoop Streaming have no ending to tell them by.
const SEQUENCE_FILE: &[u8] = b"SEQ\x06";

/// A key, and its value if it has one.
pub type Pair = (Vec<u8>, Option<Vec<u8>>);

/// The parts of an output, as they were when they were listed. One that has been replaced since is a `Conflict`.
pub struct Results<'a> {
    client: &'a Client,
    /// In order, with those in `KEY=VALUE` folders, and without those of named outputs.
    pub parts: Vec<Entry>,
}

/// Readers end to end.
struct Chain<R, I>(Option<R>, I);

impl Client {
    /// Waits for a job to succeed, and lists its main output.
    pub fn results(&self, job: &JobInfo) -> Result<Results<'_>> {
        let output = self.wait(job.clone())?.request.output.unwrap_or_default();
        match output.to_str().and_then(|path| path.parse().ok()) {
            Some(folder) => self.results_in(&folder),
            None => Err(invalid(format!("job {}'s output is not on the grid, or not for you to see", job.id))),
        }
    }

    /// Lists the output in a folder. A named output is the folder of that name within its job's.
    pub fn results_in(&self, folder: &GridPath) -> Result<Results<'_>> {
        if self.stat(folder)?.kind != Kind::Folder {
            return Err(invalid(format!("{folder} is a file, and an output is a folder")));
        }
        let mut parts = self.all(folder, true)?;
        parts.retain(|entry| {
            let mut above = entry.path.within(folder).unwrap_or_default().rsplit('/').skip(1);
            entry.kind == Kind::File && entry.path.name().starts_with("part-") && above.all(|name| name.contains('='))
        });
        Ok(Results { client: self, parts })
    }
}

impl<'a> Results<'a> {
    /// The bytes of all parts. Its errors are those of a [`Reader`].
    pub fn bytes(self) -> impl BufRead + use<'a> {
        let open = move |part: Entry| -> Reader { self.client.open(&part.path, Some((Version::from(&part), 0))) };
        let mut readers = self.parts.into_iter().map(open);
        BufReader::with_capacity(256 << 10, Chain(readers.next(), readers))
    }

    /// The lines of all parts, without their ends. The parts must be text, and not compressed.
    pub fn lines(self) -> Result<impl Iterator<Item = Result<Vec<u8>>> + use<'a>> {
        self.expect(&["", "csv", "tsv", "jsonl"], "plain text")?;
        let (first, mut bytes) = (self.parts.first().map(|part| part.path.clone()), self.bytes());
        if let Some(path) = first
            && bytes.fill_buf().map_err(Error::within)?.starts_with(SEQUENCE_FILE)
        {
            return Err(unreadable(&path, "plain text"));
        }
        // Whoever passes over an error must not wait for the same one for ever.
        Ok(bytes
            .split(b'\n')
            .scan(false, |has_failed, line| {
                (!std::mem::replace(has_failed, line.is_err())).then(|| line.map_err(Error::within))
            })
            .fuse())
    }

    /// The records of all parts, which must be in the default format. A key ends at the first tab.
    pub fn pairs(self) -> Result<impl Iterator<Item = Result<Pair>> + use<'a>> {
        self.expect(&[""], "keys and values in plain text")?;
        let split = |mut key: Vec<u8>| {
            let tab = key.iter().position(|&byte| byte == b'\t');
            let value = tab.map(|tab| key.drain(tab..).skip(1).collect());
            (key, value)
        };
        Ok(self.lines()?.map(move |line| line.map(split)))
    }

    fn expect(&self, endings: &[&str], what: &str) -> Result<()> {
        let is_other = |part: &&Entry| !endings.contains(&part.path.name().split_once('.').unwrap_or_default().1);
        self.parts.iter().find(is_other).map_or(Ok(()), |part| Err(unreadable(&part.path, what)))
    }
}

impl<R: Read, I: Iterator<Item = R>> Read for Chain<R, I> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(reader) = &mut self.0 {
            match reader.read(buffer)? {
                0 if !buffer.is_empty() => self.0 = self.1.next(),
                count => return Ok(count),
            }
        }
        Ok(0)
    }
}

fn unreadable(part: &GridPath, what: &str) -> Error {
    invalid(format!("{part} is not {what}; read its bytes, or download it"))
}

fn invalid(detail: String) -> Error {
    Reason::Invalid.because(detail).into()
}

//! Fetches a file's content, and goes on from where it broke off unless the file has been replaced.

use std::io::{self, Read, Write};

use ureq::BodyReader;
use ureq::http::{Method, StatusCode, header};
use wasmill_model::{Entry, EntryId, GridPath};

use crate::transfer::Progress;
use crate::{Client, Error, ReadQuery, Result};

const BUFFER_BYTES: u64 = 256 << 10;

/// The first `size` bytes of the file with this id, which never change.
#[derive(Clone, Copy, Debug)]
pub struct Version {
    /// The file.
    pub id: EntryId,
    /// Its size at some moment.
    pub size: u64,
}

/// The content of a file on a grid. Each of its errors holds an [`Error`], which [`io::Error::downcast`] gives.
pub struct Reader<'a> {
    client: &'a Client,
    path: GridPath,
    /// What is being read and from which offset, once that is known.
    rest: Option<(Version, u64)>,
    body: Option<BodyReader<'static>>,
}

impl Client {
    /// A file's content: all of it as it is at the first read, or else what is left of a version from some offset.
    pub fn open(&self, path: &GridPath, rest: Option<(Version, u64)>) -> Reader<'_> {
        Reader { client: self, path: path.clone(), rest, body: None }
    }

    /// Writes the same to `out`.
    pub fn read(
        &self,
        path: &GridPath,
        rest: Option<(Version, u64)>,
        out: &mut dyn Write,
        progress: Progress,
    ) -> Result<()> {
        let mut reader = self.open(path, rest);
        let (version, mut at) = self.persist(|_| reader.begin())?;
        let mut buffer = vec![0; version.size.min(BUFFER_BYTES) as usize];
        while at < version.size {
            // Whole buffers, which a file system takes faster than ragged ones.
            let count = buffer.len().min((version.size - at) as usize);
            reader.read_exact(&mut buffer[..count]).map_err(Error::within)?;
            out.write_all(&buffer[..count]).map_err(Error::Local)?;
            at += count as u64;
            progress(at);
        }
        Ok(())
    }
}

impl Reader<'_> {
    /// Asks for what is left, unless that is on its way or is nothing.
    fn begin(&mut self) -> Result<(Version, u64)> {
        let (client, query) = (self.client, ReadQuery { id: self.rest.map(|rest| rest.0.id) });
        let request = match self.rest {
            Some((version, at)) if self.body.is_some() || at >= version.size => return Ok((version, at)),
            rest => {
                rest.iter().fold(client.request(Method::GET, "files", Some(&self.path), &query), |it, (version, at)| {
                    it.header(header::RANGE, format!("bytes={at}-{}", version.size - 1))
                })
            }
        };
        let response = client.send(request, ())?;
        let tag = response.headers().get(header::ETAG).and_then(|tag| Version::from_tag(tag.to_str().ok()?));
        let rest = *self.rest.get_or_insert((tag.ok_or_else(|| client.garbled("a file came with no ETag"))?, 0));
        if rest.1 > 0 && response.status() != StatusCode::PARTIAL_CONTENT {
            return Err(client.garbled("a whole file came in place of a range"));
        }
        self.body = Some(response.into_body().into_reader());
        Ok(rest)
    }

    fn attempt(&mut self, buffer: &mut [u8]) -> Result<usize> {
        let (version, at) = self.begin()?;
        let most = version.size.saturating_sub(at).min(buffer.len() as u64) as usize;
        let Some(body) = self.body.as_mut().filter(|_| most > 0) else { return Ok(0) };
        match body.read(&mut buffer[..most]) {
            Ok(count @ 1..) => {
                self.rest = Some((version, at + count as u64));
                Ok(count)
            }
            ended => {
                self.body = None;
                Err(self.client.lost(ended.err().unwrap_or_else(|| io::ErrorKind::UnexpectedEof.into())))
            }
        }
    }
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.client.persist(|_| self.attempt(buffer)).map_err(io::Error::other)
    }
}

impl Version {
    /// As an `ETag`.
    pub fn tag(&self) -> String {
        format!("\"{}-{}\"", self.id, self.size)
    }

    fn from_tag(tag: &str) -> Option<Version> {
        let (id, size) = tag.trim_start_matches("W/").trim_matches('"').split_once('-')?;
        Some(Version { id: EntryId(id.parse().ok()?), size: size.parse().ok()? })
    }
}

impl From<&Entry> for Version {
    fn from(file: &Entry) -> Version {
        Version { id: file.id, size: file.size }
    }
}

//! Sends content, and goes on from where it broke off.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;

use serde::de::DeserializeOwned;
use ureq::SendBody;
use ureq::http::request::Builder;
use ureq::http::{Method, header};
use wasmill_model::pieces::{self, NO_PIECES, PIECE_BYTES};
use wasmill_model::{Created, Entry, GridPath, Hash, Reason, Unfinished};

use crate::client::new_key;
use crate::{ArchiveQuery, Client, Error, IDEMPOTENCY_KEY, PutQuery, Result, UnpackQuery};

/// A body this long is sent only once the grid has said that it will take it.
const ASK_FIRST_BYTES: u64 = 1 << 20;

/// Is told how far a transfer has come. After a failure that may be less than before.
pub(crate) type Progress<'a> = &'a mut dyn FnMut(u64);

/// Keeps a failure to read apart from a failure to send.
struct Source<'a> {
    read: &'a mut dyn FnMut(&mut [u8]) -> io::Result<usize>,
    failure: Option<io::Error>,
    count: u64,
}

impl Client {
    /// Puts a local file, after any pieces that an earlier attempt or process has stored.
    pub fn put_file(&self, file: &File, path: &GridPath, overwrite: bool, progress: Progress) -> Result<Entry> {
        let (key, mut matched) = (new_key(), Vec::new());
        self.persist(|advanced| {
            let before = matched.len();
            self.match_pieces(file, path, &mut matched, progress)?;
            *advanced = matched.len() > before;
            let offset = (matched.len() * PIECE_BYTES) as u64;
            let prefix = (offset > 0).then(|| pieces::prefix(NO_PIECES, matched.iter().copied()).to_string());
            let query = PutQuery { overwrite, offset: (offset > 0).then_some(offset), prefix, hash: None };
            self.send_file(self.request(Method::PUT, "files", Some(path), &query), &key, file, offset, progress)
        })
    }

    /// Adds a local file to the end of one on the grid.
    pub fn append_file(&self, file: &File, path: &GridPath, progress: Progress) -> Result<Entry> {
        let key = new_key();
        self.persist(|_| self.send_file(self.request(Method::POST, "files", Some(path), &()), &key, file, 0, progress))
    }

    /// Puts what a stream holds, or with no `overwrite` at all appends it. Only a short one can be sent again.
    pub fn send_stream(&self, mut stream: impl Read, path: &GridPath, overwrite: Option<bool>) -> Result<Entry> {
        let request = || match overwrite {
            Some(overwrite) => {
                self.request(Method::PUT, "files", Some(path), &PutQuery { overwrite, ..PutQuery::default() })
            }
            None => self.request(Method::POST, "files", Some(path), &()),
        };
        let (key, mut start) = (new_key(), Vec::new());
        stream.by_ref().take(PIECE_BYTES as u64).read_to_end(&mut start).map_err(Error::Local)?;
        if start.len() < PIECE_BYTES {
            return self.persist(|_| self.send_bytes(request(), &key, &start));
        }
        let (mut stream, mut sent) = (start.chain(stream), 0);
        let mut read = |buffer: &mut [u8]| stream.read(buffer).inspect(|count| sent += *count as u64);
        match self.send_body(request(), &key, None, &mut read) {
            // A grid that refuses in the middle of an endless stream can only hang up. Asked about as much, it says why.
            // With a shorter length it would not wait to be told to send, and the question would be an upload.
            Err(lost @ Error::Unreachable { .. }) if sent >= ASK_FIRST_BYTES => {
                let asked = self
                    .send_body::<Entry>(request(), &new_key(), Some(sent), &mut |_| Err(io::ErrorKind::Other.into()));
                Err(asked.err().filter(|error| error.reason().is_some()).unwrap_or(lost))
            }
            outcome => outcome,
        }
    }

    /// Makes the files of a tar archive beneath `path`.
    pub fn unpack(&self, archive: &[u8], path: &GridPath, overwrite: bool) -> Result<Created> {
        let key = new_key();
        self.persist(|_| {
            self.send_bytes(
                self.request(Method::PUT, "archives", Some(path), &UnpackQuery { overwrite }),
                &key,
                archive,
            )
        })
    }

    /// Part of a tree, as a tar stream. It is asked for once.
    pub fn archive(&self, path: &GridPath, query: &ArchiveQuery) -> Result<impl Read + use<>> {
        Ok(self.send(self.request(Method::GET, "archives", Some(path), query), ())?.into_body().into_reader())
    }

    /// Leaves in `matched` the parts of the file's first pieces, as far as the grid has the same.
    fn match_pieces(&self, file: &File, path: &GridPath, matched: &mut Vec<Hash>, progress: Progress) -> Result<()> {
        // The last piece is always sent, so that there is something to commit.
        let most = (file.metadata().map_err(Error::Local)?.len().saturating_sub(1) / PIECE_BYTES as u64) as usize;
        if most == 0 {
            return Ok(());
        }
        let stored = match self.send(self.request(Method::GET, "uploads", Some(path), &()), ()) {
            Ok(response) => self.parse::<Unfinished>(response)?.pieces,
            // The upload itself will say so, unless it is one that has already succeeded.
            Err(error) if error.reason().is_some_and(|reason| reason != Reason::Unavailable) => Vec::new(),
            Err(error) => return Err(error),
        };
        // The file may have changed since the last attempt, so it is read again.
        matched.clear();
        let mut piece = vec![0; if stored.is_empty() { 0 } else { PIECE_BYTES }];
        for (index, theirs) in stored.iter().take(most).enumerate() {
            file.read_exact_at(&mut piece, (index * PIECE_BYTES) as u64).map_err(Error::Local)?;
            let ours = pieces::digest(index, &piece).part;
            if ours.to_hex().as_str() != theirs {
                break;
            }
            matched.push(ours);
            progress((matched.len() * PIECE_BYTES) as u64);
        }
        Ok(())
    }

    /// A file that changes meanwhile is not committed, since it may never have held those bytes all at once.
    fn send_file(
        &self,
        request: Builder,
        key: &str,
        mut file: &File,
        offset: u64,
        progress: Progress,
    ) -> Result<Entry> {
        let stamp = |file: &File| file.metadata().and_then(|metadata| Ok((metadata.len(), metadata.modified()?)));
        let (before, mut at) =
            (stamp(file).map_err(Error::Local)?, file.seek(SeekFrom::Start(offset)).map_err(Error::Local)?);
        let mut read = |buffer: &mut [u8]| {
            let count = (&mut file).take(before.0 - at).read(buffer)?;
            at += count as u64;
            if (count == 0 || at == before.0) && stamp(file)? != before {
                return Err(io::Error::other("it changed while it was being sent"));
            }
            progress(at);
            Ok(count)
        };
        self.send_body(request, key, Some(before.0.saturating_sub(offset)), &mut read)
    }

    fn send_bytes<T: DeserializeOwned>(&self, request: Builder, key: &str, mut bytes: &[u8]) -> Result<T> {
        self.send_body(request, key, Some(bytes.len() as u64), &mut |buffer| bytes.read(buffer))
    }

    fn send_body<T: DeserializeOwned>(
        &self,
        mut request: Builder,
        key: &str,
        len: Option<u64>,
        read: &mut dyn FnMut(&mut [u8]) -> io::Result<usize>,
    ) -> Result<T> {
        request = request.header(IDEMPOTENCY_KEY, key).header(header::CONTENT_TYPE, "application/octet-stream");
        if let Some(len) = len {
            request = request.header(header::CONTENT_LENGTH, len);
        }
        if len.is_none_or(|len| len >= ASK_FIRST_BYTES) {
            request = request.header(header::EXPECT, "100-continue");
        }
        let mut source = Source { read, failure: None, count: 0 };
        let sent = self.send(request, SendBody::from_reader(&mut source));
        if source.count > 0 {
            self.note_reached();
        }
        self.parse(source.failure.map_or(sent, |failure| Err(Error::Local(failure)))?)
    }
}

impl Read for Source<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = (self.read)(buffer).map_err(|failure| io::Error::from(self.failure.insert(failure).kind()))?;
        self.count += count as u64;
        Ok(count)
    }
}

//! `fs put`, `get`, `cat` and `append`: what a terminal adds to the client's copies.

use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, anyhow, bail};
use wasmill_api::{Client, Error};
use wasmill_model::pieces::PIECE_BYTES;
use wasmill_model::{Created, Entry, GridPath, Kind, Reason};

use super::remote::{Remote, on_grid};
use crate::{progress, show};

const ADVICE: &str = "add --overwrite to replace it";

/// Returns the name of the copy.
pub fn put(client: &Client, local: &Path, path: &str, overwrite: bool) -> anyhow::Result<(GridPath, Created)> {
    let sent = if local.as_os_str() == "-" {
        let (is_into, path) = (path.ends_with('/'), client.path(on_grid(path)?)?);
        if is_into || client.find(&path)?.is_some_and(|entry| entry.kind == Kind::Folder) {
            bail!("{path} is a folder, and standard input has no name to have in it");
        }
        let file = client.send_stream(open(local)?, &path, Some(overwrite));
        file.map(|file| (path, Created { files: 1, bytes: file.size, unchanged: 0 }))
    } else {
        client.upload(local, on_grid(path)?, overwrite, &watcher())
    };
    sent.map_err(|error| match error {
        lost @ Error::Unreachable { .. } if !local.is_file() && !local.is_dir() => {
            anyhow::Error::from(lost).context("a stream cannot be resumed, so send it again")
        }
        other => explain(other, local),
    })
}

/// Returns the name of the copy.
pub fn get(client: &Client, path: &str, local: &Path, overwrite: bool) -> anyhow::Result<(PathBuf, Created)> {
    client.download(on_grid(path)?, local, overwrite, &watcher()).map_err(|error| match error {
        Error::File { ref path, ref cause }
            if cause.kind() == ErrorKind::AlreadyExists && cause.raw_os_error().is_none() =>
        {
            anyhow!("{}: {cause}; {ADVICE}", path.display())
        }
        other => other.into(),
    })
}

pub fn cat(remote: &Remote, texts: &[String]) -> anyhow::Result<()> {
    let mut out =
        BufWriter::with_capacity(64 << 10, File::from(std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned()?));
    for text in texts {
        remote.client.cat(&remote.path(text)?, &mut out).map_err(|error| match error {
            Error::Local(cause) => show::closed(cause),
            other => other.into(),
        })?;
    }
    out.flush().map_err(show::closed)
}

pub fn append(client: &Client, local: &Path, path: &GridPath, lines: bool) -> anyhow::Result<Entry> {
    let send = |stream: &mut dyn Read| client.send_stream(stream, path, None).map_err(|error| explain(error, local));
    if !lines {
        let Some(len) =
            local.metadata().ok().filter(|it| it.is_file() && it.len() >= PIECE_BYTES as u64).map(|it| it.len())
        else {
            return send(&mut open(local)?);
        };
        let (file, bar) = (File::open(local).with_context(|| local.display().to_string())?, progress::transfer(len));
        return client.append_file(&file, path, &mut |at| bar.set_position(at)).map_err(|error| explain(error, local));
    }
    let (mut input, mut waiting, mut buffer) = (open(local)?, Vec::new(), vec![0; 1 << 20]);
    loop {
        let count = input.read(&mut buffer).with_context(|| local.display().to_string())?;
        if count == 0 {
            return send(&mut &waiting[..]);
        }
        let end = buffer[..count].iter().rposition(|&byte| byte == b'\n').map(|at| waiting.len() + at + 1);
        waiting.extend_from_slice(&buffer[..count]);
        if let Some(end) = end {
            send(&mut &waiting[..end])?;
            waiting.drain(..end);
        }
    }
}

/// Shows a bar from the time that there is something to send.
pub fn watcher() -> impl Fn(u64, u64) + Sync {
    let bar = OnceLock::new();
    move |done, total| {
        let bar = bar.get_or_init(|| progress::transfer(total));
        bar.set_length(total);
        bar.set_position(done);
    }
}

pub fn explain(error: Error, local: &Path) -> anyhow::Error {
    match error {
        Error::Local(cause) => anyhow::Error::from(cause).context(local.display().to_string()),
        Error::Refused(problem) if problem.reason == Reason::Exists => {
            Error::from(problem.reason.because(format_args!("{problem}; {ADVICE}"))).into()
        }
        other => other.into(),
    }
}

fn open(local: &Path) -> anyhow::Result<Box<dyn Read>> {
    if local.as_os_str() == "-" {
        return Ok(Box::new(io::stdin().lock()));
    }
    Ok(Box::new(File::open(local).with_context(|| local.display().to_string())?))
}

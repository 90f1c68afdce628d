//! `fs put` and `fs append`. Small files travel together in tar archives, and large ones each alone.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, bail};
use indicatif::ProgressBar;
use rayon::prelude::*;
use tar::{Builder, EntryType, Header};
use wasmill_api::{Client, Error};
use wasmill_model::pieces::PIECE_BYTES;
use wasmill_model::{Created, Entry, GridPath, Kind, Reason};

use super::remote::Remote;
use super::{ARCHIVE_NAMES, SMALL_BYTES, in_parallel, is_same};
use crate::progress;

/// A local file or folder, and the name of its copy.
struct Item {
    local: PathBuf,
    path: GridPath,
    /// A folder has none.
    len: Option<u64>,
}

/// Returns the name of the copy. With `is_into`, `path` is a folder for a file even if it does not exist yet.
pub fn put(
    remote: &Remote,
    local: &Path,
    path: &GridPath,
    is_into: bool,
    overwrite: bool,
) -> anyhow::Result<(GridPath, Created)> {
    let client = &remote.client;
    let metadata = (local.as_os_str() != "-")
        .then(|| local.metadata())
        .transpose()
        .with_context(|| local.display().to_string())?;
    if metadata.as_ref().is_some_and(std::fs::Metadata::is_dir) {
        return Ok((path.clone(), put_tree(remote, local, path, overwrite)?));
    }
    let (mut path, mut there) = (path.clone(), remote.find(path)?);
    if is_into || there.as_ref().is_some_and(|entry| entry.kind == Kind::Folder) {
        if metadata.is_none() {
            bail!("{path} is a folder, and standard input has no name to have in it");
        }
        path = path.join(utf8(local.file_name().unwrap_or_default().as_ref(), local)?)?;
        there = remote.find(&path)?;
    }
    // Those of /proc say that they are empty.
    let Some(len) = metadata.filter(|it| it.is_file() && it.len() > 0).map(|metadata| metadata.len()) else {
        let is_empty = there.as_ref().is_some_and(|entry| entry.kind == Kind::File && entry.size == 0);
        if is_empty && local.is_file() && open(local)?.read(&mut [0])? == 0 {
            return Ok((path, Created { unchanged: 1, ..Created::default() }));
        }
        let file = client.send_stream(open(local)?, &path, Some(overwrite)).map_err(|error| match error {
            lost @ Error::Unreachable { .. } => {
                anyhow::Error::from(lost).context("a stream cannot be resumed, so send it again")
            }
            other => explain(other, local),
        })?;
        return Ok((path, Created { files: 1, bytes: file.size, unchanged: 0 }));
    };
    let item = Item { local: local.into(), path, len: Some(len) };
    if !item.is_needed(client, there.as_ref(), overwrite)? {
        return Ok((item.path, Created { unchanged: 1, ..Created::default() }));
    }
    let done = item.send(client, overwrite, &progress::transfer(len))?;
    Ok((item.path, done))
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

fn put_tree(remote: &Remote, local: &Path, base: &GridPath, overwrite: bool) -> anyhow::Result<Created> {
    // All is looked at before anything is sent, so that a tree which cannot be put is not put in part.
    let items = scan(local, base)?;
    let there = counterparts(remote, base, &items)?;
    let files = items.iter().filter(|item| item.len.is_some()).count() as u64;
    let needed = items
        .into_par_iter()
        .map(|item| Ok(item.is_needed(&remote.client, there.get(&item.path), overwrite)?.then_some(item)));
    let items: Vec<_> = needed.filter_map(Result::transpose).collect::<anyhow::Result<_>>()?;
    let unchanged = files - items.iter().filter(|item| item.len.is_some()).count() as u64;
    let bar = progress::transfer(items.iter().filter_map(|item| item.len).sum());

    let (large, small): (Vec<_>, Vec<_>) = items.into_iter().partition(|item| item.len >= Some(SMALL_BYTES));
    let (mut batches, mut bytes) = (vec![Vec::new()], 0);
    for item in small {
        bytes += item.len.unwrap_or(0);
        if bytes > PIECE_BYTES as u64 || batches.last().is_some_and(|batch| batch.len() >= ARCHIVE_NAMES) {
            bytes = item.len.unwrap_or(0);
            batches.push(Vec::new());
        }
        batches.last_mut().expect("there is one from the start").push(item);
    }
    batches.extend(large.into_iter().map(|item| vec![item]));
    let total = Mutex::new(Created { unchanged, ..Created::default() });
    in_parallel(batches, |batch| {
        let done = match &batch[..] {
            [item] if item.len >= Some(SMALL_BYTES) => item.send(&remote.client, overwrite, &bar)?,
            _ => {
                let done = remote.client.unpack(&archive(&batch, base)?, base, overwrite)?;
                bar.inc(batch.iter().filter_map(|item| item.len).sum());
                done
            }
        };
        *total.lock().expect("no holder panics") += done;
        Ok(())
    })?;
    Ok(total.into_inner()?)
}

/// In the order in which the grid lists them, so that neighbours there are neighbours in a pack. Links are followed.
fn scan(root: &Path, base: &GridPath) -> anyhow::Result<Vec<Item>> {
    let walk = walkdir::WalkDir::new(root).follow_links(true).min_depth(1).sort_by_file_name();
    let found =
        walk.into_iter().collect::<Result<Vec<_>, _>>().map_err(|error| match (error.path(), error.io_error()) {
            (Some(path), Some(cause)) => anyhow::anyhow!("{}: {cause}", path.display()),
            _ => anyhow::anyhow!("{error}"),
        })?;
    let item = |entry: walkdir::DirEntry| {
        let (metadata, local) = (entry.metadata()?, entry.into_path());
        if !metadata.is_dir() && !metadata.is_file() {
            bail!("{} is neither a file nor a folder", local.display());
        }
        let path = base.join(utf8(local.strip_prefix(root)?, &local)?).with_context(|| local.display().to_string())?;
        Ok(Item { local, path, len: metadata.is_file().then_some(metadata.len()) })
    };
    found.into_par_iter().map(item).collect()
}

/// What is on the grid under these items' names already, without listing much else that may be there.
fn counterparts(remote: &Remote, base: &GridPath, items: &[Item]) -> anyhow::Result<HashMap<GridPath, Entry>> {
    let mut there = match remote.find(base)? {
        Some(entry) if entry.kind == Kind::File => bail!("{base} is a file, not a folder"),
        Some(entry) => HashMap::from([(base.clone(), entry)]),
        None => return Ok(HashMap::new()),
    };
    let mut folders = BTreeMap::<_, Vec<_>>::new();
    for (item, (folder, _)) in items.iter().filter_map(|item| Some((item, item.path.split()?))) {
        folders.entry(folder).or_default().push(&item.path);
    }
    for (folder, paths) in folders {
        let found = match there
            .get(&folder)
            .filter(|entry| entry.kind == Kind::Folder)
            .map(|it| it.files.zip(it.folders))
        {
            None | Some(Some((0, 0))) => continue,
            // One question costs as much as listing about so many names.
            Some(Some((files, folders))) if files + folders < 50 * paths.len() as u64 => remote.all(&folder, false)?,
            Some(_) => paths.into_iter().filter_map(|path| remote.find(path).transpose()).collect::<Result<_, _>>()?,
        };
        there.extend(found.into_iter().map(|entry| (entry.path.clone(), entry)));
    }
    Ok(there)
}

fn archive(items: &[Item], base: &GridPath) -> anyhow::Result<Vec<u8>> {
    let size = items.iter().map(|item| 1024 + item.len.unwrap_or(0) as usize).sum();
    let (mut tar, mut content) = (Builder::new(Vec::with_capacity(size)), Vec::new());
    for item in items {
        let mut header = Header::new_gnu();
        content.clear();
        match item.len {
            // Through `take`, so that the file is not asked for its size again.
            Some(_) => {
                _ = File::open(&item.local)
                    .and_then(|file| file.take(u64::MAX).read_to_end(&mut content))
                    .with_context(|| item.local.display().to_string())?
            }
            None => header.set_entry_type(EntryType::Directory),
        }
        header.set_size(content.len() as u64);
        tar.append_data(&mut header, item.path.within(base).unwrap_or_default(), &content[..])?;
    }
    Ok(tar.into_inner()?)
}

impl Item {
    fn is_needed(&self, client: &Client, there: Option<&Entry>, overwrite: bool) -> anyhow::Result<bool> {
        let Some(there) = there else { return Ok(true) };
        match (self.len, there.kind) {
            (None, Kind::Folder) => Ok(false),
            (None, Kind::File) => bail!("{} is a file, not a folder", self.path),
            (Some(_), Kind::Folder) => bail!("{} is a folder, not a file", self.path),
            (Some(len), _)
                if is_same(client, &self.local, len, there).with_context(|| self.local.display().to_string())? =>
            {
                // Whoever asks to replace a file may be restoring it, so its hash alone is not taken for it.
                match overwrite.then(|| client.read(&self.path, None, &mut io::sink(), &mut |_| {})) {
                    Some(Err(error)) if error.reason() == Some(Reason::Damaged) => Ok(true),
                    read => Ok(read.transpose().map(|_| false)?),
                }
            }
            (Some(_), _) if overwrite => Ok(true),
            (Some(_), _) => {
                Err(explain(Reason::Exists.because(format_args!("{} already exists", self.path)).into(), &self.local))
            }
        }
    }

    fn send(&self, client: &Client, overwrite: bool, bar: &ProgressBar) -> anyhow::Result<Created> {
        let file = File::open(&self.local).with_context(|| self.local.display().to_string())?;
        let sent = client.put_file(&file, &self.path, overwrite, &mut progress::advancing(bar));
        let entry = sent.map_err(|error| explain(error, &self.local))?;
        Ok(Created { files: 1, bytes: entry.size, unchanged: 0 })
    }
}

fn open(local: &Path) -> anyhow::Result<Box<dyn Read>> {
    if local.as_os_str() == "-" {
        return Ok(Box::new(io::stdin().lock()));
    }
    Ok(Box::new(File::open(local).with_context(|| local.display().to_string())?))
}

fn utf8<'a>(name: &'a Path, whole: &Path) -> anyhow::Result<&'a str> {
    name.to_str().with_context(|| format!("the name of {} is not UTF-8, as names on a grid must be", whole.display()))
}

fn explain(error: Error, local: &Path) -> anyhow::Error {
    match error {
        Error::Local(cause) => anyhow::Error::from(cause).context(local.display().to_string()),
        Error::Refused(problem) if problem.reason == Reason::Exists => {
            Error::from(problem.reason.because(format_args!("{problem}; add --overwrite to replace it"))).into()
        }
        other => other.into(),
    }
}

//! Copies local files and trees to a grid. Small files travel together in tar archives, and large ones each alone.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rayon::prelude::*;
use tar::{Builder, EntryType, Header};
use wasmill_model::pieces::PIECE_BYTES;
use wasmill_model::{Created, Entry, GridPath, Kind, Problem, Reason};

use crate::trees::{ARCHIVE_NAMES, Meter, SMALL_BYTES, Watcher, in_parallel, is_same};
use crate::{Client, Error, Result};

/// A local file or folder, and the name of its copy.
struct Item {
    local: PathBuf,
    path: GridPath,
    /// A folder has none.
    len: Option<u64>,
}

impl Client {
    /// Copies a local file or folder to `path`, and returns the name of the copy. A file goes into `path` if that is a
    /// folder or ends with `/`. Files that are the same on both sides are skipped, so after a failure call it again.
    pub fn upload(
        &self,
        local: impl AsRef<Path>,
        path: &str,
        overwrite: bool,
        watch: Watcher,
    ) -> Result<(GridPath, Created)> {
        let (local, is_into, mut path) = (local.as_ref(), path.ends_with('/'), self.path(path)?);
        let metadata = local.metadata().map_err(Error::at(local))?;
        if metadata.is_dir() {
            return put_tree(self, local, &path, overwrite, watch).map(|done| (path, done));
        }
        let mut there = self.find(&path)?;
        if is_into || there.as_ref().is_some_and(|entry| entry.kind == Kind::Folder) {
            path = join(&path, local.file_name().unwrap_or_default().as_ref(), local)?;
            there = self.find(&path)?;
        }
        let (len, unchanged) = (metadata.len(), Created { unchanged: 1, ..Created::default() });
        // Those of /proc say that they are empty.
        if !metadata.is_file() || len == 0 {
            let open = || File::open(local).map_err(Error::at(local));
            let is_empty = there.as_ref().is_some_and(|entry| entry.kind == Kind::File && entry.size == 0);
            if is_empty && metadata.is_file() && open()?.read(&mut [0]).map_err(Error::at(local))? == 0 {
                return Ok((path, unchanged));
            }
            let file = self.send_stream(open()?, &path, Some(overwrite)).map_err(|error| error.in_file(local))?;
            return Ok((path, Created { files: 1, bytes: file.size, unchanged: 0 }));
        }
        let item = Item { local: local.into(), path, len: Some(len) };
        if !item.is_needed(self, there.as_ref(), overwrite)? {
            return Ok((item.path, unchanged));
        }
        let done = item.send(self, overwrite, &Meter::new(len, watch))?;
        Ok((item.path, done))
    }
}

fn put_tree(client: &Client, local: &Path, base: &GridPath, overwrite: bool, watch: Watcher) -> Result<Created> {
    // All is looked at before anything is sent, so that a tree which cannot be put is not put in part.
    let items = scan(local, base)?;
    let there = counterparts(client, base, &items)?;
    let files = items.iter().filter(|item| item.len.is_some()).count() as u64;
    let needed =
        items.into_par_iter().map(|item| Ok(item.is_needed(client, there.get(&item.path), overwrite)?.then_some(item)));
    let items: Vec<_> = needed.filter_map(Result::transpose).collect::<Result<_>>()?;
    let unchanged = files - items.iter().filter(|item| item.len.is_some()).count() as u64;
    let meter = Meter::new(items.iter().filter_map(|item| item.len).sum(), watch);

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
            [item] if item.len >= Some(SMALL_BYTES) => item.send(client, overwrite, &meter)?,
            _ => {
                let done = client.unpack(&archive(&batch, base)?, base, overwrite)?;
                meter.add(batch.iter().filter_map(|item| item.len).sum());
                done
            }
        };
        *total.lock().expect("no holder panics") += done;
        Ok(())
    })?;
    Ok(total.into_inner().expect("no holder panics"))
}

/// In the order in which the grid lists them, so that neighbours there are neighbours in a pack. Links are followed.
fn scan(root: &Path, base: &GridPath) -> Result<Vec<Item>> {
    let walk = walkdir::WalkDir::new(root).follow_links(true).min_depth(1).sort_by_file_name();
    let refuse = |error: walkdir::Error| {
        let (path, said) = (error.path().unwrap_or(root).to_owned(), error.to_string());
        Error::File { path, cause: error.into_io_error().unwrap_or_else(|| io::Error::other(said)) }
    };
    let found = walk.into_iter().map(|entry| entry.map_err(refuse)).collect::<Result<Vec<_>>>()?;
    let item = |entry: walkdir::DirEntry| {
        let (metadata, local) = (entry.metadata().map_err(refuse)?, entry.into_path());
        if !metadata.is_dir() && !metadata.is_file() {
            return Err(Error::unfit(&local, "it is neither a file nor a folder"));
        }
        let path = join(base, local.strip_prefix(root).unwrap_or(&local), &local)?;
        Ok(Item { local, path, len: metadata.is_file().then_some(metadata.len()) })
    };
    found.into_par_iter().map(item).collect()
}

/// What is on the grid under these items' names already, without listing much else that may be there.
fn counterparts(client: &Client, base: &GridPath, items: &[Item]) -> Result<HashMap<GridPath, Entry>> {
    let mut there = match client.find(base)? {
        Some(entry) if entry.kind == Kind::File => return Err(mismatch(base, "file, not a folder")),
        Some(entry) => HashMap::from([(base.clone(), entry)]),
        None => return Ok(HashMap::new()),
    };
    let mut folders = BTreeMap::<_, Vec<_>>::new();
    for (item, (folder, _)) in items.iter().filter_map(|item| Some((item, item.path.split()?))) {
        folders.entry(folder).or_default().push(&item.path);
    }
    for (folder, paths) in folders {
        let found =
            match there.get(&folder).filter(|entry| entry.kind == Kind::Folder).map(|it| it.files.zip(it.folders)) {
                None | Some(Some((0, 0))) => continue,
                // One question costs as much as listing about so many names.
                Some(Some((files, folders))) if files + folders < 50 * paths.len() as u64 => {
                    client.all(&folder, false)?
                }
                Some(_) => paths.into_iter().filter_map(|path| client.find(path).transpose()).collect::<Result<_>>()?,
            };
        there.extend(found.into_iter().map(|entry| (entry.path.clone(), entry)));
    }
    Ok(there)
}

fn archive(items: &[Item], base: &GridPath) -> Result<Vec<u8>> {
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
                    .map_err(Error::at(&item.local))?
            }
            None => header.set_entry_type(EntryType::Directory),
        }
        header.set_size(content.len() as u64);
        tar.append_data(&mut header, item.path.within(base).unwrap_or_default(), &content[..])
            .map_err(Error::at(&item.local))?;
    }
    tar.into_inner().map_err(Error::Local)
}

impl Item {
    fn is_needed(&self, client: &Client, there: Option<&Entry>, overwrite: bool) -> Result<bool> {
        let Some(there) = there else { return Ok(true) };
        match (self.len, there.kind) {
            (None, Kind::Folder) => Ok(false),
            (None, Kind::File) => Err(mismatch(&self.path, "file, not a folder")),
            (Some(_), Kind::Folder) => Err(mismatch(&self.path, "folder, not a file")),
            (Some(len), _) if is_same(client, &self.local, len, there)? => {
                // Whoever asks to replace a file may be restoring it, so its hash alone is not taken for it.
                match overwrite.then(|| client.read(&self.path, None, &mut io::sink(), &mut |_| {})) {
                    Some(Err(error)) if error.reason() == Some(Reason::Damaged) => Ok(true),
                    read => read.transpose().map(|_| false),
                }
            }
            (Some(_), _) if overwrite => Ok(true),
            (Some(_), _) => Err(Reason::Exists.because(format_args!("{} already exists", self.path)).into()),
        }
    }

    fn send(&self, client: &Client, overwrite: bool, meter: &Meter) -> Result<Created> {
        let file = File::open(&self.local).map_err(Error::at(&self.local))?;
        let sent = client.put_file(&file, &self.path, overwrite, &mut meter.advancing());
        let entry = sent.map_err(|error| error.in_file(&self.local))?;
        Ok(Created { files: 1, bytes: entry.size, unchanged: 0 })
    }
}

/// The path within `base` of the local file `whole`, whose name there is `name`.
fn join(base: &GridPath, name: &Path, whole: &Path) -> Result<GridPath> {
    let name = name.to_str().ok_or_else(|| Error::unfit(whole, "its name is not UTF-8, as names on a grid must be"))?;
    Ok(base.join(name).map_err(|bad| Problem::from(bad).about(whole.display()))?)
}

fn mismatch(path: &GridPath, what: &str) -> Error {
    Reason::Conflict.because(format_args!("{path} is a {what}")).into()
}

//! Turns `--input` flags into files.

use std::ffi::OsStr;
use std::fs::{self, DirEntry, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use globset::{Glob, GlobMatcher};
use rayon::prelude::*;
use wasmill_model::{FileRef, InputFile};

use super::output::Output;
use super::{as_path, file_ref};
use crate::{Error, Listing, at};

struct Walk<'a> {
    output: &'a Output,
    hidden: AtomicU64,
}

/// The folders above the one in hand, by device and inode.
struct Ancestors<'a>((u64, u64), Option<&'a Ancestors<'a>>);

pub fn list(inputs: &[PathBuf], output: &Output) -> Result<Listing, Error> {
    let walk = Walk { output, hidden: AtomicU64::new(0) };
    let mut files = Vec::new();
    for (input, pattern) in (0..).zip(inputs) {
        let (base, roots) = expand(pattern)?;
        let mut found = gather(roots.into_par_iter().map(|root| walk.follow(root, None)))?;
        if found.is_empty() {
            return Err(Error::NoMatch(pattern.clone()));
        }
        found.sort_unstable_by(|a, b| a.location.cmp(&b.location));
        found.dedup();
        files.extend(found.into_iter().map(|file| {
            let location = as_path(&file.location);
            let path = location.strip_prefix(&base).unwrap_or(location).as_os_str().as_encoded_bytes().into();
            InputFile { input, path, file }
        }));
    }
    Ok(Listing { files, hidden: walk.hidden.into_inner() })
}

impl Walk<'_> {
    /// The files at a path that may lead anywhere, even to the output.
    fn follow(&self, path: PathBuf, above: Option<&Ancestors>) -> Result<Vec<FileRef>, Error> {
        let metadata = fs::metadata(&path).map_err(at(&path))?;
        if !metadata.is_dir() && !metadata.is_file() {
            return Err(Error::NotAFile(path));
        }
        self.output.keep_clear_of(&path)?;
        self.visit(path, &metadata, above)
    }

    fn visit(
        &self,
        path: PathBuf,
        metadata: &Metadata,
        above: Option<&Ancestors>,
    ) -> Result<Vec<FileRef>, Error> {
        if !metadata.is_dir() {
            return Ok(vec![file_ref(path, metadata)?]);
        }
        let here = Ancestors((metadata.dev(), metadata.ino()), above);
        if std::iter::successors(above, |folder| folder.1).any(|folder| folder.0 == here.0) {
            return Err(Error::LinkLoop(path));
        }
        gather(entries(&path)?.into_par_iter().map(|entry| {
            if is_hidden(&entry.file_name()) {
                self.hidden.fetch_add(1, Ordering::Relaxed);
                return Ok(Vec::new());
            }
            let path = entry.path();
            let metadata = entry.metadata().map_err(at(&path))?;
            if metadata.is_symlink() {
                self.follow(path, Some(&here))
            } else {
                self.visit(path, &metadata, Some(&here))
            }
        }))
    }
}

/// The folder that an input's paths are relative to, and the files and folders that it names.
///
/// A path that exists is taken as it stands, whatever characters it holds.
fn expand(pattern: &Path) -> Result<(PathBuf, Vec<PathBuf>), Error> {
    let mut base = pattern;
    while !base.as_os_str().is_empty() && base.symlink_metadata().is_err() {
        base = base.parent().unwrap_or(Path::new(""));
    }
    if base == pattern {
        let base = if pattern.is_dir() { pattern } else { pattern.parent().unwrap_or(pattern) };
        return Ok((base.to_owned(), vec![pattern.to_owned()]));
    }
    let mut matches = vec![base.to_owned()];
    for part in pattern.iter().skip(base.iter().count()) {
        let glob = Glob::new(&part.to_string_lossy())
            .map_err(|error| Error::BadGlob { input: pattern.to_owned(), cause: error.kind().to_string() })?
            .compile_matcher();
        let mut next = Vec::new();
        matches.iter().try_for_each(|folder| step(folder, part, &glob, &mut next))?;
        matches = next;
    }
    Ok((base.to_owned(), matches))
}

/// Adds what one part of a glob matches in `folder`.
fn step(folder: &Path, part: &OsStr, glob: &GlobMatcher, matches: &mut Vec<PathBuf>) -> Result<(), Error> {
    let readable = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
    if !readable.is_dir() {
        return Ok(());
    }
    if part == "**" {
        matches.push(folder.to_owned());
    } else if folder.join(part).exists() {
        matches.push(folder.join(part));
        return Ok(());
    }
    for entry in entries(readable)? {
        let name = entry.file_name();
        // As in a shell, only a pattern that starts as a hidden name does can match one.
        if is_hidden(&name) && name.as_encoded_bytes().first() != part.as_encoded_bytes().first() {
            continue;
        }
        if part != "**" {
            matches.extend(glob.is_match(&name).then(|| folder.join(name)));
        } else if entry.file_type().map_err(at(readable))?.is_dir() {
            step(&folder.join(name), part, glob, matches)?;
        }
    }
    Ok(())
}

fn entries(folder: &Path) -> Result<Vec<DirEntry>, Error> {
    fs::read_dir(folder).and_then(Iterator::collect).map_err(at(folder))
}

fn gather(lists: impl ParallelIterator<Item = Result<Vec<FileRef>, Error>>) -> Result<Vec<FileRef>, Error> {
    Ok(lists.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
}

fn is_hidden(name: &OsStr) -> bool {
    matches!(name.as_encoded_bytes().first(), Some(b'.' | b'_'))
}

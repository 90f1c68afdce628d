//! Turns `--input` flags into files.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::fs::{self, DirEntry, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use wasmill_model::{FileRef, InputFile, NameGlob};

use super::output::Output;
use super::{as_path, file_ref};
use crate::{Error, Listing, at};

/// A device and an inode.
type Identity = (u64, u64);

/// What a walk met. It follows no link.
#[derive(Default)]
struct Found {
    files: Vec<(FileRef, Identity)>,
    folders: Vec<Identity>,
    links: Vec<PathBuf>,
    hidden: u64,
}

/// Adds the files of the input at this position. `output` is the job's, if that is local too.
pub fn list(listing: &mut Listing, input: u32, pattern: &Path, output: Option<&Output>) -> Result<(), Error> {
    let (base, roots) = expand(pattern)?;
    let Found { mut files, hidden, .. } = find(roots, output)?;
    if files.is_empty() {
        return Err(Error::NoMatch(pattern.to_owned()));
    }
    files.par_sort_unstable_by(|a, b| a.0.location.cmp(&b.0.location));
    files.dedup();
    listing.hidden += hidden;
    listing.files.extend(files.into_iter().map(|(file, _)| {
        let location = as_path(&file.location);
        let path = location.strip_prefix(&base).unwrap_or(location).as_os_str().as_encoded_bytes().into();
        InputFile { input, path, file }
    }));
    Ok(())
}

/// Follows links last, so that one like `latest.log` adds nothing to what is read under its own name.
fn find(roots: Vec<PathBuf>, output: Option<&Output>) -> Result<Found, Error> {
    let keep_clear_of = |path: &Path| output.map_or(Ok(()), |output| output.keep_clear_of(path));
    let mut seen = HashSet::new();
    let mut found = gather(roots.into_par_iter().map(|root| {
        let metadata = root.symlink_metadata().map_err(at(&root))?;
        if metadata.is_dir() || metadata.is_file() {
            keep_clear_of(&root)?;
        }
        walk(root, &metadata, &seen)
    }))?;
    seen.extend(found.folders.drain(..));
    let (mut links, mut to_files): (BTreeSet<_>, _) = (found.links.drain(..).collect(), Vec::new());
    while let Some(link) = links.pop_first() {
        let target = fs::metadata(&link).map_err(at(&link))?;
        if target.is_dir() || target.is_file() {
            keep_clear_of(&link)?;
        }
        let mut beyond = walk(link, &target, &seen)?;
        seen.extend(beyond.folders.drain(..));
        links.extend(beyond.links.drain(..));
        if target.is_dir() { found = found.and(beyond) } else { to_files.append(&mut beyond.files) }
    }
    if !to_files.is_empty() {
        let read: HashSet<_> = found.files.iter().map(|(_, identity)| *identity).collect();
        found.files.extend(to_files.into_iter().filter(|(_, identity)| !read.contains(identity)));
    }
    Ok(found)
}

fn walk(path: PathBuf, metadata: &Metadata, seen: &HashSet<Identity>) -> Result<Found, Error> {
    let (mut found, identity) = (Found::default(), (metadata.dev(), metadata.ino()));
    if metadata.is_symlink() {
        found.links.push(path);
    } else if !metadata.is_dir() {
        found.files.push((file_ref(path, metadata)?, identity));
    } else if !seen.contains(&identity) {
        found = gather(entries(&path)?.into_par_iter().map(|entry| {
            if is_hidden(&entry.file_name()) {
                return Ok(Found { hidden: 1, ..Found::default() });
            }
            let path = entry.path();
            let metadata = entry.metadata().map_err(at(&path))?;
            walk(path, &metadata, seen)
        }))?;
        found.folders.push(identity);
    }
    Ok(found)
}

impl Found {
    fn and(mut self, other: Found) -> Found {
        self.files.extend(other.files);
        self.folders.extend(other.folders);
        self.links.extend(other.links);
        self.hidden += other.hidden;
        self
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
        let glob = NameGlob::new(&part.to_string_lossy())
            .map_err(|cause| Error::BadGlob { input: pattern.to_owned(), cause })?;
        let mut next = Vec::new();
        matches.iter().try_for_each(|folder| step(folder, part, &glob, &mut next))?;
        matches = next;
    }
    Ok((base.to_owned(), matches))
}

/// Adds what one part of a glob matches in `folder`.
fn step(folder: &Path, part: &OsStr, glob: &NameGlob, matches: &mut Vec<PathBuf>) -> Result<(), Error> {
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
            matches.extend(glob.is_match(&name.to_string_lossy()).then(|| folder.join(name)));
        } else if entry.file_type().map_err(at(readable))?.is_dir() {
            step(&folder.join(name), part, glob, matches)?;
        }
    }
    Ok(())
}

fn entries(folder: &Path) -> Result<Vec<DirEntry>, Error> {
    fs::read_dir(folder).and_then(Iterator::collect).map_err(at(folder))
}

fn gather(walks: impl ParallelIterator<Item = Result<Found, Error>>) -> Result<Found, Error> {
    walks.try_reduce(Found::default, |a, b| Ok(a.and(b)))
}

fn is_hidden(name: &OsStr) -> bool {
    matches!(name.as_encoded_bytes().first(), Some(b'.' | b'_'))
}

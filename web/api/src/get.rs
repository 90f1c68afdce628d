//! Copies files and trees from a grid. Small files that are neighbours travel together in tar archives, and large ones
//! each alone.

use std::fs::{self, File};
use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use wasmill_model::pieces::PIECE_BYTES;
use wasmill_model::{Created, Entry, GridPath, Kind, Reason};

use crate::trees::{ARCHIVE_NAMES, Meter, SMALL_BYTES, Watcher, in_parallel, is_same};
use crate::{ArchiveQuery, Client, Error, Result, Version};

/// Files that follow one another in a listing.
struct Run<'a> {
    after: Option<&'a GridPath>,
    files: Vec<&'a Entry>,
}

impl Client {
    /// Copies a file, a folder or what a glob matches to `local`, and returns the name of the copy. A file goes into
    /// `local` if that is a folder or ends with `/`. Files that are the same on both sides are skipped, and a large one
    /// goes on from where it broke off, so after a failure call it again.
    pub fn download(
        &self,
        path: &str,
        local: impl AsRef<Path>,
        overwrite: bool,
        watch: Watcher,
    ) -> Result<(PathBuf, Created)> {
        let (path, local) = (&self.path(path)?, local.as_ref());
        let tree = |base: &GridPath| Ok((local.into(), get_all(self, path, base, local, overwrite, watch)?));
        let Some(entry) = self.find(path)? else {
            let matches = self.matches(path)?;
            // Below the last folder that the matches all share with the glob, so that no two get one name.
            let is_shared =
                |base: &GridPath| matches.iter().all(|it| it.path.within(base).is_some_and(|rest| !rest.is_empty()));
            return tree(&path.ancestors().find(is_shared).unwrap_or_else(GridPath::root));
        };
        if entry.kind == Kind::Folder {
            return tree(path);
        }
        let is_into = local.is_dir() || local.as_os_str().as_encoded_bytes().ends_with(b"/");
        let local = if is_into { local.join(path.name()) } else { local.into() };
        // Such as /dev/null or a pipe, which must be written to and not replaced.
        if local.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir()) {
            let mut device = File::options().write(true).open(&local).map_err(Error::at(&local))?;
            self.read(path, None, &mut device, &mut |_| {})?;
            return Ok((local, Created { files: 1, bytes: entry.size, unchanged: 0 }));
        }
        if !is_needed(self, &entry, &local, overwrite)? {
            return Ok((local, Created { unchanged: 1, ..Created::default() }));
        }
        local.parent().map_or(Ok(()), make_folder)?;
        let bytes = fetch(self, &entry, None, &local, &Meter::new(entry.size, watch))?;
        Ok((local, Created { files: 1, bytes, unchanged: 0 }))
    }

    /// Writes a file to `out`, or one after another those that a glob matches.
    pub fn cat(&self, path: &GridPath, out: &mut dyn Write) -> Result<()> {
        let entries = self.expand(path)?;
        if let Some(folder) = entries.first().filter(|_| entries.iter().all(|entry| entry.kind == Kind::Folder)) {
            let detail = format!("{0} is a folder; to print its files, write '{0}/*'", folder.path);
            return Err(Reason::Conflict.because(detail).into());
        }
        for run in runs(&entries, &vec![true; entries.len()]) {
            let done = run.unpack(self, path, true, |_, content| out.write_all(content).map_err(Error::Local))?;
            run.files[done..].iter().try_for_each(|file| self.read(&file.path, None, out, &mut |_| {}))?;
        }
        Ok(())
    }
}

/// Gets the recursive listing of `path`, under the names that its entries have within `base`.
fn get_all(
    client: &Client,
    path: &GridPath,
    base: &GridPath,
    local: &Path,
    overwrite: bool,
    watch: Watcher,
) -> Result<Created> {
    let entries = client.all(path, true)?;
    let target = |entry: &Entry| local.join(entry.path.within(base).unwrap_or(entry.path.name()));
    let is_fresh = !local.exists();
    let needed = entries.par_iter().map(|entry| {
        Ok(is_fresh || entry.kind == Kind::Folder || is_needed(client, entry, &target(entry), overwrite)?)
    });
    let needed: Vec<bool> = needed.collect::<Result<_>>()?;
    let mut made = local.to_owned();
    make_folder(local)?;
    for entry in &entries {
        let folder =
            if entry.kind == Kind::Folder { Some(target(entry)) } else { target(entry).parent().map(Path::to_owned) };
        if let Some(folder) = folder.filter(|folder| !made.starts_with(folder)) {
            make_folder(&folder)?;
            made = folder;
        }
    }
    let runs = runs(&entries, &needed);
    let files = || runs.iter().flat_map(|run| &run.files);
    let unchanged = needed.iter().filter(|&&needed| !needed).count() as u64;
    let done = Created { files: files().count() as u64, bytes: files().map(|file| file.size).sum(), unchanged };
    let meter = Meter::new(done.bytes, watch);
    in_parallel(runs, |run| {
        let done = run.unpack(client, path, false, |file, content| {
            let (local, draft) = (target(file), draft(file, &target(file)));
            fs::write(&draft, content).and_then(|()| fs::rename(&draft, &local)).map_err(Error::at(&local))?;
            meter.add(file.size);
            Ok(())
        })?;
        run.files[done..]
            .iter()
            .try_for_each(|&file| fetch(client, file, Some(file.into()), &target(file), &meter).map(drop))
    })?;
    Ok(done)
}

/// Cuts the files that are needed into runs. A large one is a run by itself, as is one with no hash to know it by.
fn runs<'a>(entries: &'a [Entry], needed: &[bool]) -> Vec<Run<'a>> {
    let (mut runs, mut open_bytes) = (Vec::<Run>::new(), None);
    for (at, entry) in entries.iter().enumerate().filter(|(_, entry)| entry.kind == Kind::File) {
        let is_small = needed[at] && entry.size < SMALL_BYTES && entry.hash.is_some();
        match runs.last_mut().zip(open_bytes) {
            Some((run, bytes)) if is_small && bytes < PIECE_BYTES as u64 && run.files.len() < ARCHIVE_NAMES => {
                run.files.push(entry)
            }
            _ if needed[at] => {
                open_bytes = Some(0);
                runs.push(Run { after: at.checked_sub(1).map(|before| &entries[before].path), files: vec![entry] });
            }
            _ => {}
        }
        open_bytes = open_bytes.filter(|_| is_small).map(|bytes| bytes + entry.size);
    }
    runs
}

impl Run<'_> {
    /// Hands over the files from one archive, and returns how many. If anything is amiss it stops there, since
    /// asking for the rest one by one either gets them or says which cannot be had, and why.
    fn unpack(
        &self,
        client: &Client,
        path: &GridPath,
        shallow: bool,
        mut each: impl FnMut(&Entry, &[u8]) -> Result<()>,
    ) -> Result<usize> {
        let [_, .., last] = self.files[..] else { return Ok(0) };
        let query = ArchiveQuery { shallow, after: self.after.cloned(), until: Some(last.path.clone()) };
        let Ok(stream) = client.archive(path, &query) else { return Ok(0) };
        let mut archive = tar::Archive::new(BufReader::with_capacity(256 << 10, stream));
        let (mut done, mut content) = (0, Vec::new());
        let members = archive
            .entries()
            .map_err(Error::Local)?
            .map_while(io::Result::ok)
            .filter(|member| member.header().entry_type().is_file());
        for (mut member, file) in members.zip(&self.files) {
            let name = file.path.within(path).unwrap_or(&file.path.as_str()[1..]);
            content.resize(file.size as usize, 0);
            if *member.path_bytes() != *name.as_bytes()
                || member.size() != file.size
                || member.read_exact(&mut content).is_err()
                || file.hash.as_deref() != Some(&blake3::hash(&content).to_hex())
            {
                break;
            }
            each(file, &content)?;
            done += 1;
        }
        Ok(done)
    }
}

/// Gets one file into a draft, going on from what an earlier attempt left there, and then gives it its name.
/// Those of a tree must be the versions that were `listed`, lest it come out as a mix of two.
fn fetch(client: &Client, file: &Entry, listed: Option<Version>, local: &Path, meter: &Meter) -> Result<u64> {
    let (draft, at) = (draft(file, local), Error::at(local));
    let mut out = File::options().append(true).create(true).open(&draft).map_err(at)?;
    let mut advance = meter.advancing();
    // A crash of this machine may have left anything in it, so it counts only if the whole then has the right hash.
    let kept = out.metadata().map_err(at)?.len();
    let mut resumed = || {
        client.read(&file.path, Some((Version::from(file), kept)), &mut out, &mut advance)?;
        is_same(client, &draft, file.size, file)
    };
    let outcome = match (file.hash.is_some() && (1..=file.size).contains(&kept)).then(&mut resumed) {
        Some(Ok(true)) => Ok(()),
        Some(Err(error)) => Err(error),
        // On ext4 any truncation makes the file's closing wait for the disk.
        _ if kept > 0
            && let Err(cause) = out.set_len(0) =>
        {
            Err(Error::Local(cause))
        }
        _ => {
            #[cfg(target_os = "linux")]
            let _ = rustix::fs::fallocate(&out, rustix::fs::FallocateFlags::KEEP_SIZE, 0, file.size);
            client.read(&file.path, listed.map(|version| (version, 0)), &mut out, &mut advance)
        }
    };
    match outcome {
        Ok(()) => fs::rename(&draft, local).and_then(|()| Ok(out.metadata()?.len())).map_err(at),
        Err(Error::Local(cause)) => Err(at(cause)),
        Err(error) => {
            if !error.may_pass() || out.metadata().map_err(at)?.len() == 0 {
                _ = fs::remove_file(&draft);
            }
            Err(error)
        }
    }
}

/// The same for the same file on its way to the same place, so that the next attempt finds it.
fn draft(file: &Entry, local: &Path) -> PathBuf {
    let name = blake3::hash(local.file_name().unwrap_or_default().as_encoded_bytes());
    local.with_file_name(format!(".wasmill-{}-{}.part", &name.to_hex()[..16], file.id))
}

fn is_needed(client: &Client, file: &Entry, local: &Path, overwrite: bool) -> Result<bool> {
    let at = Error::at(local);
    match local.metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(true),
        Ok(there) if !there.is_file() => Err(Error::unfit(local, "it is there already, and is not a file")),
        Ok(there) if is_same(client, local, there.len(), file)? => Ok(false),
        Ok(_) if overwrite => Ok(true),
        Ok(_) => Err(at(io::Error::new(ErrorKind::AlreadyExists, "it already exists"))),
        Err(error) => Err(at(error)),
    }
}

fn make_folder(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).map_err(Error::at(folder))
}

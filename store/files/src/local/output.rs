//! Builds the output folder out of sight, and moves it into place in one step.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;
use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;
use wasmill_model::Staged;

use super::{as_bytes, as_path};
use crate::{Error, Workdir, at};

#[derive(Debug)]
pub struct Output {
    /// As the user wrote it.
    named: PathBuf,
    /// Absolute, with no links in it.
    target: PathBuf,
    overwrite: bool,
    /// On the target's file system, so that a rename can reach it.
    pub drafts: Drafts,
}

/// Where parts are written until their job commits.
#[derive(Debug)]
pub struct Drafts {
    workdir: Workdir,
    created: AtomicU64,
}

impl Drafts {
    pub fn new(parent: &Path) -> Result<Drafts, Error> {
        Ok(Drafts { workdir: Workdir::new(parent)?, created: AtomicU64::new(0) })
    }

    pub fn parent(&self) -> &Path {
        self.workdir.path().parent().unwrap_or(self.workdir.path())
    }

    pub fn create(&self) -> Result<(File, Staged), Error> {
        let path = self.workdir.path().join(self.created.fetch_add(1, Ordering::Relaxed).to_string());
        Ok((File::create_new(&path).map_err(at(self.parent()))?, Staged(as_bytes(path))))
    }
}

impl Output {
    pub fn new(named: &Path, overwrite: bool) -> Result<Output, Error> {
        let target = resolve(named).map_err(at(named))?;
        if !overwrite && target.symlink_metadata().is_ok() {
            return Err(Error::OutputExists(named.to_owned()));
        }
        if std::env::current_dir().is_ok_and(|current| current.starts_with(&target)) {
            return Err(Error::Overlap { output: named.to_owned(), other: "the current folder".into() });
        }
        let parent = target.ancestors().skip(1).find(|parent| parent.exists()).unwrap_or(&target);
        let drafts = Drafts::new(parent)?;
        Ok(Output { named: named.to_owned(), target, overwrite, drafts })
    }

    /// Refuses a path that the output is, holds or lies within.
    pub fn keep_clear_of(&self, path: &Path) -> Result<(), Error> {
        let real = path.canonicalize().map_err(at(path))?;
        // A link that lies in the output would go with it, wherever it leads.
        let folder = || std::path::absolute(path).ok()?.parent()?.canonicalize().ok();
        if real.starts_with(&self.target)
            || self.target.starts_with(&real)
            || self.overwrite && folder().is_some_and(|folder| folder.starts_with(&self.target))
        {
            return Err(Error::Overlap { output: self.named.clone(), other: path.to_owned() });
        }
        Ok(())
    }

    /// Returns a synced folder of the files.
    pub fn build(&self, files: &[(String, Staged)]) -> Result<PathBuf, Error> {
        let built = self.drafts.workdir.path().join("output");
        fill(&built, files).map(|()| built).map_err(at(&self.named))
    }

    pub fn publish(&self, built: &Path) -> Result<(), Error> {
        let parent = self.target.parent().unwrap_or(&self.target);
        fs::create_dir_all(parent).map_err(at(parent))?;
        self.move_into_place(built)?;
        let mut made = parent.ancestors().take_while(|folder| folder.starts_with(self.drafts.parent()));
        made.try_for_each(sync).map_err(at(&self.named))
    }

    /// An old output ends up in the work folder, and goes with it.
    fn move_into_place(&self, built: &Path) -> Result<(), Error> {
        let exists = self.target.symlink_metadata().is_ok();
        let how = if exists && self.overwrite { RenameFlags::EXCHANGE } else { RenameFlags::NOREPLACE };
        match renameat_with(CWD, built, CWD, &self.target, how) {
            Err(Errno::EXIST) => Err(Error::OutputExists(self.named.clone())),
            // NFS knows neither flag. A plain rename is still atomic, but cannot replace a full folder.
            Err(Errno::INVAL) if !exists => fs::rename(built, &self.target).map_err(at(&self.named)),
            Err(Errno::INVAL) if self.overwrite => {
                let old = self.drafts.workdir.path().join("old");
                fs::rename(&self.target, &old).map_err(at(&self.named))?;
                fs::rename(built, &self.target)
                    .inspect_err(|_| _ = fs::rename(&old, &self.target))
                    .map_err(at(&self.named))
            }
            result => result.map_err(at(&self.named)),
        }
    }
}

fn fill(root: &Path, files: &[(String, Staged)]) -> std::io::Result<()> {
    let mut paths: Vec<_> = files.iter().map(|(name, _)| root.join(name)).collect();
    let above = paths.iter().flat_map(|path| path.ancestors().skip(1).take_while(|folder| *folder != root));
    let folders: BTreeSet<_> = above.chain([root]).map(Path::to_owned).collect();
    folders.iter().try_for_each(fs::create_dir)?;
    files.iter().zip(&paths).try_for_each(|((_, staged), path)| fs::rename(as_path(&staged.0), path))?;
    File::create_new(root.join("_SUCCESS"))?;
    paths.extend(folders);
    paths.par_iter().try_for_each(|path| sync(path))
}

fn sync(path: &Path) -> std::io::Result<()> {
    File::open(path)?.sync_all()
}

/// Like `canonicalize`, for a path whose end need not exist.
fn resolve(path: &Path) -> std::io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    match (path.canonicalize(), path.parent().zip(path.file_name())) {
        (Err(error), Some((parent, name))) if error.kind() == std::io::ErrorKind::NotFound => {
            Ok(resolve(parent)?.join(name))
        }
        (result, _) => result,
    }
}

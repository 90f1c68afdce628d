//! Lays out each set of side files once, as the folder that guests see.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use wasmill_job::{Fault, SideFile, Task};
use wasmill_model::{Hash, Size};

use crate::process::{Interrupter, Process};
use crate::protocol::{Access, Order};
use crate::{Config, copy_blob};

/// Enough for the index of the largest archive.
const UNPACK_MEMORY: Size = Size::mib(1024);

pub struct SideFiles {
    /// All that a task's executor can read.
    pub root: PathBuf,
    staged: Mutex<HashMap<SetKey, StagedSet>>,
}

/// Each file's name, its content, and whether it is unpacked.
type SetKey = Vec<(String, Hash, bool)>;

#[derive(Clone)]
pub struct StagedSet {
    pub folder: PathBuf,
    pub bytes: u64,
}

impl SideFiles {
    pub fn new(scratch: &Path) -> io::Result<SideFiles> {
        let root = scratch.join("side-files");
        fs::create_dir(&root)?;
        Ok(SideFiles { root, staged: Mutex::default() })
    }

    /// The folder of the task's side files, which may be empty.
    pub fn stage(&self, config: &Config, task: &Task, interrupter: &Interrupter) -> Result<StagedSet, Fault> {
        let files = &task.settings.side_files;
        let key: Vec<_> = files.iter().map(|file| (file.name.clone(), file.blob.hash, file.is_archive)).collect();
        // Held throughout, since the other slots are usually waiting for the same set.
        let mut staged = self.staged.lock().expect("no holder panics");
        if !staged.contains_key(&key) {
            let (folder, mut bytes) = (tempfile::tempdir_in(&self.root)?, 0);
            for file in files {
                let path = folder.path().join(&file.name);
                bytes += if file.is_archive {
                    unpack(config, task, file, &path, interrupter)?
                } else {
                    copy_blob(&*config.store, &file.blob, &mut File::create_new(path)?)?;
                    file.blob.file.len
                };
            }
            staged.insert(key.clone(), StagedSet { folder: folder.keep(), bytes });
        }
        Ok(staged[&key].clone())
    }
}

fn unpack(config: &Config, task: &Task, file: &SideFile, into: &Path, interrupter: &Interrupter) -> Result<u64, Fault> {
    fs::create_dir(into)?;
    let archive = config.store.open(&file.blob.file).map_err(crate::storage_fault)?;
    let mut executor = Process::spawn(&config.program, &Access::Write(into.to_owned()))?;
    executor.begin(UNPACK_MEMORY, task.limits.timeout, interrupter)?;
    let name = file.blob.file.location.to_string();
    executor.send(&Order::Unpack { name, into: into.to_owned(), limit: task.limits.scratch }, &[&archive])?;
    let unpacked = executor.receive()?;
    config.store.verify(&file.blob.file, &archive).map_err(crate::storage_fault)?;
    unpacked
}

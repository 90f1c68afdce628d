//! Lays out each set of side files once, as the folder that guests see.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use wasmill_job::{Fault, SideFile, Task};
use wasmill_model::{Hash, Size, UserId};

use crate::Config;
use crate::process::{Interrupter, Process};
use crate::protocol::{Access, Order};
use crate::provider::Provider;

/// Enough for the index of the largest archive.
const UNPACK_MEMORY: Size = Size::mib(1024);

pub struct SideFiles {
    root: PathBuf,
    tenants: Mutex<HashMap<UserId, Arc<Sets>>>,
}

/// Each with when it was last asked for.
type Sets = Mutex<HashMap<SetKey, (Arc<StagedSet>, Instant)>>;

/// Each file's name, its content, and whether it is unpacked.
type SetKey = Vec<(String, Hash, bool)>;

/// It stays for as long as a task holds it.
pub struct StagedSet {
    pub folder: PathBuf,
    pub bytes: u64,
}

impl SideFiles {
    pub fn new(scratch: &Path) -> io::Result<SideFiles> {
        let root = scratch.join("side-files");
        fs::create_dir(&root)?;
        Ok(SideFiles { root, tenants: Mutex::default() })
    }

    /// All that a tenant's executors can read.
    pub fn folder_of(&self, tenant: UserId) -> PathBuf {
        self.root.join(tenant.to_string())
    }

    /// The folder of the task's side files, which may be empty.
    pub fn stage(
        &self,
        config: &Config,
        task: &Task,
        provider: &mut dyn Provider,
        interrupter: &Interrupter,
    ) -> Result<Arc<StagedSet>, Fault> {
        let (files, tenant) = (&task.settings.side_files, provider.tenant());
        let key: Vec<_> = files.iter().map(|file| (file.name.clone(), file.blob.hash, file.is_archive)).collect();
        let sets = self.tenants.lock().expect("no holder panics").entry(tenant).or_default().clone();
        // Held throughout, since the tenant's other slots are usually waiting for the same set.
        let mut staged = interrupter.lock(&sets)?;
        if !staged.contains_key(&key) {
            fs::create_dir_all(self.folder_of(tenant))?;
            let (folder, mut bytes) = (tempfile::tempdir_in(self.folder_of(tenant))?, 0);
            for file in files {
                let path = folder.path().join(&file.name);
                let mut copy =
                    if file.is_archive { tempfile::tempfile_in(&self.root)? } else { File::create_new(&path)? };
                provider.copy(&file.blob, &mut copy)?;
                bytes += if file.is_archive {
                    unpack(config, task, (file, &copy), &path, interrupter)?
                } else {
                    file.blob.file.len
                };
            }
            staged.insert(key.clone(), (Arc::new(StagedSet { folder: folder.keep(), bytes }), Instant::now()));
        }
        let (set, asked) = staged.get_mut(&key).expect("it is there now");
        *asked = Instant::now();
        Ok(set.clone())
    }

    pub fn erase(&self, tenants: &[UserId]) {
        for &tenant in tenants {
            if self.tenants.lock().expect("no holder panics").remove(&tenant).is_some() {
                _ = fs::remove_dir_all(self.folder_of(tenant));
            }
        }
    }

    /// Forgets the sets that a tenant has not used for `idle` and returns their folders, unless one is being laid out just now.
    pub fn retire(&self, tenant: UserId, idle: Duration) -> Vec<PathBuf> {
        let sets = self.tenants.lock().expect("no holder panics").get(&tenant).cloned().unwrap_or_default();
        let is_over = |key: &SetKey, (set, asked): &mut (Arc<StagedSet>, Instant)| {
            !key.is_empty() && (idle.is_zero() || Arc::strong_count(set) == 1 && asked.elapsed() >= idle)
        };
        let retired =
            sets.try_lock().map(|mut sets| sets.extract_if(is_over).map(|(_, (set, _))| set.folder.clone()).collect());
        retired.unwrap_or_default()
    }
}

fn unpack(
    config: &Config,
    task: &Task,
    (file, archive): (&SideFile, &File),
    into: &Path,
    interrupter: &Interrupter,
) -> Result<u64, Fault> {
    fs::create_dir(into)?;
    let mut executor = Process::spawn(&config.program, &Access::Write(into.to_owned()))?;
    executor.begin(UNPACK_MEMORY, task.limits.timeout, interrupter)?;
    let name = file.blob.file.location.to_string();
    executor.send(&Order::Unpack { name, into: into.to_owned(), limit: task.limits.scratch }, &[archive])?;
    executor.receive()?
}

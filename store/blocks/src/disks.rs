//! A node's disks. Each is a folder with a label, and with a file `XX/HASH-GENERATION` for each replica.
//!
//! A replica is written in place. One that a crash cut short was never confirmed, and the coordinator, which
//! noted it before it was sent, orders it deleted.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use wasmill_files::reserve;
use wasmill_model::{Generation, Space};

use crate::{Grant, Refusal, ReplicaId};

const LABEL: &str = "wasmill-disk";
const FORMAT: &str = "Wasmill blocks, format 1";
/// Left free for the file system, and for a database or a log that shares it: this, or a twentieth if that is less.
const RESERVE_BYTES: u64 = 256 << 20;
/// A disk counts as failed for as long as one write has been taking longer than this.
const HUNG: Duration = Duration::from_secs(30);

/// The disks of one node.
pub struct Disks {
    disks: Vec<Disk>,
    /// Those that could not be opened at all.
    unusable: u32,
    turn: AtomicUsize,
    counted: OnceLock<()>,
    /// Replicas whose deletion was ordered before they arrived, and when.
    forestalled: Mutex<HashMap<ReplicaId, Instant>>,
}

/// Why a node cannot start with a disk.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum DiskError {
    #[error("{}: {}", .0.display(), .1)]
    Io(PathBuf, io::Error),
    #[error("the disk {} is in use already", .0.display())]
    InUse(PathBuf),
    #[error("the disk {} holds the blocks of another node; it was left as it is", .0.display())]
    Foreign(PathBuf),
    #[error("the disk {} has a format that this version does not know; it was left as it is", .0.display())]
    Format(PathBuf),
}

/// Whether a new replica stays in the page cache.
#[derive(Clone, Copy, PartialEq)]
pub enum Cache {
    /// What a user has just written is likely to be read soon.
    Keep,
    /// What a repair writes is not, and would push out what is.
    Bypass,
}

struct Disk {
    root: PathBuf,
    /// Held open, and locked.
    label: File,
    device: u64,
    failed: AtomicBool,
    /// When each of the writes that are under way began.
    writing: Mutex<HashMap<ReplicaId, Instant>>,
    bytes: AtomicI64,
    replicas: AtomicI64,
}

impl Disks {
    /// Opens these folders for the node that `owner` stands for, and prepares any that are new.
    /// One that fails is left out, so long as another works.
    pub fn open(roots: &[PathBuf], owner: &str) -> Result<Arc<Disks>, DiskError> {
        let (mut disks, mut failures) = (Vec::new(), Vec::new());
        for root in roots {
            match Disk::open(root, owner) {
                Ok(disk) => disks.push(disk),
                Err(error @ DiskError::Io(..)) => failures.push(error),
                Err(error) => return Err(error),
            }
        }
        if let Some(error) = failures.pop_if(|_| disks.is_empty()) {
            return Err(error);
        }
        failures.iter().for_each(|error| tracing::error!("going on without a disk: {error}"));
        let unusable = failures.len() as u32;
        let (turn, counted, forestalled) = Default::default();
        let (disks, opened) = (Arc::new(Disks { disks, unusable, turn, counted, forestalled }), SystemTime::now());
        let counting = disks.clone();
        std::thread::spawn(move || counting.count(opened));
        Ok(disks)
    }

    /// Counts what the disks held when they were opened. It can take minutes, and only deletions wait for it.
    fn count(&self, opened: SystemTime) {
        for disk in &self.disks {
            let files = disk.shards().flat_map(fs::read_dir).flatten().flatten().flat_map(|entry| entry.metadata());
            files.filter(|file| file.modified().is_ok_and(|at| at < opened)).for_each(|file| disk.note(file.len(), 1));
        }
        _ = self.counted.set(());
    }

    /// Looks at each disk, and notices any that has gone.
    pub fn space(&self) -> Space {
        let mut space =
            Space { failed_disks: self.unusable, counting: self.counted.get().is_none(), ..Space::default() };
        let mut devices = Vec::new();
        for disk in &self.disks {
            let Some(free) = disk.free() else {
                space.failed_disks += 1;
                continue;
            };
            space.disks += 1;
            space.used += disk.bytes.load(Relaxed).max(0) as u64;
            space.replicas += disk.replicas.load(Relaxed).max(0) as u64;
            space.free += if devices.contains(&disk.device) { 0 } else { free };
            devices.push(disk.device);
        }
        space
    }

    /// Returns once the replica is synced on one of the disks. They take turns.
    pub(crate) fn write(&self, id: ReplicaId, block: &[u8], cache: Cache) -> Result<(), Refusal> {
        let (first, mut refusal) = (self.turn.fetch_add(1, Relaxed), Refusal::Full);
        for disk in (0..self.disks.len()).map(|at| &self.disks[(first + at) % self.disks.len()]) {
            if disk.free().is_none_or(|free| free < block.len() as u64) {
                continue;
            }
            let path = disk.path(id);
            let created = {
                let forestalled = self.forestalled.lock().expect("no holder panics");
                if forestalled.contains_key(&id) {
                    return Err(Refusal::Expired);
                }
                File::create_new(&path)
            };
            disk.writing.lock().expect("no holder panics").insert(id, Instant::now());
            let written =
                created.and_then(|file| fill(file, &path, block, cache).inspect_err(|_| _ = fs::remove_file(&path)));
            disk.writing.lock().expect("no holder panics").remove(&id);
            match written.map_err(|error| (error.kind(), error)) {
                Ok(()) => {
                    disk.note(block.len() as u64, 1);
                    return Ok(());
                }
                Err((ErrorKind::StorageFull | ErrorKind::QuotaExceeded, _)) => {}
                Err((ErrorKind::AlreadyExists, _)) => return Err(Refusal::Expired),
                Err((_, error)) => {
                    tracing::error!("cannot write {}: {error}", path.display());
                    refusal = Refusal::Disk(error.to_string());
                }
            }
        }
        Err(refusal)
    }

    pub(crate) fn find(&self, id: ReplicaId) -> Result<File, Refusal> {
        let mut refusal = Refusal::Missing;
        for disk in self.working() {
            match File::open(disk.path(id)) {
                Ok(file) => return Ok(file),
                Err(error) if is_gone(&error) => {}
                Err(error) => refusal = Refusal::Disk(error.to_string()),
            }
        }
        Err(refusal)
    }

    /// Returns those that are surely gone. An order is forgotten then, so no crash or disk may bring one back.
    pub(crate) fn delete(&self, mut ids: Vec<ReplicaId>) -> Vec<Generation> {
        let mut forestalled = self.forestalled.lock().expect("no holder panics");
        forestalled.retain(|_, ordered| ordered.elapsed() < 2 * Grant::LIFETIME);
        forestalled.extend(ids.iter().map(|&id| (id, Instant::now())));
        drop(forestalled);
        self.counted.wait();
        let (mut gone, mut saw_all) = (Vec::new(), self.unusable == 0 && self.working().count() == self.disks.len());
        for disk in self.working() {
            let mut removed = Vec::new();
            for id in std::mem::take(&mut ids) {
                match disk.remove(id) {
                    Ok(()) => removed.push(id),
                    Err(error) => {
                        saw_all &= is_gone(&error);
                        ids.push(id);
                    }
                }
            }
            let is_synced = |id: &ReplicaId| sync_folder_of(&disk.path(*id)).is_ok();
            gone.extend(removed.into_iter().filter(is_synced));
        }
        gone.extend(ids.into_iter().filter(|_| saw_all));
        gone.into_iter().map(|id| id.generation).collect()
    }

    fn working(&self) -> impl Iterator<Item = &Disk> {
        self.disks.iter().filter(|disk| !disk.failed.load(Relaxed))
    }
}

impl Disk {
    fn open(root: &Path, owner: &str) -> Result<Disk, DiskError> {
        let failed = |error| DiskError::Io(root.to_owned(), error);
        DirBuilder::new().recursive(true).mode(0o700).create(root).map_err(failed)?;
        let label = File::options().read(true).append(true).create(true).open(root.join(LABEL)).map_err(failed)?;
        label.try_lock().map_err(|_| DiskError::InUse(root.to_owned()))?;
        let (mut text, device) = (String::new(), label.metadata().map_err(failed)?.dev());
        (&label).read_to_string(&mut text).map_err(failed)?;
        match text.lines().collect::<Vec<_>>()[..] {
            [FORMAT, named] if named != owner => return Err(DiskError::Foreign(root.to_owned())),
            [] | [FORMAT, _] => {}
            _ => return Err(DiskError::Format(root.to_owned())),
        }
        let (failed_yet, writing, bytes, replicas) = Default::default();
        let disk = Disk { root: root.to_owned(), label, device, failed: failed_yet, writing, bytes, replicas };
        let prepare = || {
            disk.shards().try_for_each(|shard| DirBuilder::new().recursive(true).mode(0o700).create(shard))?;
            if text.is_empty() {
                (&disk.label).write_all(format!("{FORMAT}\n{owner}\n").as_bytes())?;
                disk.label.sync_all()?;
            }
            [root, &root.join("..")].into_iter().try_for_each(|folder| File::open(folder)?.sync_all())
        };
        prepare().map_err(failed)?;
        Ok(disk)
    }

    /// The room for replicas, unless the disk has failed. One that was emptied or unmounted has lost its label.
    fn free(&self) -> Option<u64> {
        let hangs = self.writing.lock().expect("no holder panics").values().any(|began| began.elapsed() > HUNG);
        let stats = if hangs { Err(rustix::io::Errno::TIMEDOUT) } else { rustix::fs::statvfs(self.root.join(LABEL)) };
        match (&stats, self.failed.swap(stats.is_err(), Relaxed)) {
            (Err(error), false) => tracing::error!("the disk {} has failed: {error}", self.root.display()),
            (Ok(_), true) => tracing::info!("the disk {} is back", self.root.display()),
            _ => {}
        }
        let stats = stats.ok()?;
        let writable = stats.f_files == 0 || stats.f_favail > 0;
        let writable = writable && !stats.f_flag.contains(rustix::fs::StatVfsMountFlags::RDONLY);
        let reserve = RESERVE_BYTES.min(stats.f_blocks * stats.f_frsize / 20);
        Some(if writable { (stats.f_bavail * stats.f_frsize).saturating_sub(reserve) } else { 0 })
    }

    fn remove(&self, id: ReplicaId) -> io::Result<()> {
        let len = self.path(id).metadata()?.len();
        fs::remove_file(self.path(id)).inspect(|()| self.note(len, -1))
    }

    fn shards(&self) -> impl Iterator<Item = PathBuf> {
        (0..=u8::MAX).map(|shard| self.root.join(format!("{shard:02x}")))
    }

    fn path(&self, id: ReplicaId) -> PathBuf {
        let hash = id.hash.to_hex();
        self.root.join(format!("{}/{hash}-{}", &hash[..2], id.generation))
    }

    fn note(&self, bytes: u64, sign: i64) {
        self.bytes.fetch_add(sign * bytes as i64, Relaxed);
        self.replicas.fetch_add(sign, Relaxed);
    }
}

fn fill(mut file: File, path: &Path, block: &[u8], cache: Cache) -> io::Result<()> {
    reserve(&file, block.len() as u64);
    let direct = if cache == Cache::Bypass { write_direct(&file, block)? } else { 0 };
    file.write_all(&block[direct..])?;
    file.sync_all()?;
    sync_folder_of(path)
}

fn sync_folder_of(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), |shard| File::open(shard)?.sync_all())
}

/// Writes the whole pages of `bytes` past the cache, where that can be done, and returns how many bytes it wrote.
#[cfg(target_os = "linux")]
fn write_direct(mut file: &File, bytes: &[u8]) -> io::Result<usize> {
    use rustix::fs::{OFlags, fcntl_setfl};
    use wasmill_net::buffers::PAGE_BYTES;
    if !bytes.as_ptr().addr().is_multiple_of(PAGE_BYTES) || fcntl_setfl(file, OFlags::DIRECT).is_err() {
        return Ok(0);
    }
    // Whatever went wrong will do so again with the rest, unless it was only this way of writing.
    let written = file.write(&bytes[..bytes.len() / PAGE_BYTES * PAGE_BYTES]).unwrap_or(0);
    fcntl_setfl(file, OFlags::empty())?;
    Ok(written)
}

#[cfg(not(target_os = "linux"))]
fn write_direct(_: &File, _: &[u8]) -> io::Result<usize> {
    Ok(0)
}

fn is_gone(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

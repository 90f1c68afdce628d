//! Compiles each module once for each tenant, and keeps its native code by its hash. No tenant can tell from the
//! time what another has run, or hold up another's compilation. The interpreters are the grid's, and compiled once for all.
//!
//! That code is run as it stands. So it is written only by a fresh executor that has run no guest,
//! handed out only for reading, and checked against its digest when it comes from the cache.

use std::collections::{HashMap, HashSet};
use std::fs::{self, DirBuilder, File};
use std::io::{self, Seek};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use tempfile::NamedTempFile;
use wasmill_job::{Cause, Fault, Program};
use wasmill_model::{Hash, Size, UserId};

use crate::node::Shared;
use crate::process::{Interrupter, Process};
use crate::protocol::{Access, Order};
use crate::provider::Provider;

/// Several times an interpreter with its whole library.
const MAX_MODULE: Size = Size::mib(256);
const COMPILE_MEMORY: Size = Size::mib(8192);
const COMPILE_TIMEOUT: Duration = Duration::from_secs(300);
/// Past this, the modules that were used longest ago leave the cache.
const MAX_CACHE: Size = Size::mib(1024);

/// Within the cache. Every executor may read it, because wasmtime maps a component only by its path.
const INTERPRETERS: &str = "interpreters";

type Key = (UserId, Hash);

/// Where the native code of each module in use is.
#[derive(Default)]
pub struct Modules {
    ready: Mutex<HashMap<Key, PathBuf>>,
    /// One compiler for each tenant, since it takes more than its slot has, and one module is then compiled once.
    turns: Mutex<HashMap<UserId, Arc<Mutex<()>>>>,
}

impl Modules {
    /// Makes sure that [`Modules::open`] will find its module.
    pub fn prepare(
        &self,
        node: &Shared,
        program: &Program,
        provider: &mut dyn Provider,
        interrupter: &Interrupter,
    ) -> Result<(), Fault> {
        let (key, module) = (key(provider.tenant(), program), &program.module);
        let is_ready = || self.path(key).is_some_and(|path| path.exists());
        if is_ready() {
            return Ok(());
        }
        let turn = self.turns.lock().expect("no holder panics").entry(key.0).or_default().clone();
        let _turn = interrupter.lock(&turn)?;
        if is_ready() {
            return Ok(());
        }
        let cache = cache(node, program.language.is_some());
        let cache = cache.as_deref();
        let name = format!("{}-{}-{:016x}", key.0, module.hash, wasmill_sandbox::compiler_fingerprint()?);
        let path = match cache.and_then(|cache| find(&cache.join(&name))) {
            Some(path) => path,
            None => {
                let mut code = tempfile::tempfile_in(&node.scratch)?;
                compile(node, program, provider, &code, interrupter)?;
                let cached = cache.and_then(|cache| keep(&mut code, &cache.join(&name)).ok().inspect(|_| evict(cache)));
                cached.map_or_else(|| keep(&mut code, &node.scratch.join(&name)), Ok)?
            }
        };
        self.ready.lock().expect("no holder panics").insert(key, path);
        Ok(())
    }

    pub fn open(&self, tenant: UserId, program: &Program) -> io::Result<File> {
        File::open(self.path(key(tenant, program)).ok_or(io::ErrorKind::NotFound)?)
    }

    pub fn erase(&self, node: &Shared, tenants: &[UserId]) {
        let tenants = HashSet::<_>::from_iter(tenants.iter().copied());
        self.ready.lock().expect("no holder panics").retain(|key, _| !tenants.contains(&key.0));
        self.turns.lock().expect("no holder panics").retain(|tenant, _| !tenants.contains(tenant));
        let owner = |entry: &fs::DirEntry| entry.file_name().to_str()?.split_once('-')?.0.parse().ok().map(UserId);
        let entries = node.config.cache.iter().chain([&node.scratch]).flat_map(fs::read_dir).flatten().flatten();
        entries
            .filter(|it| owner(it).is_some_and(|owner| tenants.contains(&owner)))
            .for_each(|it| _ = fs::remove_dir_all(it.path()));
    }

    fn path(&self, key: Key) -> Option<PathBuf> {
        self.ready.lock().expect("no holder panics").get(&key).cloned()
    }
}

/// Where native code is kept. A cache that cannot be used only costs time.
pub fn cache(node: &Shared, of_interpreters: bool) -> Option<PathBuf> {
    let cache = node.config.cache.as_ref().filter(|cache| is_private_folder(cache))?.canonicalize().ok()?;
    if of_interpreters { Some(cache.join(INTERPRETERS)).filter(|cache| is_private_folder(cache)) } else { Some(cache) }
}

/// No user of a grid has the default id.
fn key(tenant: UserId, program: &Program) -> Key {
    (if program.language.is_some() { UserId::default() } else { tenant }, program.module.hash)
}

fn compile(
    node: &Shared,
    program: &Program,
    provider: &mut dyn Provider,
    code: &File,
    interrupter: &Interrupter,
) -> Result<(), Fault> {
    let (module, is_interpreter) = (&program.module, program.language.is_some());
    let name = module.file.location.to_string();
    if module.file.len > MAX_MODULE.0 {
        return Err(Cause::Unusable(format!("{name} is larger than a module may be, which is {MAX_MODULE}")).into());
    }
    // The compiler gets a copy, so that what it reads is what was hashed.
    let mut source = tempfile::tempfile_in(&node.scratch)?;
    provider.copy(module, &mut source)?;
    if digest(&source)? != module.hash.to_string() {
        return Err(Cause::Unusable(wasmill_files::Error::Changed(module.file.location.clone()).to_string()).into());
    }
    source.rewind()?;
    let mut compiler = Process::spawn(&node.config.program, &Access::Nothing)?;
    compiler.begin(COMPILE_MEMORY, COMPILE_TIMEOUT, interrupter)?;
    compiler.send(&Order::Compile { name: name.clone(), is_interpreter }, &[&source, code])?;
    match compiler.receive() {
        Err(_) if compiler.is_late() => Err(Cause::Unusable(format!("{name} did not compile within 5 minutes")).into()),
        answer => answer?,
    }
}

fn keep(code: &mut File, entry: &Path) -> io::Result<PathBuf> {
    fs::create_dir_all(entry)?;
    let mut copy = NamedTempFile::new_in(entry)?;
    code.rewind()?;
    io::copy(code, copy.as_file_mut())?;
    code.rewind()?;
    let path = entry.join(digest(code)?);
    copy.persist(&path).map(|_| path).map_err(|error| error.error)
}

/// An entry is a folder with one file, which is named by its own digest.
fn find(entry: &Path) -> Option<PathBuf> {
    let is_whole = |file: &fs::DirEntry| {
        File::open(file.path()).and_then(|code| digest(&code)).is_ok_and(|digest| file.file_name() == *digest)
    };
    let path = fs::read_dir(entry).ok()?.flatten().find(is_whole)?.path();
    _ = File::open(entry).and_then(|entry| entry.set_modified(SystemTime::now()));
    Some(path)
}

fn digest(file: &File) -> io::Result<String> {
    Ok(blake3::Hasher::new().update_reader(file)?.finalize().to_string())
}

/// Whoever can write to the cache can run code in our executors.
fn is_private_folder(cache: &Path) -> bool {
    let metadata = DirBuilder::new().recursive(true).mode(0o700).create(cache).and_then(|()| cache.metadata());
    metadata.is_ok_and(|folder| folder.uid() == rustix::process::geteuid().as_raw() && folder.mode() & 0o022 == 0)
}

fn evict(cache: &Path) {
    let listed = |folder: &Path| {
        fs::read_dir(folder).into_iter().flatten().flatten().filter(|it| it.file_name() != INTERPRETERS)
    };
    let mut entries: Vec<_> =
        listed(cache).filter_map(|entry| Some((entry.metadata().ok()?.mtime(), entry.path()))).collect();
    entries.sort_unstable();
    let mut kept = 0;
    for (_, entry) in entries.iter().rev() {
        kept += listed(entry).filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum::<u64>();
        if kept > MAX_CACHE.0 {
            _ = fs::remove_dir_all(entry);
        }
    }
}

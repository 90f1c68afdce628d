//! WASI preview 1, from `wasmtime-wasi`, less all that could differ between hosts or take time unpaid.

pub mod files;
mod stdio;
pub mod time;

use std::collections::HashMap;

use wasmill_job::{Cause, Fault};
use wasmtime::{Caller, Linker};
use wasmtime_wasi::p1::WasiP1Ctx;
use wasmtime_wasi::p1::wasi_snapshot_preview1::{self as stock, WasiSnapshotPreview1};
use wasmtime_wasi::p2::bindings::sync::filesystem::types::DirectoryEntry;
use wasmtime_wasi::{FsPerms, WasiCtx, WasiView};

use crate::Account;
use crate::state::{Call, State};

const MODULE: &str = "wasi_snapshot_preview1";
/// Far below a process's own limit, so that a guest meets this one on every host.
const MAX_OPEN_FILES: usize = 256;

const SUCCESS: i32 = 0;
const INVALID: i32 = 28;

/// What the functions that we replace keep of a guest's files.
pub struct Descriptors {
    /// The numbers that standard input, output and error have now.
    stdio: [Option<u32>; 3],
    /// The host's inode numbers, and those that the guest was told in their place.
    inodes: HashMap<u64, u64>,
    /// The folder that is being read, and its entries.
    listed: Option<(i32, Vec<Vec<u8>>)>,
    /// What is left of the folders that a component is reading, from the last name to the first, and their memory.
    pub listings: HashMap<u32, (Vec<DirectoryEntry>, u64)>,
}

impl Default for Descriptors {
    fn default() -> Self {
        Descriptors {
            stdio: [Some(0), Some(1), Some(2)],
            inodes: HashMap::new(),
            listed: None,
            listings: HashMap::new(),
        }
    }
}

pub fn context(account: &Account, args: &[String], variables: &[(&str, &str)]) -> wasmtime::Result<WasiP1Ctx> {
    let mut builder = WasiCtx::builder();
    builder.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
    builder.allow_blocking_current_thread(true).arg("wasmill").args(args).envs(variables);
    for (name, value) in &account.settings.params {
        builder.env(name, value);
    }
    if let Some(folder) = account.side_files {
        builder.preopened_dir(folder, "/", FsPerms::ReadOnly)?;
    }
    let mut context = builder.build_p1();
    context.ctx().table.set_max_capacity(MAX_OPEN_FILES);
    Ok(context)
}

pub fn link(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    wasmtime_wasi::p1::add_to_linker_sync(linker, |state| &mut state.wasi)?;
    linker.allow_shadowing(true);
    stdio::link(linker)?;
    files::link(linker)?;
    time::link(linker)?;
    linker.func_wrap(MODULE, "random_get", |mut caller: Caller<State>, buffer, len| {
        let call = Call::of(&mut caller)?;
        let buffer = call.range(buffer, len, 1)?;
        fill_random(call.link.account, &mut call.memory[buffer])?;
        Ok(SUCCESS)
    })?;
    linker.func_wrap(MODULE, "environ_get", |mut caller: Caller<State>, pointers, strings| {
        let mut call = Call::of(&mut caller)?;
        charge_for_environment(call.link.account)?;
        call.stock(async |wasi, memory| stock::environ_get(wasi, memory, pointers, strings))
    })?;
    linker.func_wrap(MODULE, "environ_sizes_get", |mut caller: Caller<State>, count, bytes| {
        let mut call = Call::of(&mut caller)?;
        charge_for_environment(call.link.account)?;
        call.stock(async |wasi, memory| stock::environ_sizes_get(wasi, memory, count, bytes))
    })?;
    linker.func_wrap(MODULE, "proc_exit", |status: i32| -> wasmtime::Result<()> {
        Err(Fault::from(Cause::Exit(status)).into())
    })?;
    Ok(())
}

pub fn fill_random(account: &Account, bytes: &mut [u8]) -> Result<(), Fault> {
    account.burn(2 * bytes.len() as u64)?;
    account.fill_random(bytes)
}

pub fn charge_for_environment(account: &Account) -> Result<(), Fault> {
    let params = account.settings.params.iter();
    account.burn(params.map(|(name, value)| (200 + name.len() + value.len()) as u64).sum())
}

impl Call<'_> {
    /// Calls one of `wasmtime-wasi`'s own functions, on the guest's memory.
    fn stock(
        &mut self,
        function: impl AsyncFnOnce(&mut WasiP1Ctx, &mut wiggle::GuestMemory) -> wasmtime::Result<i32>,
    ) -> wasmtime::Result<i32> {
        call_stock(self.wasi, self.memory, function)
    }
}

fn call_stock(
    wasi: &mut WasiP1Ctx,
    memory: &mut [u8],
    function: impl AsyncFnOnce(&mut WasiP1Ctx, &mut wiggle::GuestMemory) -> wasmtime::Result<i32>,
) -> wasmtime::Result<i32> {
    /// `io`, `mfile`, `nfile` and `nomem`.
    const HOSTS_TROUBLE: [i32; 4] = [29, 33, 41, 48];
    // Its own cap would refuse a large read. Our callers charge the task's fuel instead.
    wasi.set_hostcall_fuel(usize::MAX);
    let errno = wasmtime_wasi::runtime::in_tokio(function(wasi, &mut wiggle::GuestMemory::Unshared(memory)))?;
    if HOSTS_TROUBLE.contains(&errno) {
        return Err(Fault::Grid(format!("a side file could not be read (WASI error {errno})")).into());
    }
    Ok(errno)
}

/// The little-endian number in some bytes of a WASI structure.
fn number(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

//! Side files, without the host's times, inode numbers or order of folder entries.

use wasmill_job::Fault;
use wasmtime::{Caller, FuncType, Linker, ValType};

use super::{Descriptors, MODULE, SUCCESS, call_stock, number, stock};
use crate::state::{Call, State};

/// Finding a file by its path takes several system calls, and more for each folder on the way.
const FUEL_PER_LOOKUP: u64 = 10_000;
const FUEL_PER_PATH_BYTE: u64 = 200;

/// The `errno` of every change.
const READ_ONLY: i32 = 69;

const STAT_BYTES: usize = 64;
const DIRENT_BYTES: usize = 24;
const REGULAR_FILE: u8 = 4;

pub fn link(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    linker.func_wrap(MODULE, "fd_pread", |mut caller: Caller<State>, fd, buffers, count: i32, offset, done: i32| {
        let mut call = Call::of(&mut caller)?;
        let errno =
            call.stock(async |wasi, memory| stock::fd_pread(wasi, memory, fd, buffers, count, offset, done).await)?;
        Ok(charge_for_read(&call, errno, count as u32, done as u32)?)
    })?;
    linker.func_wrap(
        MODULE,
        "path_open",
        |mut caller: Caller<State>, folder, lookup, path, len: i32, how, rights, inherited, flags, fd| {
            let mut call = Call::of(&mut caller)?;
            charge_for_lookup(&call, len)?;
            call.stock(async |wasi, memory| {
                stock::path_open(wasi, memory, folder, lookup, path, len, how, rights, inherited, flags, fd).await
            })
        },
    )?;
    linker.func_wrap(MODULE, "fd_filestat_get", |mut caller: Caller<State>, fd, stat: i32| {
        let mut call = Call::of(&mut caller)?;
        let errno = call.stock(async |wasi, memory| stock::fd_filestat_get(wasi, memory, fd, stat).await)?;
        Ok(scrub_stat(call, errno, stat as u32)?)
    })?;
    linker.func_wrap(
        MODULE,
        "path_filestat_get",
        |mut caller: Caller<State>, fd, flags, path, len: i32, stat: i32| {
            let mut call = Call::of(&mut caller)?;
            charge_for_lookup(&call, len)?;
            let errno = call
                .stock(async |wasi, memory| stock::path_filestat_get(wasi, memory, fd, flags, path, len, stat).await)?;
            Ok(scrub_stat(call, errno, stat as u32)?)
        },
    )?;
    linker.func_wrap(MODULE, "fd_readdir", |mut caller: Caller<State>, fd, buffer, len, cookie, done| {
        read_folder(Call::of(&mut caller)?, fd, (buffer, len), cookie, done)
    })?;
    // The stock ones refuse too, but only after copying paths of any length.
    for (name, parameters) in [
        ("path_create_directory", 3),
        ("path_remove_directory", 3),
        ("path_unlink_file", 3),
        ("path_symlink", 5),
        ("path_rename", 6),
        ("path_link", 7),
    ] {
        let signature = FuncType::new(linker.engine(), vec![ValType::I32; parameters], [ValType::I32]);
        linker.func_new(MODULE, name, signature, |_, _, result| {
            result[0] = READ_ONLY.into();
            Ok(())
        })?;
    }
    linker.func_wrap(MODULE, "path_filestat_set_times", |_: u32, _: u32, _: u32, _: u32, _: u64, _: u64, _: u32| {
        READ_ONLY
    })?;
    linker.func_wrap(
        MODULE,
        "path_readlink",
        |mut caller: Caller<State>, fd, path, len: i32, buffer, room, done| {
            let mut call = Call::of(&mut caller)?;
            charge_for_lookup(&call, len)?;
            call.stock(async |wasi, memory| stock::path_readlink(wasi, memory, fd, path, len, buffer, room, done).await)
        },
    )?;
    // Nothing is ever written, and a real sync would wait on the host's disk.
    for name in ["fd_sync", "fd_datasync"] {
        linker.func_wrap(MODULE, name, |_fd: u32| SUCCESS)?;
    }
    Ok(())
}

pub fn charge_for_read(call: &Call, errno: i32, buffers: u32, done: u32) -> Result<i32, Fault> {
    let read = if errno == SUCCESS { number(&call.memory[call.range(done, 1, 4)?]) } else { 0 };
    call.link.account.burn(read + 20 * u64::from(buffers)).map(|()| errno)
}

fn charge_for_lookup(call: &Call, path_len: i32) -> Result<(), Fault> {
    call.link.account.burn(lookup_fuel(path_len as u32 as usize))
}

pub fn lookup_fuel(path_len: usize) -> u64 {
    FUEL_PER_LOOKUP + FUEL_PER_PATH_BYTE * path_len as u64
}

/// Keeps a file's type and a regular file's size. Times are zero, and inodes count up as they are met.
fn scrub_stat(mut call: Call, errno: i32, address: u32) -> Result<i32, Fault> {
    if errno == SUCCESS {
        let real = &call.memory[call.range(address, 1, STAT_BYTES)?];
        let (inode, kind) = (call.descriptors.inode(number(&real[8..16])), real[16]);
        let (device, links, size) = (1, 1, if kind == REGULAR_FILE { number(&real[32..40]) } else { 0 });
        call.write(address, [device, inode, kind.into(), links, size, 0, 0, 0].map(u64::to_le_bytes).as_flattened())?;
    }
    Ok(errno)
}

fn read_folder(mut call: Call, fd: i32, (buffer, len): (u32, u32), cookie: u64, done: u32) -> wasmtime::Result<i32> {
    if cookie == 0 || call.descriptors.listed.as_ref().is_none_or(|(listed, _)| *listed != fd) {
        match list(&mut call, fd)? {
            Ok(entries) => call.descriptors.listed = Some((fd, entries)),
            Err(errno) => return Ok(errno),
        }
    }
    let mut entries =
        call.descriptors.listed.iter().flat_map(|(_, entries)| entries.get(cookie.try_into().ok()?..)).flatten();
    let mut page = Vec::new();
    while page.len() < len as usize
        && let Some(entry) = entries.next()
    {
        page.extend(entry);
    }
    page.truncate(len as usize);
    call.link.account.burn(page.len() as u64)?;
    call.write(buffer, &page)?;
    call.write(done, &(page.len() as u32).to_le_bytes())?;
    Ok(SUCCESS)
}

/// A folder's entries as the guest gets them, in the order of their names' bytes; or an `errno`.
fn list(call: &mut Call, fd: i32) -> wasmtime::Result<Result<Vec<Vec<u8>>, i32>> {
    // The stock function writes its count at 0 and its entries from 8.
    let mut listing = vec![0; 16 << 10];
    let listed = loop {
        let room = listing.len() - 8;
        let errno = call_stock(call.wasi, &mut listing, async |wasi, memory| {
            stock::fd_readdir(wasi, memory, fd, 8, room as i32, 0, 0).await
        })?;
        match number(&listing[..4]) as usize {
            _ if errno != SUCCESS => return Ok(Err(errno)),
            used if used < room => break &listing[8..8 + used],
            _ => listing.resize(listing.len() * 8, 0),
        }
    };
    let (mut rest, mut entries) = (listed, Vec::new());
    while let Some((head, after)) = rest.split_first_chunk::<DIRENT_BYTES>() {
        let (name, after) = after.split_at(number(&head[16..20]) as usize);
        entries.push((!matches!(name, b"." | b".."), name, head));
        rest = after;
    }
    call.link.account.burn(FUEL_PER_LOOKUP * entries.len() as u64)?;
    entries.sort_unstable();
    let scrubbed = (1u64..).zip(entries).map(|(next, (_, name, head))| {
        let inode = call.descriptors.inode(number(&head[8..16]));
        [&next.to_le_bytes()[..], &inode.to_le_bytes(), &head[16..], name].concat()
    });
    Ok(Ok(scrubbed.collect()))
}

impl Descriptors {
    pub fn inode(&mut self, real: u64) -> u64 {
        let next = self.inodes.len() as u64 + 1;
        *self.inodes.entry(real).or_insert(next)
    }
}

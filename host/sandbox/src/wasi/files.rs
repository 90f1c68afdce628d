//! Side files, without the host's times, inode numbers or order of folder entries.

use wasmill_job::Fault;
use wasmtime::{Caller, Linker};

use super::{Descriptors, MODULE, SUCCESS, call_stock, number, stock};
use crate::state::{Call, State};

/// Finding a file by its path takes several system calls, and more for each folder on the way.
const FUEL_PER_LOOKUP: u64 = 10_000;
const FUEL_PER_PATH_BYTE: u64 = 200;

const STAT_BYTES: usize = 64;
const DIRENT_BYTES: usize = 24;
const REGULAR_FILE: u8 = 4;

pub fn link(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    linker.func_wrap(
        MODULE,
        "fd_pread",
        |mut caller: Caller<State>, fd, buffers, count: i32, offset, done: i32| {
            let mut call = Call::of(&mut caller)?;
            let errno = call.stock(async |wasi, memory| {
                stock::fd_pread(wasi, memory, fd, buffers, count, offset, done).await
            })?;
            Ok(charge_for_read(&call, errno, count as u32, done as u32)?)
        },
    )?;
    linker.func_wrap(
        MODULE,
        "path_open",
        |mut caller: Caller<State>, folder, lookup, path, len: i32, how, rights, inherited, flags, fd| {
            let mut call = Call::of(&mut caller)?;
            charge_for_lookup(&call, len)?;
            call.stock(async |wasi, memory| {
                stock::path_open(wasi, memory, folder, lookup, path, len, how, rights, inherited, flags, fd)
                    .await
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
            let errno = call.stock(async |wasi, memory| {
                stock::path_filestat_get(wasi, memory, fd, flags, path, len, stat).await
            })?;
            Ok(scrub_stat(call, errno, stat as u32)?)
        },
    )?;
    linker.func_wrap(MODULE, "fd_readdir", |mut caller: Caller<State>, fd, buffer, len, cookie, done| {
        read_folder(Call::of(&mut caller)?, fd, (buffer, len), cookie, done)
    })?;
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
    call.link.account.burn(FUEL_PER_LOOKUP + FUEL_PER_PATH_BYTE * u64::from(path_len as u32))
}

/// Keeps a file's type and a regular file's size. Times are zero, and inodes count up as they are met.
fn scrub_stat(mut call: Call, errno: i32, address: u32) -> Result<i32, Fault> {
    if errno == SUCCESS {
        let real = &call.memory[call.range(address, 1, STAT_BYTES)?];
        let (inode, kind) = (call.descriptors.inode(number(&real[8..16])), real[16]);
        let (device, links, size) = (1, 1, if kind == REGULAR_FILE { number(&real[32..40]) } else { 0 });
        call.write(
            address,
            [device, inode, kind.into(), links, size, 0, 0, 0].map(u64::to_le_bytes).as_flattened(),
        )?;
    }
    Ok(errno)
}

/// Lists a folder in the order of its names' bytes.
fn read_folder(
    mut call: Call,
    fd: i32,
    (buffer, len): (u32, u32),
    cookie: u64,
    done: u32,
) -> wasmtime::Result<i32> {
    // The stock function writes its count at 0 and its entries from 8.
    let mut listing = vec![0; 64 << 10];
    let listed = loop {
        let room = listing.len() - 8;
        let errno = call_stock(call.wasi, &mut listing, async |wasi, memory| {
            stock::fd_readdir(wasi, memory, fd, 8, room as i32, 0, 0).await
        })?;
        match number(&listing[..4]) as usize {
            _ if errno != SUCCESS => return Ok(errno),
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
    let mut page = Vec::new();
    for (next, (_, name, head)) in (1u64..).zip(entries).skip(cookie.try_into().unwrap_or(usize::MAX)) {
        let inode = call.descriptors.inode(number(&head[8..16]));
        page.extend([&next.to_le_bytes()[..], &inode.to_le_bytes(), &head[16..], name].concat());
    }
    page.truncate(len as usize);
    call.write(buffer, &page)?;
    call.write(done, &(page.len() as u32).to_le_bytes())?;
    Ok(SUCCESS)
}

impl Descriptors {
    fn inode(&mut self, real: u64) -> u64 {
        let next = self.inodes.len() as u64 + 1;
        *self.inodes.entry(real).or_insert(next)
    }
}

//! Standard input, output and error, which the stock functions would move in pieces of 4 KiB.

use std::ops::Range;

use wasmill_job::Fault;
use wasmtime::{Caller, Linker};

use super::{INVALID, MODULE, SUCCESS, files, number, stock};
use crate::state::{Call, State};

/// Linux's own limit.
const MAX_BUFFERS: u32 = 1024;

pub fn link(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    linker.func_wrap(
        MODULE,
        "fd_read",
        |mut caller: Caller<State>, fd: u32, buffers: u32, count: u32, done: u32| {
            let mut call = Call::of(&mut caller)?;
            if call.descriptors.stdio[0] == Some(fd) {
                return Ok(read(call, buffers, count, done)?);
            }
            let errno = call.stock(async |wasi, memory| {
                stock::fd_read(wasi, memory, fd as i32, buffers as i32, count as i32, done as i32).await
            })?;
            Ok(files::charge_for_read(&call, errno, count, done)?)
        },
    )?;
    linker.func_wrap(MODULE, "fd_write", |mut caller: Caller<State>, fd: u32, buffers, count, done| {
        /// Every other descriptor is read-only or closed.
        const BAD_DESCRIPTOR: i32 = 8;
        let call = Call::of(&mut caller)?;
        match call.descriptors.stdio.iter().position(|&open| open == Some(fd)) {
            Some(stream @ (1 | 2)) => Ok(write(call, stream == 1, buffers, count, done)?),
            _ => Ok(BAD_DESCRIPTOR),
        }
    })?;
    linker.func_wrap(MODULE, "fd_close", |mut caller: Caller<State>, fd: u32| {
        let mut call = Call::of(&mut caller)?;
        call.descriptors.listed.take_if(|(listed, _)| *listed == fd as i32);
        call.descriptors.stdio.iter_mut().for_each(|open| _ = open.take_if(|open| *open == fd));
        call.stock(async |wasi, memory| stock::fd_close(wasi, memory, fd as i32).await)
    })?;
    linker.func_wrap(MODULE, "fd_renumber", |mut caller: Caller<State>, from: u32, to: u32| {
        let mut call = Call::of(&mut caller)?;
        let errno = call.stock(async |wasi, memory| stock::fd_renumber(wasi, memory, from as i32, to as i32).await)?;
        for open in call.descriptors.stdio.iter_mut().filter(|_| errno == SUCCESS) {
            *open = if *open == Some(from) { Some(to) } else { open.filter(|&fd| fd != to) };
        }
        Ok(errno)
    })?;
    Ok(())
}

/// Fills only the first buffer that has room, as any read may. An SDK module's input is empty.
fn read(mut call: Call, buffers: u32, count: u32, done: u32) -> Result<i32, Fault> {
    if count > MAX_BUFFERS {
        return Ok(INVALID);
    }
    let mut read = 0;
    for entry in call.range(buffers, count, 8)?.step_by(8) {
        let buffer = buffer_at(&call, entry)?;
        if let Some(pipes) = call.link.pipes.as_mut().filter(|_| !buffer.is_empty()) {
            read = pipes.read(call.link.source, &mut call.memory[buffer])?;
            break;
        }
    }
    call.write(done, &(read as u32).to_le_bytes())?;
    Ok(SUCCESS)
}

fn write(mut call: Call, is_stdout: bool, buffers: u32, count: u32, done: u32) -> Result<i32, Fault> {
    if count > MAX_BUFFERS {
        return Ok(INVALID);
    }
    let mut written = 0u32;
    call.link.account.burn(10 * u64::from(count))?;
    for entry in call.range(buffers, count, 8)?.step_by(8) {
        let bytes = &call.memory[buffer_at(&call, entry)?];
        let Some(total) = written.checked_add(bytes.len() as u32) else { break };
        written = total;
        call.link.write(is_stdout, bytes)?;
    }
    call.write(done, &written.to_le_bytes())?;
    Ok(SUCCESS)
}

fn buffer_at(call: &Call, entry: usize) -> Result<Range<usize>, Fault> {
    let (address, len) = call.memory[entry..entry + 8].split_at(4);
    call.range(number(address) as u32, number(len) as u32, 1)
}

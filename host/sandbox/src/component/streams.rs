//! Standard input, output and error, and the reading of side files. No call waits, so every pollable is ready, and
//! needs no state.

use wasmill_job::Fault;
use wasmtime::component::{Linker, LinkerInstance, Resource, ResourceType, WasmList};
use wasmtime_wasi::WasiView;
use wasmtime_wasi::p2::bindings::sync::io::streams::{HostInputStream, StreamError};
use wasmtime_wasi::p2::{self, DynInputStream, DynOutputStream, DynPollable};

use super::{Host, interface};
use crate::state::{State, with_link};

/// No place in the table of open files, which has the other input streams.
const STDIN: u32 = u32::MAX;
const STDOUT: u32 = 1;
const STDERR: u32 = 2;
/// For one read or write. To clear so much takes no longer than a call's fuel pays for.
const MOST_BYTES: u64 = 64 << 10;

type Input = Resource<DynInputStream>;
type Output = Resource<DynOutputStream>;
type Pollable = Resource<DynPollable>;
type Answer<T> = wasmtime::Result<(Result<T, StreamError>,)>;

pub fn link(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    linker.instance(&interface("cli/stdin"))?.func_wrap("get-stdin", |_: Host, ()| Ok((Input::new_own(STDIN),)))?;
    linker.instance(&interface("cli/stdout"))?.func_wrap("get-stdout", |_: Host, ()| Ok((Output::new_own(STDOUT),)))?;
    linker.instance(&interface("cli/stderr"))?.func_wrap("get-stderr", |_: Host, ()| Ok((Output::new_own(STDERR),)))?;

    let mut poll = linker.instance(&interface("io/poll"))?;
    poll.resource("pollable", ResourceType::host::<DynPollable>(), |_, _| Ok(()))?;
    poll.func_wrap("[method]pollable.block", |_: Host, _: (Pollable,)| Ok(()))?;
    poll.func_wrap("[method]pollable.ready", |_: Host, _: (Pollable,)| Ok((true,)))?;
    poll.func_wrap("poll", |mut host: Host, (all,): (Vec<Pollable>,)| {
        host.data_mut().account().burn(100 * all.len() as u64)?;
        Ok((Vec::from_iter(0..all.len() as u32),))
    })?;

    let mut streams = linker.instance(&interface("io/streams"))?;
    link_input(&mut streams)?;
    link_output(&mut streams)
}

pub fn ready() -> wasmtime::Result<(Pollable,)> {
    Ok((Resource::new_own(0),))
}

fn link_input(streams: &mut LinkerInstance<State>) -> wasmtime::Result<()> {
    streams.resource("input-stream", ResourceType::host::<DynInputStream>(), |mut host, stream| {
        if stream != STDIN {
            host.data_mut().wasi.ctx().table.delete(Input::new_own(stream))?;
        }
        Ok(())
    })?;
    streams.func_wrap("[method]input-stream.subscribe", |_: Host, _: (Input,)| ready())?;
    for name in ["[method]input-stream.read", "[method]input-stream.blocking-read"] {
        streams.func_wrap(name, |host: Host, (stream, len): (Input, u64)| match stream.rep() {
            STDIN => read_stdin(host, len.min(MOST_BYTES)),
            _ => read_file(host, stream, len),
        })?;
    }
    Ok(())
}

/// Files are read-only, so the only streams are the two standard ones.
fn link_output(streams: &mut LinkerInstance<State>) -> wasmtime::Result<()> {
    streams.resource("output-stream", ResourceType::host::<DynOutputStream>(), |_, _| Ok(()))?;
    streams.func_wrap("[method]output-stream.subscribe", |_: Host, _: (Output,)| ready())?;
    streams.func_wrap("[method]output-stream.check-write", |_: Host, _: (Output,)| -> Answer<_> {
        Ok((Ok(MOST_BYTES),))
    })?;
    for name in ["[method]output-stream.flush", "[method]output-stream.blocking-flush"] {
        streams.func_wrap(name, |_: Host, _: (Output,)| -> Answer<()> { Ok((Ok(()),)) })?;
    }
    for name in ["[method]output-stream.write", "[method]output-stream.blocking-write-and-flush"] {
        streams.func_wrap(name, |host: Host, (stream, bytes): (Output, WasmList<u8>)| -> Answer<()> {
            with_link(host, |guest, link| link.write(stream.rep() == STDOUT, bytes.as_le_slice(guest)))?;
            Ok((Ok(()),))
        })?;
    }
    Ok(())
}

/// An SDK module's is empty.
fn read_stdin(host: Host, len: u64) -> Answer<Vec<u8>> {
    let mut bytes = vec![0; len as usize];
    let read = with_link(host, |_, link| match &mut link.pipes {
        Some(pipes) if len > 0 => pipes.read(link.source, &mut bytes),
        _ => Ok(0),
    })?;
    bytes.truncate(read);
    Ok((if read == 0 && len > 0 { Err(StreamError::Closed) } else { Ok(bytes) },))
}

/// The stock `read` would hand the work to another thread.
fn read_file(mut host: Host, stream: Input, len: u64) -> Answer<Vec<u8>> {
    match host.data_mut().wasi.ctx().table.blocking_read(stream, len) {
        Ok(bytes) => Ok((host.data_mut().account().burn(bytes.len() as u64).map(|()| Ok(bytes))?,)),
        Err(p2::StreamError::Closed) => Ok((Err(StreamError::Closed),)),
        Err(error) => Err(Fault::Grid(format!("a side file could not be read ({error})")).into()),
    }
}

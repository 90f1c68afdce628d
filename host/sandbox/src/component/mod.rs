//! The ABI and WASI for Python's interpreter, which is a component. `guest-sdk/python/interpreter/world.wit` is its
//! side of this. It sees what a core module does, and pays the same.

mod files;
mod streams;
mod world;

use wasmill_abi::{Batch, Header, MAX_RECORD_BYTES};
use wasmill_job::{Cause, Fault};
use wasmtime::component::{Instance, Linker, WasmList};
use wasmtime::{Engine, Store, StoreContextMut};

use crate::abi;
use crate::state::{Call, Link, State, with_link};

/// The release of WASI that `wasmtime-wasi` defines. Defining a function again takes the same name.
const WASI: &str = "0.2.12";

type Host<'a> = StoreContextMut<'a, State>;

pub fn linker(engine: &Engine) -> wasmtime::Result<Linker<State>> {
    let mut linker = Linker::new(engine);
    wasmtime_wasi::p2::add_to_linker_sync(&mut linker)?;
    linker.allow_shadowing(true);
    files::link(&mut linker)?;
    streams::link(&mut linker)?;
    world::link(&mut linker)?;
    let mut root = linker.root();
    root.func_wrap("read", |mut host: Host, (capacity, cursor): (u32, WasmList<u8>)| {
        host.data_mut().cursor = Some(cursor);
        Ok((read(host.data_mut(), capacity)?,))
    })?;
    root.func_wrap("emit", |host: Host, (bytes, entries, output): (WasmList<u8>, WasmList<u8>, WasmList<u8>)| {
        Ok(with_link(host, |guest, link| {
            let batch = Batch { bytes: bytes.as_le_slice(guest), entries: entries.as_le_slice(guest).as_chunks().0 };
            Link::emit(link.account, link.sink, batch, &abi::text(output.as_le_slice(guest)))
        })?)
    })?;
    root.func_wrap("count", |host: Host, (name, amount): (WasmList<u8>, i64)| {
        Ok(with_link(host, |guest, link| link.account.count(&abi::text(name.as_le_slice(guest)), amount))?)
    })?;
    root.func_wrap("fail", |host: Host, (message,): (WasmList<u8>,)| -> wasmtime::Result<()> {
        Err(abi::failure(&abi::text(message.as_le_slice(&host))).into())
    })?;
    Ok(linker)
}

pub fn call(store: &mut Store<State>, instance: Instance, export: &str) -> wasmtime::Result<()> {
    // It bounds the lists of one call, and a batch may hold a record as well as the input that made it.
    store.set_hostcall_fuel(4 * MAX_RECORD_BYTES);
    match instance.get_typed_func::<(&str,), (i32,)>(&mut *store, "run")?.call(store, (export,))? {
        (0,) => Ok(()),
        (status,) => Err(Fault::from(Cause::Exit(status)).into()),
    }
}

/// A core module's `read`, on a stand-in for its memory.
fn read(state: &mut State, capacity: u32) -> Result<(u32, Vec<u8>), Fault> {
    let header = size_of_val(&Header::default().encode()) as u32;
    let mut memory = vec![0; header as usize];
    // With no room, it only learns the size.
    let size = abi::read(Call::on(state, &mut memory), header, 0, 0)?;
    if (1..=capacity).contains(&size) {
        memory.resize((header + size) as usize, 0);
        abi::read(Call::on(state, &mut memory), header, size, 0)?;
    }
    Ok((size, memory))
}

fn interface(name: &str) -> String {
    format!("wasi:{name}@{WASI}")
}

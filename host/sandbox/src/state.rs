//! What host functions can reach: a store's own data, and what is lent to it for one call.
#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr::NonNull;

use wasmill_abi::Batch;
use wasmill_job::{Cause, Fault};
use wasmtime::component::WasmList;
use wasmtime::{CallHook, Caller, Memory, ResourceLimiter, Store, StoreContextMut};
use wasmtime_wasi::p1::WasiP1Ctx;
use wasmtime_wasi::{WasiCtxView, WasiView};

use crate::account::TANK;
use crate::stream::Pipes;
use crate::wasi::Descriptors;
use crate::{Account, Sink, Source, malformed};

/// Covers a system call, which some host functions make. Others add for the bytes that they handle.
const FUEL_PER_CALL: u64 = 2000;
const FUEL_PER_RECORD: u64 = 10;
const BYTES_PER_FUEL: u64 = 4;
/// The log is searched byte by byte for counters.
const FUEL_PER_LOG_BYTE: u64 = 10;

pub struct State {
    pub wasi: WasiP1Ctx,
    pub descriptors: Descriptors,
    memory: Option<Memory>,
    /// Where a component keeps it.
    pub cursor: Option<WasmList<u8>>,
    /// What this store has taken of the task's memory.
    pub held: u64,
    /// The task's fuel that is not in this store, while its guest runs.
    reserve: u64,
    link: Lent,
}

/// A guest's connections during one call.
pub struct Link<'a> {
    pub account: &'a Account<'a>,
    pub source: &'a mut dyn Source,
    pub sink: &'a mut dyn Sink,
    pub reading: Reading,
    /// A stream module's standard input and output.
    pub pipes: Option<&'a mut Pipes>,
}

/// How far an SDK module has read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    NotBegun,
    /// The source's batch did not fit the guest's buffer, and waits for a larger one.
    Offered,
    /// The guest has the source's batch or its end, and keeps its cursor at this address.
    Delivered(u32),
}

/// A host function's view of its caller.
pub struct Call<'a> {
    pub memory: &'a mut [u8],
    pub wasi: &'a mut WasiP1Ctx,
    pub descriptors: &'a mut Descriptors,
    pub link: &'a mut Link<'a>,
}

/// A store's data must be `'static`, and a link is not.
struct Lent(Option<NonNull<Link<'static>>>);

// SAFETY: it is set only within `lend`, which keeps the store on its own thread meanwhile.
unsafe impl Send for Lent {}

impl State {
    pub fn new(wasi: WasiP1Ctx) -> State {
        State {
            wasi,
            descriptors: Descriptors::default(),
            memory: None,
            cursor: None,
            held: 0,
            reserve: 0,
            link: Lent(None),
        }
    }

    pub fn account(&mut self) -> &Account<'_> {
        self.link.borrow().account
    }

    /// Counts memory of the host's that is kept for the guest, or the guest's own, against the task's.
    pub fn hold(&mut self, bytes: u64) -> Result<(), Fault> {
        self.account().check_room(bytes)?;
        self.account().hold(bytes);
        self.held += bytes;
        Ok(())
    }

    pub fn release(&mut self, bytes: u64) {
        self.account().release(bytes);
        self.held -= bytes;
    }

    fn grow(&mut self, more: u64, within_maximum: bool) -> wasmtime::Result<bool> {
        if within_maximum { self.hold(more) } else { self.account().check_room(more) }?;
        Ok(within_maximum)
    }
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        self.wasi.ctx()
    }
}

impl Lent {
    fn borrow(&mut self) -> &mut Link<'_> {
        // SAFETY: while the pointer is set, `lend` holds the only other reference to the link and
        // does not use it. Nothing in this crate stores a shorter-lived reference in a link.
        unsafe { self.0.expect("guests run only within `lend`").cast().as_mut() }
    }
}

impl Link<'_> {
    /// Checks, charges for and passes on a guest's records.
    pub fn emit(account: &Account, sink: &mut dyn Sink, batch: Batch, output: &str) -> Result<(), Fault> {
        // Before the check too, whose own time grows with the entries.
        account.burn(FUEL_PER_RECORD * batch.entries.len() as u64)?;
        account.burn(batch.check().map_err(malformed)? / BYTES_PER_FUEL)?;
        if output.is_empty() { sink.accept(batch) } else { sink.accept_named(output, batch) }
    }

    /// Takes standard output or error. An SDK module's output is log too.
    pub fn write(&mut self, is_stdout: bool, bytes: &[u8]) -> Result<(), Fault> {
        match &mut self.pipes {
            Some(pipes) if is_stdout => pipes.write(self.account, self.sink, bytes),
            _ => self.account.burn(FUEL_PER_LOG_BYTE * bytes.len() as u64).and_then(|()| self.account.log(bytes)),
        }
    }
}

impl<'a> Call<'a> {
    pub fn of(caller: &'a mut Caller<'_, State>) -> Result<Call<'a>, Fault> {
        if caller.data().memory.is_none() {
            caller.data_mut().memory = caller.get_export("memory").and_then(|export| export.into_memory());
        }
        let memory = caller.data().memory.ok_or_else(|| Cause::Trap("it has no `memory`".into()))?;
        let (memory, state) = memory.data_and_store_mut(caller);
        Ok(Call::on(state, memory))
    }

    pub fn on(state: &'a mut State, memory: &'a mut [u8]) -> Call<'a> {
        Call { memory, wasi: &mut state.wasi, descriptors: &mut state.descriptors, link: state.link.borrow() }
    }

    /// Checks that `count` items of `size` bytes from `address` lie in the guest's memory.
    pub fn range(&self, address: u32, count: u32, size: usize) -> Result<Range<usize>, Fault> {
        let end = u64::from(address) + u64::from(count) * size as u64;
        if end > self.memory.len() as u64 {
            return Err(Cause::Trap("it gave the host an address outside its memory".into()).into());
        }
        Ok(address as usize..end as usize)
    }

    pub fn write(&mut self, address: u32, bytes: &[u8]) -> Result<(), Fault> {
        let range = self.range(address, 1, bytes.len())?;
        self.memory[range].copy_from_slice(bytes);
        Ok(())
    }
}

/// Lets host functions reach `link` while `run` runs.
pub fn lend<T>(store: &mut Store<State>, link: &mut Link, run: impl FnOnce(&mut Store<State>) -> T) -> T {
    struct Loan<'a>(&'a mut Store<State>);
    impl Drop for Loan<'_> {
        fn drop(&mut self) {
            self.0.data_mut().link.0 = None;
        }
    }
    store.data_mut().link.0 = Some(NonNull::from(link).cast());
    let loan = Loan(store);
    run(loan.0)
}

/// Lends on the link of a component's call, whose lists can be read only through the whole store.
pub fn with_link<T>(mut store: StoreContextMut<State>, run: impl FnOnce(&StoreContextMut<State>, &mut Link) -> T) -> T {
    let mut link = Lent(store.data_mut().link.0.take());
    let result = run(&store, link.borrow());
    store.data_mut().link = link;
    result
}

/// Moves some of the task's fuel into a store whenever its guest runs, and back out whenever the host does.
///
/// Wasmtime calls this also when a store runs dry, before it looks whether there is more. So a guest that never
/// calls the host still comes here for each tankful, and what it has burnt is known while it runs.
///
/// A tank is filled only when it is empty, since around `memory.grow` the guest keeps the level in a register and
/// would not see it change. A bulk copy that overdraws a tank pays only what was in it, so a tank is several
/// times the memory that there is to copy.
pub fn settle_fuel(mut store: StoreContextMut<State>, hook: CallHook) -> wasmtime::Result<()> {
    let (left, State { reserve, held, .. }) = (store.get_fuel()?, store.data());
    let (reserve, full) = (*reserve, TANK.max(4 * held));
    let account = store.data_mut().account();
    if hook.entering_host() {
        account.fuel.update(|fuel| fuel.min(reserve + left));
    }
    let paid = if matches!(hook, CallHook::CallingHost) { account.burn(FUEL_PER_CALL) } else { Ok(()) };
    account.tell_meter();
    let fuel = account.fuel.get();
    let level = fuel.min(if left == 0 { full } else { left });
    store.data_mut().reserve = fuel - level;
    store.set_fuel(level)?;
    Ok(paid?)
}

/// Passing the quota ends the task with a clear error, where a failed `memory.grow` would end it
/// with the guest's own obscure one. A host that is short of memory is never the guest's to see.
impl ResourceLimiter for State {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        self.grow((desired - current) as u64, desired as u64 <= maximum.map_or(1 << 32, |maximum| maximum as u64))
    }

    fn table_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(8 * (desired - current) as u64, maximum.is_none_or(|maximum| desired <= maximum))
    }

    fn memory_grow_failed(&mut self, error: wasmtime::Error) -> wasmtime::Result<()> {
        Err(Fault::Grid(format!("the host is short of memory: {error:#}")).into())
    }
}

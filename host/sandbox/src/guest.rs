//! Runs a module's functions, and turns their ends into results.

use std::collections::BTreeSet;

use wasmill_abi::Header;
use wasmill_job::{Cause, Fault, Function, ModuleKind, Program};
use wasmtime::{InstancePre, Store, Trap, WasmBacktrace};
use wasmtime_wasi::ResourceTableError;

use crate::module::{Linked, grids_fault};
use crate::state::{self, Link, Reading, State};
use crate::stream::Pipes;
use crate::{Account, Cursor, Module, Sink, Source, component, wasi};

/// A module at work for one task. It starts from a fresh instance, and can reach nothing of another.
pub struct Guest<'a> {
    module: &'a Module,
    program: &'a Program,
    account: &'a Account<'a>,
    store: Store<State>,
    instance: Option<Instance>,
}

#[derive(Clone, Copy)]
enum Instance {
    Core(wasmtime::Instance),
    Component(wasmtime::component::Instance),
}

impl<'a> Guest<'a> {
    /// A guest that sees the job's parameters and these `variables` as its environment.
    pub fn new(
        module: &'a Module,
        program: &'a Program,
        account: &'a Account<'a>,
        variables: &[(&str, &str)],
    ) -> Result<Self, Fault> {
        let wasi = wasi::context(account, &program.args, variables).map_err(grids_fault)?;
        let mut store = Store::new(module.engine(), State::new(wasi));
        store.limiter(|state| state);
        store.call_hook(state::settle_fuel);
        Ok(Guest { module, program, account, store, instance: None })
    }

    /// Runs `function` until it returns. An SDK module can then be run again; a stream module cannot.
    pub fn run(&mut self, function: Function, source: &mut dyn Source, sink: &mut dyn Sink) -> Result<(), Fault> {
        let _runtime = self.module.runtime.enter();
        let is_stream = self.program.kind == ModuleKind::Stream;
        let (account, mut pipes) = (self.account, is_stream.then(|| Pipes::new(self.account, function)));
        let mut link = Link { account, source, sink, reading: Reading::NotBegun, pipes: pipes.as_mut() };
        let export = if is_stream { "_start".to_owned() } else { function.to_string() };
        let ended =
            state::lend(&mut self.store, &mut link, |store| call(store, self.module, &mut self.instance, &export));
        let reading = link.reading;

        let mut stack = Vec::new();
        let ended = ended.or_else(|error| {
            // An interpreter's own functions say nothing of its script.
            stack = error.downcast_ref().filter(|_| self.program.language.is_none()).map(frames).unwrap_or_default();
            match explain(error, account) {
                Fault::Tenant(failure)
                    if is_stream && (&failure.cause, failure.function) == (&Cause::Exit(0), None) =>
                {
                    Ok(())
                }
                fault => Err(fault),
            }
        });
        let ended = ended.and_then(|()| pipes.as_mut().map_or(Ok(()), |pipes| pipes.finish(account, sink)));
        match ended.and(account.flush_log()) {
            // One that names a function already comes from a guest further along, such as a combiner.
            Err(Fault::Tenant(mut failure))
                if failure.function.is_none() && !matches!(failure.cause, Cause::Unusable(_)) =>
            {
                if !failure.stack.is_empty() {
                    stack = std::mem::take(&mut failure.stack);
                }
                // The guest was only handing over what it had gathered.
                stack.retain(|_| !matches!(failure.cause, Cause::Unwritable(_)));
                let cursor = pipes.map_or_else(|| self.cursor(reading, &failure.cause), |pipes| pipes.cursor());
                (failure.function, failure.place, failure.stack) = (Some(function), source.place(cursor), stack);
                Err(Fault::Tenant(failure))
            }
            ended => ended,
        }
    }

    fn cursor(&mut self, reading: Reading, cause: &Cause) -> Cursor {
        match reading {
            Reading::Delivered(at) if let Some(word) = self.cursor_word(at) => {
                // A guest gathers its output, so what is wrong there may come from any record so far.
                let is_in_output = matches!(
                    cause,
                    Cause::Malformed(_) | Cause::Unwritable(_) | Cause::OutputName(_) | Cause::NamedOutputs
                );
                match u32::from_le_bytes(word) {
                    Header::EARLIER => Cursor::Earlier,
                    Header::DONE => Cursor::Outside,
                    record => Cursor::At(if is_in_output { 0 } else { record as usize }..=record as usize),
                }
            }
            Reading::Offered => Cursor::At(0..=0),
            _ => Cursor::Outside,
        }
    }

    fn cursor_word(&mut self, at: u32) -> Option<[u8; 4]> {
        let bytes = match self.instance? {
            Instance::Core(it) => it.get_memory(&mut self.store, "memory")?.data(&self.store).get(at as usize..)?,
            Instance::Component(_) => self.store.data().cursor.as_ref()?.as_le_slice(&self.store),
        };
        bytes.first_chunk().copied()
    }
}

impl Drop for Guest<'_> {
    fn drop(&mut self) {
        self.account.release(self.store.data().held);
    }
}

fn call(store: &mut Store<State>, module: &Module, slot: &mut Option<Instance>, export: &str) -> wasmtime::Result<()> {
    let instance = match (*slot, &module.linked) {
        (Some(instance), _) => instance,
        (None, Linked::Core(linked)) => start(store, linked, module.manifest.kind, slot)?,
        (None, Linked::Component(linked)) => *slot.insert(Instance::Component(linked.instantiate(&mut *store)?)),
    };
    let instance = match instance {
        Instance::Core(instance) => instance,
        Instance::Component(instance) => return component::call(store, instance, export),
    };
    let Ok(function) = instance.get_typed_func::<(), ()>(&mut *store, export) else {
        return Err(Fault::from(Cause::Error("the module declares it, but does not export it".into())).into());
    };
    function.call(store, ())
}

fn start(
    store: &mut Store<State>,
    linked: &InstancePre<State>,
    kind: ModuleKind,
    slot: &mut Option<Instance>,
) -> wasmtime::Result<Instance> {
    let instance = linked.instantiate(&mut *store)?;
    *slot = Some(Instance::Core(instance));
    if let Some(initialize) = instance.get_func(&mut *store, "_initialize").filter(|_| kind == ModuleKind::Sdk) {
        initialize.call(store, &[], &mut [])?;
    }
    Ok(Instance::Core(instance))
}

fn explain(error: wasmtime::Error, account: &Account) -> Fault {
    match (error.downcast_ref::<Fault>(), error.downcast_ref::<Trap>()) {
        (Some(fault), _) => fault.clone(),
        (_, Some(Trap::OutOfFuel)) => account.out_of_fuel().into(),
        (_, Some(Trap::StackOverflow)) => Cause::Stack.into(),
        (_, Some(Trap::MemoryOutOfBounds)) if error.downcast_ref().is_some_and(is_recursing) => {
            Cause::Trap("out of bounds memory access; it has probably overflowed the stack in its own memory".into())
                .into()
        }
        (_, Some(trap)) => Cause::Trap(trap.to_string().trim_start_matches("wasm trap: ").to_owned()).into(),
        _ if error.is::<wasmtime::OutOfMemory>() => grids_fault(error),
        _ if matches!(error.downcast_ref(), Some(ResourceTableError::Full)) => {
            Cause::Trap("it had more than 250 files open".to_owned()).into()
        }
        // WASI refused what the guest passed it.
        _ if error.is::<WasmBacktrace>() => Cause::Trap(error.root_cause().to_string()).into(),
        _ => grids_fault(error),
    }
}

/// Whether the few frames that wasmtime keeps are mostly of the same functions.
fn is_recursing(backtrace: &WasmBacktrace) -> bool {
    let functions: BTreeSet<_> = backtrace.frames().iter().map(|frame| frame.func_index()).collect();
    backtrace.frames().len() >= 16 && functions.len() <= 8
}

/// The guest's stack, with source lines where the module has them.
fn frames(backtrace: &WasmBacktrace) -> Vec<String> {
    const LONGEST_NAME: usize = 200;
    let mut lines = Vec::new();
    for frame in backtrace.frames() {
        let mut line = frame.func_name().map_or_else(
            || format!("function {}", frame.func_index()),
            |name| format!("{:#}", rustc_demangle::demangle(name)).chars().take(LONGEST_NAME).collect(),
        );
        if let Some((file, number)) = frame.symbols().first().and_then(|symbol| symbol.file().zip(symbol.line())) {
            line += &format!(" at {file:.LONGEST_NAME$}:{number}");
        }
        lines.push(line);
    }
    // The frames that raise a panic or report an error are the same every time.
    let is_plumbing = |line: &String| {
        ["std::", "core::", "__rustc::", "rust_", "wasmill_sdk::host"].iter().any(|start| line.starts_with(start))
    };
    lines.drain(..lines.iter().take_while(|line| is_plumbing(line)).count());
    lines.dedup();
    // An error that a Rust function returned has no stack of its own.
    if lines.first().is_some_and(|line| line == "wasmill_sdk::job::Job::serve") {
        lines.clear();
    }
    lines
}

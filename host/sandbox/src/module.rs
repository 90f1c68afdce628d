//! Compiles modules, loads what was compiled, and checks that it can be run.

use std::cell::OnceCell;
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{Read, Seek};
use std::os::fd::AsRawFd;

use wasmill_job::{Cause, Fault, Function, Manifest, ModuleKind};
use wasmtime::component::Component;
use wasmtime::{
    Config, Engine, ExternType, InstancePre, Linker, OperatorCost, Precompiled, Store, WasmBacktraceDetails,
};

use crate::state::State;
use crate::{abi, component, wasi};

/// The stack that a thread needs to run guests: a map's, its combiner's and its partitioner's at once.
pub const STACK_BYTES: usize = 4 * GUEST_STACK_BYTES;
/// What a native program gets on Linux.
const GUEST_STACK_BYTES: usize = 8 << 20;

/// The runtime, and the functions that guests may import.
pub struct Sandbox {
    linker: Linker<State>,
    component_linker: OnceCell<Result<wasmtime::component::Linker<State>, Fault>>,
    /// `wasmtime-wasi` would otherwise start one with threads and sockets of its own.
    runtime: tokio::runtime::Runtime,
}

/// A module that is ready to run.
#[derive(Clone)]
pub struct Module {
    pub(crate) linked: Linked,
    pub(crate) runtime: tokio::runtime::Handle,
    pub(crate) manifest: Manifest,
}

#[derive(Clone)]
pub(crate) enum Linked {
    Core(InstancePre<State>),
    Component(wasmtime::component::InstancePre<State>),
}

const FUNCTIONS: [Function; 5] =
    [Function::Describe, Function::Map, Function::Combine, Function::Reduce, Function::Partition];

/// Compiles a module to native code, for [`Sandbox::load`]. Nothing meters this: confine it.
///
/// Only an interpreter may be a component, since the host guards no more of that interface than Python's uses.
pub fn compile(name: &str, wasm: &[u8], is_interpreter: bool) -> Result<Vec<u8>, Fault> {
    let invalid = |error: wasmtime::Error| unusable(format!("{name} is not valid WebAssembly: {}", error.root_cause()));
    match wasm {
        [0, b'a', b's', b'm', _, _, 1, 0, ..] if is_interpreter => {
            engine()?.precompile_component(wasm).map_err(invalid)
        }
        [0, b'a', b's', b'm', _, _, 1, 0, ..] => {
            Err(unusable(format!("{name} is a WebAssembly component, not a core module")))
        }
        [0, b'a', b's', b'm', ..] => engine()?.precompile_module(wasm).map_err(invalid),
        _ => Err(unusable(format!("{name} is not a WebAssembly module"))),
    }
}

/// Differs between any two compilers, settings or processors whose code is not interchangeable.
pub fn compiler_fingerprint() -> Result<u64, Fault> {
    let mut hasher = DefaultHasher::new();
    engine()?.precompile_compatibility_hash().hash(&mut hasher);
    Ok(hasher.finish())
}

impl Sandbox {
    /// A sandbox with no modules.
    pub fn new() -> Result<Sandbox, Fault> {
        let mut linker = Linker::new(&engine()?);
        wasi::link(&mut linker).and_then(|()| abi::link(&mut linker)).map_err(grids_fault)?;
        Ok(Sandbox {
            linker,
            component_linker: OnceCell::new(),
            runtime: tokio::runtime::Builder::new_current_thread().build()?,
        })
    }

    /// Loads a module, and checks its imports and exports.
    ///
    /// # Safety
    ///
    /// `compiled` is run as native code. It must hold exactly what [`compile`] returned, and never change.
    #[allow(unsafe_code)]
    pub unsafe fn load(&self, name: &str, mut compiled: File) -> Result<Module, Fault> {
        let engine = self.linker.engine();
        // SAFETY: the caller's promise.
        if let Ok(module) = unsafe { wasmtime::Module::deserialize_open_file(engine, compiled.try_clone()?) } {
            return self.link(name, &module);
        }
        // SAFETY: as above. Wasmtime maps a component only by a path.
        if let Ok(it) = unsafe { Component::deserialize_file(engine, format!("/dev/fd/{}", compiled.as_raw_fd())) } {
            return self.link_component(&it);
        }
        // A file system that is mounted `noexec` allows only a copy to run.
        let mut code = Vec::new();
        compiled.rewind().and_then(|()| compiled.read_to_end(&mut code))?;
        // SAFETY: as above.
        unsafe {
            match Engine::detect_precompiled(&code) {
                Some(Precompiled::Component) => {
                    self.link_component(&Component::deserialize(engine, code).map_err(grids_fault)?)
                }
                _ => self.link(name, &wasmtime::Module::deserialize(engine, code).map_err(grids_fault)?),
            }
        }
    }

    fn link(&self, name: &str, module: &wasmtime::Module) -> Result<Module, Fault> {
        self.check_imports(name, module)?;
        let manifest = read_exports(module).map_err(|lack| unusable(format!("{name} {lack}")))?;
        let linked = self.linker.instantiate_pre(module).map_err(|error| unusable(format!("{name}: {error:#}")))?;
        Ok(Module { linked: Linked::Core(linked), runtime: self.runtime.handle().clone(), manifest })
    }

    fn link_component(&self, code: &Component) -> Result<Module, Fault> {
        let linker = self.component_linker.get_or_init(|| component::linker(code.engine()).map_err(grids_fault));
        let linked = linker.as_ref().map_err(Fault::clone)?.instantiate_pre(code).map_err(grids_fault)?;
        let manifest = Manifest { functions: FUNCTIONS.into(), ..Manifest::new(ModuleKind::Sdk) };
        Ok(Module { linked: Linked::Component(linked), runtime: self.runtime.handle().clone(), manifest })
    }

    fn check_imports(&self, name: &str, module: &wasmtime::Module) -> Result<(), Fault> {
        let mut store = Store::new(self.linker.engine(), State::new(wasmtime_wasi::WasiCtx::builder().build_p1()));
        let Some(import) = module.imports().find(|import| self.linker.get_by_import(&mut store, import).is_none())
        else {
            return Ok(());
        };
        let (from, what, abi) = (import.module(), import.name(), wasmill_abi::MODULE);
        Err(unusable(if from.starts_with("wasmill_v") && from != abi {
            format!("{name} was built for the ABI {from}, and this Wasmill has {abi}")
        } else {
            format!(
                "{name} imports `{what}` from `{from}`, which does not exist here; only WASI preview 1 and {abi} do"
            )
        }))
    }
}

impl Module {
    /// What its exports show. If it has [`Function::Describe`], that has the last word.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    pub(crate) fn engine(&self) -> &Engine {
        match &self.linked {
            Linked::Core(linked) => linked.module().engine(),
            Linked::Component(linked) => linked.engine(),
        }
    }
}

fn read_exports(module: &wasmtime::Module) -> Result<Manifest, String> {
    let exports = |name: &str| match module.get_export(name) {
        None => Ok(false),
        Some(ExternType::Func(ty)) if ty.params().len() + ty.results().len() == 0 => Ok(true),
        Some(_) => Err(format!("exports a `{name}` that is not a function with no parameters and no result")),
    };
    if module.imports().len() > 0 && !matches!(module.get_export("memory"), Some(ExternType::Memory(_))) {
        return Err("does not export its `memory`".to_owned());
    }
    if exports("_start")? && !module.imports().any(|import| import.module() == wasmill_abi::MODULE) {
        return Ok(Manifest::new(ModuleKind::Stream));
    }
    exports("_initialize")?;
    let mut manifest = Manifest::new(ModuleKind::Sdk);
    for function in FUNCTIONS {
        manifest.functions.extend(exports(&function.to_string())?.then_some(function));
    }
    if manifest.functions.is_empty() {
        return Err("exports neither `map`, as an SDK module does, nor `_start`, as a WASI command does".to_owned());
    }
    Ok(manifest)
}

fn engine() -> Result<Engine, Fault> {
    // These call into the runtime, and take far longer than the one unit that they would cost.
    let costs = OperatorCost { MemoryGrow: 255, TableGrow: 255, RefFunc: 20, ..OperatorCost::default() };
    let mut config = Config::new();
    config
        .consume_fuel(true)
        .operator_cost(costs)
        .cranelift_nan_canonicalization(true)
        .relaxed_simd_deterministic(true)
        .wasm_memory64(false)
        .wasm_backtrace_details(WasmBacktraceDetails::Enable)
        .native_unwind_info(false)
        .max_wasm_stack(GUEST_STACK_BYTES)
        .async_stack_size(GUEST_STACK_BYTES);
    Engine::new(&config).map_err(grids_fault)
}

fn unusable(sentence: String) -> Fault {
    Cause::Unusable(sentence).into()
}

pub(crate) fn grids_fault(error: wasmtime::Error) -> Fault {
    Fault::Grid(format!("{error:#}"))
}

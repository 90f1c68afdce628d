//! The process that handles a tenant's bytes. It gives up its rights first, then does as its node says.

#[cfg(target_os = "linux")]
mod confine;
mod input;
mod supplies;
mod unpack;

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::rc::Rc;

use wasmill_engine::Engine;
use wasmill_job::Fault;

use self::supplies::{Loader, TaskSupplies};
use crate::protocol::{Access, Channel, Order, Request};

/// The argument that asks the node's program to be an executor.
pub const COMMAND: &str = "executor";

/// Serves the node on standard input until it hangs up. Call this before starting any thread.
pub fn serve() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    confine::close_inherited_files();
    let channel = Channel(io::stdin().as_fd().try_clone_to_owned()?.into());
    let (access, _): (Access, _) = channel.receive()?;
    #[cfg(target_os = "linux")]
    let confined = confine::confine(&access)?;
    #[cfg(not(target_os = "linux"))]
    let confined = false;
    channel.send(&confined, &[])?;
    keep_freed_memory();
    let thread =
        std::thread::Builder::new().stack_size(wasmill_sandbox::STACK_BYTES).spawn(move || obey(&Rc::new(channel)))?;
    thread.join().map_err(|_| io::Error::other("the executor panicked"))?
}

fn obey(channel: &Rc<Channel>) -> io::Result<()> {
    let (mut engine, loader) = (Engine::default(), Loader::default());
    loop {
        let (order, mut files) = channel.receive()?;
        let mut file = || files.pop().ok_or(io::ErrorKind::InvalidInput);
        match order {
            Order::Compile { name, is_interpreter } => {
                let (mut code, mut wasm) = (file()?, Vec::new());
                file()?.read_to_end(&mut wasm)?;
                let compiled = wasmill_sandbox::compile(&name, &wasm, is_interpreter);
                channel.send(&compiled.and_then(|compiled| code.write_all(&compiled).map_err(Fault::from)), &[])?;
            }
            Order::Unpack { name, into, limit } => channel.send(&unpack::unpack(&name, file()?, &into, limit), &[])?,
            Order::Run(assignment) => {
                let supplies = TaskSupplies::new(channel, &loader, &assignment, file()?);
                let mut result = engine.run(&assignment.task, &supplies);
                result.iter_mut().for_each(|report| report.usage.peak_process_memory = peak_memory());
                if result.is_err() {
                    channel.send(&Request::Burnt(supplies.fuel.get().0), &[])?;
                }
                channel.send(&Request::Done(Box::new(result)), &[])?;
            }
        }
    }
}

/// Parquet's reader frees each page that it has decoded, and to get memory back from the kernel costs as much as decoding.
#[allow(unsafe_code)]
fn keep_freed_memory() {
    #[cfg(target_env = "gnu")]
    for (setting, bytes) in [(libc::M_MMAP_THRESHOLD, 16 << 20), (libc::M_TRIM_THRESHOLD, 32 << 20)] {
        // SAFETY: it only changes when the allocator asks the kernel, and no other thread is running yet.
        unsafe { libc::mallopt(setting, bytes) };
    }
}

#[allow(unsafe_code)]
fn peak_memory() -> u64 {
    // SAFETY: zeros are a valid `rusage`, and the call only writes to it.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &raw mut usage);
        usage
    };
    usage.ru_maxrss as u64 * if cfg!(target_os = "macos") { 1 } else { 1024 }
}

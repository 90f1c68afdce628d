//! The clocks, random numbers, environment and exit.

use wasmill_job::{Cause, Fault};
use wasmtime::component::Linker;
use wasmtime_wasi::cli::WasiCliView;
use wasmtime_wasi::p2::bindings::cli::environment::Host as _;
use wasmtime_wasi::p2::bindings::clocks::wall_clock::Datetime;

use super::streams::ready;
use super::{Host, interface};
use crate::state::State;
use crate::wasi::time::{self, Clock, TICK_NANOS};
use crate::wasi::{charge_for_environment, fill_random};

const NANOS_PER_SECOND: u64 = 1_000_000_000;
/// Python asks for 256 at a time.
const MAX_RANDOM_BYTES: u64 = 1 << 20;

pub fn link(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    let date =
        |nanos| Ok((Datetime { seconds: nanos / NANOS_PER_SECOND, nanoseconds: (nanos % NANOS_PER_SECOND) as u32 },));
    let mut wall = linker.instance(&interface("clocks/wall-clock"))?;
    wall.func_wrap("now", move |mut host: Host, ()| date(time::read(host.data_mut().account(), Clock::Wall)))?;
    wall.func_wrap("resolution", move |_: Host, ()| date(TICK_NANOS))?;

    let mut steady = linker.instance(&interface("clocks/monotonic-clock"))?;
    steady.func_wrap("now", |mut host: Host, ()| Ok((time::read(host.data_mut().account(), Clock::Steady),)))?;
    steady.func_wrap("resolution", |_: Host, ()| Ok((TICK_NANOS,)))?;
    // A timer has run out as soon as it is set.
    steady.func_wrap("subscribe-duration", |mut host: Host, (nanos,): (u64,)| {
        time::pass(host.data_mut().account(), nanos);
        ready()
    })?;
    steady.func_wrap("subscribe-instant", |mut host: Host, (instant,): (u64,)| {
        let account = host.data_mut().account();
        time::pass(account, instant.saturating_sub(time::now(account, Clock::Steady)));
        ready()
    })?;

    let mut random = linker.instance(&interface("random/random"))?;
    random.func_wrap("get-random-bytes", |mut host: Host, (len,): (u64,)| {
        if len > MAX_RANDOM_BYTES {
            return Err(Fault::from(Cause::Trap("it asked for more than 1 MiB of random bytes at once".into())).into());
        }
        let mut bytes = vec![0; len as usize];
        fill_random(host.data_mut().account(), &mut bytes)?;
        Ok((bytes,))
    })?;
    random.func_wrap("get-random-u64", |mut host: Host, ()| {
        let mut bytes = [0; 8];
        fill_random(host.data_mut().account(), &mut bytes)?;
        Ok((u64::from_le_bytes(bytes),))
    })?;

    linker.instance(&interface("cli/environment"))?.func_wrap("get-environment", |mut host: Host, ()| {
        charge_for_environment(host.data_mut().account())?;
        Ok((host.data_mut().wasi.cli().get_environment()?,))
    })?;
    linker.instance(&interface("cli/exit"))?.func_wrap(
        "exit",
        |_: Host, (status,): (Result<(), ()>,)| -> wasmtime::Result<()> {
            Err(Fault::from(Cause::Exit(status.is_err().into())).into())
        },
    )
}

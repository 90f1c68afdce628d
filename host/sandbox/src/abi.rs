//! The imports of SDK modules.

use wasmill_abi::{Batch, Entry, Header, MODULE, Malformed};
use wasmill_job::{Cause, Failure, Fault};
use wasmtime::{Caller, Linker};

use crate::malformed;
use crate::state::{Call, Link, Reading, State};

/// Enough for a traceback.
const MAX_MESSAGE_BYTES: usize = 8 << 10;

pub fn link(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    linker.func_wrap(MODULE, "read", |mut caller: Caller<State>, buffer, capacity, header| {
        Ok(read(Call::of(&mut caller)?, buffer, capacity, header)?)
    })?;
    linker.func_wrap(MODULE, "emit", |mut caller: Caller<State>, bytes, len, entries, count, name, name_len| {
        Ok(emit(Call::of(&mut caller)?, (bytes, len), (entries, count), (name, name_len))?)
    })?;
    linker.func_wrap(MODULE, "count", |mut caller: Caller<State>, name, len, amount: i64| {
        let call = Call::of(&mut caller)?;
        Ok(call.link.account.count(&text_at(&call, name, len)?, amount)?)
    })?;
    linker.func_wrap(MODULE, "fail", |mut caller: Caller<State>, message, len| -> wasmtime::Result<()> {
        Err(failure(&text_at(&Call::of(&mut caller)?, message, len)?).into())
    })?;
    Ok(())
}

/// After a zero byte, a message may give the guest's own stack.
pub fn failure(message: &str) -> Fault {
    let (message, stack) = message.rsplit_once('\0').unwrap_or((message, ""));
    Failure { stack: stack.lines().map(str::to_owned).collect(), ..Cause::Error(message.to_owned()).into() }.into()
}

pub fn read(mut call: Call, buffer: u32, capacity: u32, header_at: u32) -> Result<u32, Fault> {
    let buffer = call.range(buffer, capacity, 1)?;
    if call.link.reading != Reading::Offered {
        // Should the source fail, no record is to blame.
        call.link.reading = Reading::NotBegun;
        if !call.link.source.advance()? {
            call.write(header_at, &Header::EARLIER.to_le_bytes())?;
            call.link.reading = Reading::Delivered(header_at);
            return Ok(0);
        }
        call.link.reading = Reading::Offered;
    }
    let (batch, origin) = (call.link.source.batch(), call.link.source.origin());
    let size = batch.delivered_size(origin);
    if size <= buffer.len() {
        let header = batch.deliver(origin, &mut call.memory[buffer]);
        call.write(header_at, header.encode().as_flattened())?;
        call.link.reading = Reading::Delivered(header_at);
    }
    Ok(size as u32)
}

fn emit(call: Call, bytes: (u32, u32), entries: (u32, u32), name: (u32, u32)) -> Result<(), Fault> {
    let outside = |_| malformed(Malformed("it lies outside the module's memory"));
    let batch = Batch {
        bytes: &call.memory[call.range(bytes.0, bytes.1, 1).map_err(outside)?],
        entries: call.memory[call.range(entries.0, entries.1, Entry::SIZE).map_err(outside)?].as_chunks().0,
    };
    let output = text_at(&call, name.0, name.1)?;
    Link::emit(call.link.account, call.link.sink, batch, &output)
}

fn text_at(call: &Call, address: u32, len: u32) -> Result<String, Fault> {
    Ok(text(&call.memory[call.range(address, len, 1)?]))
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_MESSAGE_BYTES)]).into_owned()
}

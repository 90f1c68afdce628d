//! The imports, answered within this process.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ptr::NonNull;

use wasmill_abi::{Batch, Header};

thread_local! {
    static CHANNEL: Cell<Option<NonNull<dyn Channel>>> = Cell::default();
    pub static WORLD: RefCell<World> = RefCell::default();
}

/// Where a natively compiled function gets its records, and where it puts them.
pub trait Channel {
    /// As the ABI's `read`: the size of the next batch, which is delivered if it fits; 0 at the end.
    fn read(&mut self, buffer: &mut [u8], header: &mut Header) -> usize;

    /// As the ABI's `emit`.
    fn emit(&mut self, batch: Batch, output: &str);
}

/// All that a function can see or change, but for its records.
#[derive(Default)]
pub struct World {
    pub variables: BTreeMap<String, String>,
    pub files: BTreeMap<String, Vec<u8>>,
    pub counters: BTreeMap<String, i64>,
    pub log: String,
    pub nanos: u64,
    pub draws: u64,
}

/// Connects `read` and `emit` to `channel` while `run` runs.
pub fn connect<T>(channel: &mut dyn Channel, run: impl FnOnce() -> T) -> T {
    struct Connection(Option<NonNull<dyn Channel>>);
    impl Drop for Connection {
        fn drop(&mut self) {
            CHANNEL.set(self.0);
        }
    }
    // SAFETY: this changes only the lifetime, and the pointer is withdrawn before that ends.
    let channel = unsafe { std::mem::transmute::<NonNull<dyn Channel + '_>, NonNull<dyn Channel>>(channel.into()) };
    let _connection = Connection(CHANNEL.replace(Some(channel)));
    run()
}

pub fn read(buffer: &mut [u8], header: &Cell<Header>) -> usize {
    let mut delivered = header.get();
    let size = with_channel(|channel| channel.read(buffer, &mut delivered));
    header.set(delivered);
    size
}

pub fn emit(batch: Batch, output: &str) {
    with_channel(|channel| channel.emit(batch, output));
}

pub fn count(name: &str, amount: i64) {
    WORLD.with_borrow_mut(|world| *world.counters.entry(name.to_owned()).or_default() += amount);
}

#[cold]
pub fn fail(message: &str) -> ! {
    panic!("{message}")
}

/// The test runner reports them.
pub fn report_panics() {}

pub fn log(text: &str) {
    WORLD.with_borrow_mut(|world| world.log.push_str(text));
}

pub fn variable(name: &str) -> Option<String> {
    WORLD.with_borrow(|world| world.variables.get(name).cloned())
}

pub fn read_file(path: &str) -> Option<Vec<u8>> {
    WORLD.with_borrow(|world| world.files.get(path).cloned())
}

pub fn random(bytes: &mut [u8]) {
    WORLD.with_borrow_mut(|world| {
        bytes.fill_with(|| {
            let mut hasher = DefaultHasher::new();
            world.draws += 1;
            world.draws.hash(&mut hasher);
            hasher.finish() as u8
        });
    });
}

pub fn now() -> u64 {
    WORLD.with_borrow(|world| world.nanos)
}

fn with_channel<T>(act: impl FnOnce(&mut dyn Channel) -> T) -> T {
    let mut channel = CHANNEL.take().expect("only a running function has an exchange");
    // SAFETY: `connect` keeps the channel alive and untouched, and we have taken the only pointer.
    let result = act(unsafe { channel.as_mut() });
    CHANNEL.set(Some(channel));
    result
}

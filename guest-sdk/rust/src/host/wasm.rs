//! The imports: Wasmill's for records, and WASI's for the rest.
//!
//! WASI is called directly because `wasm32-unknown-unknown`'s standard library does not.
#![allow(unsafe_code)]

use std::cell::Cell;

use wasmill_abi::{Batch, Header};

mod wasmill {
    #[link(wasm_import_module = "wasmill_v1")]
    unsafe extern "C" {
        pub fn read(buffer: *mut u8, capacity: usize, header: *mut wasmill_abi::Header) -> usize;
        pub fn emit(bytes: *const u8, len: usize, entries: *const u8, count: usize, name: *const u8, name_len: usize);
        pub fn count(name: *const u8, len: usize, amount: i64);
        pub fn fail(message: *const u8, len: usize);
    }
}

mod wasi {
    pub const STDERR: u32 = 2;
    /// The one preopened folder.
    pub const SIDE_FILES: u32 = 3;
    pub const RIGHT_TO_READ: u64 = 1 << 1;
    pub const REGULAR_FILE: u8 = 4;

    #[repr(C)]
    pub struct Buffer(pub *mut u8, pub usize);

    #[link(wasm_import_module = "wasi_snapshot_preview1")]
    unsafe extern "C" {
        pub fn environ_sizes_get(count: &mut usize, bytes: &mut usize) -> i32;
        pub fn environ_get(pointers: *mut *mut u8, bytes: *mut u8) -> i32;
        pub fn path_open(
            folder: u32,
            lookup: u32,
            path: *const u8,
            path_len: usize,
            open_flags: u32,
            rights: u64,
            inherited_rights: u64,
            flags: u32,
            fd: &mut u32,
        ) -> i32;
        pub fn fd_filestat_get(fd: u32, stat: &mut [u64; 8]) -> i32;
        pub fn fd_read(fd: u32, buffers: &Buffer, count: usize, read: &mut usize) -> i32;
        pub fn fd_write(fd: u32, buffers: &Buffer, count: usize, written: &mut usize) -> i32;
        pub safe fn fd_close(fd: u32) -> i32;
        pub fn random_get(bytes: *mut u8, len: usize) -> i32;
        pub fn clock_time_get(clock: u32, precision: u64, nanos: &mut u64) -> i32;
    }
}

pub fn read(buffer: &mut [u8], header: &Cell<Header>) -> usize {
    // SAFETY: the host writes only within the buffer and the header.
    unsafe { wasmill::read(buffer.as_mut_ptr(), buffer.len(), header.as_ptr()) }
}

pub fn emit(Batch { bytes, entries }: Batch, output: &str) {
    // SAFETY: the host only reads these slices.
    unsafe {
        wasmill::emit(
            bytes.as_ptr(),
            bytes.len(),
            entries.as_ptr().cast(),
            entries.len(),
            output.as_ptr(),
            output.len(),
        );
    }
}

pub fn count(name: &str, amount: i64) {
    // SAFETY: the host only reads the name.
    unsafe { wasmill::count(name.as_ptr(), name.len(), amount) }
}

#[cold]
pub fn fail(message: &str) -> ! {
    // SAFETY: the host only reads the message.
    unsafe { wasmill::fail(message.as_ptr(), message.len()) };
    std::arch::wasm32::unreachable()
}

pub fn report_panics() {
    std::panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(|place| format!(" at {place}")).unwrap_or_default();
        fail(&format!("panicked{place}: {}", panic.payload_as_str().unwrap_or("no message")))
    }));
}

pub fn log(text: &str) {
    // SAFETY: the host only reads the text. It takes all of it at once.
    unsafe { wasi::fd_write(wasi::STDERR, &wasi::Buffer(text.as_ptr().cast_mut(), text.len()), 1, &mut 0) };
}

pub fn variable(name: &str) -> Option<String> {
    thread_local!(static ENVIRONMENT: String = environment());
    ENVIRONMENT
        .with(|all| all.split('\0').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=')).map(str::to_owned))
}

pub fn read_file(path: &str) -> Option<Vec<u8>> {
    let (mut fd, mut stat) = (0, [0; 8]);
    // SAFETY: the host reads the path, and writes only through the two references.
    let opened = unsafe {
        wasi::path_open(wasi::SIDE_FILES, 0, path.as_ptr(), path.len(), 0, wasi::RIGHT_TO_READ, 0, 0, &mut fd) == 0
            && wasi::fd_filestat_get(fd, &mut stat) == 0
    };
    if !opened {
        return None;
    }
    let [_, _, file_type, _, size, ..] = stat;
    let mut content = vec![0; usize::try_from(size).unwrap_or(usize::MAX)];
    let (mut rest, mut read) = (&mut content[..], 0);
    // SAFETY: the host writes only within `rest`.
    while unsafe { wasi::fd_read(fd, &wasi::Buffer(rest.as_mut_ptr(), rest.len()), 1, &mut read) } == 0 && read > 0 {
        rest = &mut rest[read..];
    }
    wasi::fd_close(fd);
    (rest.is_empty() && file_type as u8 == wasi::REGULAR_FILE).then_some(content)
}

pub fn random(bytes: &mut [u8]) {
    // SAFETY: the host writes only within `bytes`.
    unsafe { wasi::random_get(bytes.as_mut_ptr(), bytes.len()) };
}

pub fn now() -> u64 {
    let mut nanos = 0;
    // SAFETY: the host writes only through the reference.
    unsafe { wasi::clock_time_get(0, 0, &mut nanos) };
    nanos
}

fn environment() -> String {
    let (mut count, mut len) = (0, 0);
    // SAFETY: the host writes only through the references.
    unsafe { wasi::environ_sizes_get(&mut count, &mut len) };
    let (mut pointers, mut bytes) = (vec![std::ptr::null_mut(); count], vec![0; len]);
    // SAFETY: both buffers have the sizes that the host asked for.
    unsafe { wasi::environ_get(pointers.as_mut_ptr(), bytes.as_mut_ptr()) };
    String::from_utf8(bytes).unwrap_or_default()
}

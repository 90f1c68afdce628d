//! What a host and a guest must agree on, byte for byte: `docs/abi.md` as code.
//!
//! Both sides are built from this crate, and it knows neither wasmtime nor any SDK.

mod batch;
mod field;
pub mod partition;
mod row;
pub mod tagged;

#[cfg(not(target_family = "wasm"))]
pub mod json;
#[cfg(not(target_family = "wasm"))]
pub mod number;
#[cfg(not(target_family = "wasm"))]
pub mod text;

pub use batch::{Batch, BatchBuffer, Entry, Header, Origin, Span};
pub use field::{Field, Kind, Malformed, push_varint, read_varint};
pub use row::Row;

/// The import module of this version of the ABI.
pub const MODULE: &str = "wasmill_v1";

/// The most bytes in one record: an input line, or a key and its value together.
pub const MAX_RECORD_BYTES: usize = 128 << 20;

/// Whether a named output may be called this: it must make a plain folder beside the parts.
pub fn is_output_name(name: &str) -> bool {
    let plain = name.chars().all(|c| c.is_alphanumeric() || "-_.=".contains(c));
    plain && name.len() <= 128 && !name.starts_with(['.', '_']) && !name.starts_with("part-")
}

/// The environment variable that tells `partition` how many parts there are. The map of a map-only job has it as 0.
pub const PARTS_VARIABLE: &str = "WASMILL_PARTS";

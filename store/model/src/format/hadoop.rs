//! How a Hadoop Streaming job reads and writes.

use bstr::BString;
use serde::{Deserialize, Serialize};

/// How input becomes the keys and values that Hadoop's input formats give a mapper.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Writables {
    /// The byte that ends a line's key. Without one, its key is its offset.
    pub separator: Option<u8>,
    /// Otherwise a record is just its value.
    pub has_key: bool,
    /// Whether each is as Java serialises it, and not as it prints it.
    pub is_raw: bool,
}

/// How Hadoop's output formats write.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HadoopOutput {
    /// What follows the key in a line.
    pub separator: BString,
    /// Whether keys and values are `BytesWritable`, and not `Text`.
    pub is_binary: bool,
    /// Whether a task with no records writes no part.
    pub is_lazy: bool,
}

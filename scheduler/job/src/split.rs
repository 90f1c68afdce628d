//! The share of one file that a task reads.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use wasmill_model::format::Reading;
use wasmill_model::{Hash, InputFile};

/// The records of a file that start within a range of its bytes. The last may end beyond it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Split {
    /// The whole file, whose version covers whatever is read outside the range.
    pub file: Arc<InputFile>,
    /// The range.
    pub range: Range<u64>,
    /// How many bytes of records each of those is taken for.
    pub expansion: u8,
    /// Whether it was cut short for a sample, so that no other split goes on from its end.
    pub is_sample: bool,
    /// Where to find it, if the range is of what another task has decoded.
    pub decoded: Option<Arc<Decoded>>,
}

/// Some of a file that has been decoded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Decoded {
    /// The task that did so: its place in its stage, and its hash.
    pub task: (u32, Hash),
    /// Which of the pieces in its segment.
    pub pieces: Range<u32>,
    /// How many of the file's lines or records come before them.
    pub before: u64,
}

impl Split {
    /// What opening a split costs, as the bytes that could be mapped in the same time.
    pub const OVERHEAD: u64 = 2048;

    /// All of a file.
    pub fn whole(file: InputFile, reading: &Reading) -> Split {
        let (range, expansion) = (0..file.file.len, reading.expansion(&file));
        Split { file: Arc::new(file), range, expansion, is_sample: false, decoded: None }
    }

    /// The bytes in its range.
    pub fn size(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// The bytes that its records are taken to have.
    pub fn load(&self) -> u64 {
        self.size().saturating_mul(self.expansion.into())
    }

    /// A measure of the work of mapping it.
    pub fn weight(&self) -> u64 {
        self.load().saturating_add(Split::OVERHEAD)
    }
}

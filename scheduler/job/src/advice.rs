//! What a job that has ended could have done better, as its user is told.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use wasmill_model::Use;

use crate::{Limits, Usage};

/// A way in which a job was wasteful.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Advice {
    /// What a program decides by.
    pub pattern: Pattern,
    /// What was seen, with its figures.
    pub finding: String,
    /// What to do about it.
    pub remedy: String,
}

/// The kinds of waste that are looked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs, reason = "see `title`")]
pub enum Pattern {
    HotKey,
    NoCombiner,
    IdleCombiner,
    OneReducer,
    TinyOutputs,
    LargeSideFiles,
    Unsplit,
    NearLimit,
}

/// For each limit, the task that came closest to its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Margins {
    /// `--fuel`.
    pub fuel: Use,
    /// `--memory`, in bytes.
    pub memory: Use,
    /// `--timeout`, in seconds.
    pub timeout: Use,
    /// `--max-output`, in bytes.
    pub output: Use,
    /// `--max-scratch`, in bytes.
    pub scratch: Use,
}

impl Pattern {
    /// In a few words.
    pub fn title(self) -> &'static str {
        match self {
            Pattern::HotKey => "A hot key",
            Pattern::NoCombiner => "An aggregation with no combiner",
            Pattern::IdleCombiner => "A combiner that does not shrink",
            Pattern::OneReducer => "One reducer for a large output",
            Pattern::TinyOutputs => "Many tiny outputs",
            Pattern::LargeSideFiles => "Side files larger than the input",
            Pattern::Unsplit => "Input that cannot be split",
            Pattern::NearLimit => "A limit nearly reached",
        }
    }
}

impl Margins {
    /// Takes in a task that has finished.
    pub fn note(&mut self, usage: &Usage, seconds: f64, limits: &Limits) {
        for (closest, used, of) in [
            (&mut self.fuel, usage.fuel as f64, limits.fuel as f64),
            (&mut self.memory, usage.peak_guest_memory as f64, limits.memory.0 as f64),
            (&mut self.timeout, seconds, limits.timeout.as_secs_f64()),
            (&mut self.output, usage.output_bytes as f64, limits.output.0 as f64),
            (
                &mut self.scratch,
                usage.shuffle_bytes.saturating_add(usage.spilled_bytes) as f64,
                limits.scratch.0 as f64,
            ),
        ] {
            if (Use { used, of }.share(), of) > (closest.share(), closest.of) {
                *closest = Use { used, of };
            }
        }
    }

    /// Each with its flag, and as `so much of so much`.
    pub fn described(&self) -> [(&'static str, Use, String); 5] {
        let fuel: fn(f64) -> String = |it| format!("{:#}", wasmill_model::Fuel(it as u64));
        let size: fn(f64) -> String = |it| wasmill_model::Size(it as u64).to_string();
        [
            ("--fuel", self.fuel, fuel),
            ("--memory", self.memory, size),
            ("--timeout", self.timeout, |it| format!("{it:.1} s")),
            ("--max-output", self.output, size),
            ("--max-scratch", self.scratch, size),
        ]
        .map(|(flag, it, show)| (flag, it, format!("{} of {}", show(it.used), show(it.of))))
    }
}

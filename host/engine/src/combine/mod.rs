//! Shrinks a map's output before the shuffle, and stops trying where it does not shrink.

mod folded;
mod guest;
mod native;
mod table;

pub use folded::Folded;
pub use guest::GuestCombiner;
pub use native::{Folds, NativeCombiner};
pub use table::Table;
use wasmill_abi::number::{Fold, Number};
use wasmill_abi::{Batch, Field, Span, text};
use wasmill_job::{Cause, Failure, Fault, Function, Native, Place};

/// A trial is made on this fraction of the combining buffer.
const TRIAL_DIVISOR: usize = 16;

/// Combining costs about a tenth of what shuffling and sorting a record does, so it must save more.
fn is_worthwhile(before: u64, after: u64) -> bool {
    after * 10 < before * 9
}

/// Judges a trial, which is so short that even keys that will repeat often have seldom done so yet.
fn is_promising(before: u64, after: u64) -> bool {
    after * 100 < before * 99
}

fn fold_of(native: Native) -> Fold {
    match native {
        Native::Sum | Native::Count => Fold::Sum,
        Native::Min => Fold::Min,
        Native::Max => Fold::Max,
    }
}

#[inline(always)]
fn number_in(batch: Batch, key: Span, value: Span) -> Result<Number, Fault> {
    #[cold]
    fn not_a_number(batch: Batch, key: Span, value: Span) -> Fault {
        failure(batch.field(key), &format_args!("its value {} is not a number", text::excerpt(batch.field(value))))
    }
    match Number::read(batch.field(value)) {
        Some(number) => Ok(number),
        None => Err(not_a_number(batch, key, value)),
    }
}

#[cold]
pub fn failure(key: Field, problem: &dyn std::fmt::Display) -> Fault {
    let place = Place::Keys(text::excerpt(key), text::excerpt(key));
    Failure { function: Some(Function::Combine), place: Some(place), ..Cause::Error(problem.to_string()).into() }.into()
}

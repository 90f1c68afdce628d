//! Write Wasmill jobs in Rust. `docs/rust-sdk.md` is the guide.
//!
//! ```
//! use wasmill_sdk::{Combiner, Emitter, Job, Line, Result};
//!
//! fn map(line: Line, out: &mut Emitter) -> Result {
//!     for word in line.words() {
//!         out.emit(word, 1);
//!     }
//!     Ok(())
//! }
//!
//! wasmill_sdk::job!(Job::map(map).combiner(Combiner::Sum));
//!
//! # fn main() -> Result {
//! let outcome = wasmill_sdk::testing::Test::new(job()).input("to be or not to be").run()?;
//! assert_eq!(outcome.output, "be\t2\nnot\t1\nor\t1\nto\t2\n");
//! # Ok(())
//! # }
//! ```

mod decode;
mod emitter;
mod encode;
mod exchange;
mod host;
mod input;
mod job;
mod row;
mod scan;
mod serde_types;
mod task;
#[cfg(not(target_family = "wasm"))]
pub mod testing;
mod text;

pub use decode::{Decode, FromValue};
pub use emitter::Emitter;
pub use encode::{Encode, Shape, Sorted, SortedBy, Value};
pub use input::{Key, Line, Values};
pub use job::{Combiner, Function, Job, Map, MapRows, Order, Reduce};
pub use row::{Cell, Members, Object, Row};
pub use serde_types::Serde;
pub use task::{count, log, now, param, random, side_file};
pub use text::{Fields, Text, Words};
pub use wasmill_abi::tagged;

/// The guide's examples are compiled with the tests.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust-sdk.md")]
struct Guide;

/// Any error. Returning one from a job's function ends the job with its message.
pub type Error = Box<dyn std::error::Error>;

/// What a job's functions return.
pub type Result<T = ()> = std::result::Result<T, Error>;

/// Makes this crate a Wasmill module that runs the given [`Job`], and defines `job()` for tests.
#[macro_export]
macro_rules! job {
    ($job:expr) => {
        /// The job that this module runs.
        pub fn job() -> $crate::Job {
            $job
        }

        #[cfg(target_family = "wasm")]
        const _: () = {
    $crate::job!(@export "describe" Describe);
    $crate::job!(@export "map" Map);
    $crate::job!(@export "combine" Combine);
    $crate::job!(@export "reduce" Reduce);
    $crate::job!(@export "partition" Partition);
        };
    };
    (@export $name:literal $function:ident) => {
        const _: () = {
            #[unsafe(export_name = $name)]
            extern "C" fn export() {
                $crate::Job::serve(job, $crate::Function::$function)
            }
        };
    };
}

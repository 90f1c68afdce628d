//! How a job's files are to be read and written. Only settings: `wasmill-formats` acts on them.

mod filter;
mod hadoop;
mod reading;
mod writing;

pub use filter::Condition;
pub use hadoop::{HadoopOutput, Writables};
pub use reading::{Charset, Codec, Cutting, Delimiter, Format, Mark, Reading, Survey, extension};
pub use writing::{Column, ColumnType, Compression, OutputFormat, Schema, Writing};

/// Has enums be spelled in TOML and JSON as their flags are.
macro_rules! spelled_by_name {
    ($($choice:ty),*) => {$(
        impl std::fmt::Display for $choice {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                clap::ValueEnum::to_possible_value(self).map_or(Ok(()), |value| f.write_str(value.get_name()))
            }
        }

        impl std::str::FromStr for $choice {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let all = <Self as clap::ValueEnum>::value_variants().iter().map(Self::to_string);
                clap::ValueEnum::from_str(text, true).map_err(|_| format!("expected one of {}", Vec::from_iter(all).join(", ")))
            }
        }

        crate::stored_as_spelled!($choice);
    )*};
}

spelled_by_name!(Format, OutputFormat, Compression);
crate::stored_as_spelled!(Charset, Delimiter, Mark, Schema, Condition);

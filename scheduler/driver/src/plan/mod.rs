//! The choices that Hadoop leaves to its users. Each depends on the job and its data alone, never
//! on the machines, so that a laptop and a grid write the same parts.

pub mod formats;
pub mod hadoop;
mod partitions;
mod reducers;
mod roles;
mod scale;
mod side_files;
mod splits;

pub use partitions::select;
pub use reducers::bucket_ranges;
pub use roles::{Modules, Named, Roles};
pub use scale::{MAX_REDUCERS, Scale, Tuning};
pub use side_files::{SideFiles, side_files};
pub use splits::{cut, cut_at, group, map_inputs, samples};

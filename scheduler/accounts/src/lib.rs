//! Users, groups, and the ways in which users prove who they are. Knows nothing of what they give access to.
//!
//! Nothing here decides who may ask for what. The coordinator's operations do.

pub mod audit;
pub mod groups;
pub mod passwords;
pub mod sso;
pub mod tokens;
pub mod users;

use wasmill_model::Problem;

/// What the functions here return.
pub type Result<T> = std::result::Result<T, Problem>;

//! The REST API and the console. Each route parses its request, calls one operation of the coordinator, and renders the answer.
//! None decides who may do what.

mod buckets;
mod console;
mod content;
mod extract;
mod guard;
mod jobs;
mod listen;
mod names;
mod people;
mod problem;
mod queues;
mod routes;
mod running;
mod sessions;
mod tighten;

use std::sync::Arc;

pub use listen::{Tls, serve};
use wasmill_coordinator::Coordinator;

type Grid = axum::extract::State<Arc<Coordinator>>;
type Result<T> = std::result::Result<T, problem::Refused>;

//! Runs the real binary, with real executors and real guests. `make test` builds those first.

mod advice;
mod bad_modules;
mod conformance;
mod examples;
mod failures;
mod formats;
mod go;
mod grid;
mod hadoop;
mod inputs;
mod javascript;
mod jobs;
mod limits;
mod processes;
mod properties;
mod python;
mod side_files;
mod site;
mod store;
mod streams;
mod templates;

//! The grid's store and its jobs, with real daemons, QUIC, both databases and the real CLI.

/// Makes two tests of each of these functions of a `Database`.
macro_rules! on_both_databases {
    ($($test:ident),* $(,)?) => {
        mod sqlite {
            $(#[test] fn $test() { super::$test(crate::store::cluster::Database::Sqlite) })*
        }
        mod postgres {
            $(#[test] fn $test() { super::$test(crate::store::cluster::Database::Postgres) })*
        }
    };
}

mod access;
mod accounts;
mod budgets;
mod clients;
mod cluster;
mod console;
mod crashes;
mod daemons;
mod damage;
mod formats;
mod hadoop;
mod job_faults;
mod jobs;
mod model;
mod names;
mod postgres;
mod queues;
mod rest;
mod routes;
mod s3;
mod scripts;
mod sso;
mod transfers;
mod upkeep;

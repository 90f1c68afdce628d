//! The metadata database: SQLite or PostgreSQL, with each query written once.
//!
//! Only a [`Tx`] can write, and its changes count only if no later leader has started.

mod open;
mod query;
mod value;
mod writer;

use std::path::PathBuf;

pub use query::{Conn, Sql};
use sqlx::AnyPool;
use tokio::sync::{mpsc, watch};
pub use value::{Column, Row, Text, Tuple, Values};
use wasmill_model::{Epoch, Problem, Reason};
pub use writer::Tx;

/// Which database to use.
#[derive(Clone, Debug)]
pub enum Location {
    /// A file, which is made if it is missing.
    Sqlite(PathBuf),
    /// A `postgres://` URL.
    Postgres(String),
}

/// The database, held as its leader.
#[derive(Clone)]
pub struct Db {
    readers: AnyPool,
    writer: mpsc::Sender<writer::Request>,
    epoch: Epoch,
    fenced: watch::Receiver<bool>,
}

/// Why the database did not do as asked.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error("the database failed: {0}")]
    Sql(sqlx::Error),
    #[error("the database could not commit: {0}")]
    Commit(String),
    #[error("the database holds a value that this version cannot read")]
    Value,
    #[error("the database could not be brought up to date: {0}")]
    Migrate(sqlx::migrate::MigrateError),
    #[error("the database has format {0}, from a newer Wasmill; it was left as it is")]
    Newer(i64),
    #[error("the database holds another grid, or none")]
    OtherGrid,
    #[error("another coordinator has taken over this database")]
    Fenced,
}

/// What the database's functions return.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Db {
    /// A connection that sees what is committed. Hold it for one operation, and take no second one meanwhile.
    pub async fn read(&self) -> Result<Conn> {
        Ok(Conn(self.readers.acquire().await?))
    }

    /// Waits for the turn to write. Every other writer waits in turn, so await nothing but the database with it.
    pub async fn write(&self) -> Result<Tx> {
        writer::borrow(&self.writer).await
    }

    /// Empties SQLite's log, so that what was deleted is in none of its files. Says whether that could be done now.
    pub async fn scrub(&self) -> Result<bool> {
        let mut conn = self.read().await?;
        if conn.0.backend_name() != "SQLite" {
            return Ok(true);
        }
        Ok(conn.one::<(i64, i64, i64)>(sql!("PRAGMA wal_checkpoint(TRUNCATE)")).await?.0 == 0)
    }

    /// This leader's epoch.
    pub fn epoch(&self) -> Epoch {
        self.epoch
    }

    /// Returns once a write has found that another leader has started.
    pub async fn fenced(&self) {
        _ = self.fenced.clone().wait_for(|&fenced| fenced).await;
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Error {
        Error::Sql(error)
    }
}

/// The cause is for the operator, not for the caller.
impl From<Error> for Problem {
    fn from(error: Error) -> Problem {
        tracing::error!("{error}");
        match error {
            Error::Value => Reason::Internal.because(error),
            _ => Reason::Unavailable.because("the grid's database failed; the coordinator's log has the cause"),
        }
    }
}

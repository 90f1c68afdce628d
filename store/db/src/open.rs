//! Connects, migrates, and becomes the leader.

use std::time::Duration;

use sqlx::any::AnyPoolOptions;
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AnyConnection, AnyPool, AssertSqlSafe, ConnectOptions, Connection, SqlSafeStr};
use wasmill_model::{Epoch, Timestamp};

use crate::{Conn, Db, Error, Location, Result, sql, writer};

/// In PostgreSQL's words, and never edited once released. The position of each, from 1, is its version.
const MIGRATIONS: [(&str, &str); 4] = [
    ("store", include_str!("../migrations/1-store.sql")),
    ("jobs", include_str!("../migrations/2-jobs.sql")),
    ("tenants", include_str!("../migrations/3-tenants.sql")),
    ("buckets", include_str!("../migrations/4-buckets.sql")),
];

/// SQLite runs a thread for each, and reads are short.
const READERS: u32 = 8;

impl Db {
    /// Opens the database and starts a new epoch, which fences any earlier leader.
    ///
    /// Given a grid's `authority`, it refuses any database but that grid's, and leaves it as it is.
    pub async fn open(location: &Location, authority: Option<&[u8]>) -> Result<Db> {
        sqlx::any::install_default_drivers();
        let (url, reading, writing, begin) = match location {
            Location::Sqlite(path) if authority.is_some() && !path.exists() => return Err(Error::OtherGrid),
            Location::Sqlite(path) => (
                SqliteConnectOptions::new().filename(path).create_if_missing(true).to_url_lossy().to_string(),
                "PRAGMA query_only = ON; PRAGMA cache_size = -8192",
                // The log is cut back after a large transaction, so that a restart has little to read.
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -32768;
                 PRAGMA wal_autocheckpoint = 4096; PRAGMA journal_size_limit = 33554432; PRAGMA secure_delete = ON",
                "BEGIN IMMEDIATE",
            ),
            // Every query follows an index. Tables grow faster than their statistics, so say it outright.
            Location::Postgres(url) => (
                url.clone(),
                "SET default_transaction_read_only = on; SET enable_seqscan = off; SET jit = off",
                "SET client_min_messages = warning; SET enable_seqscan = off; SET jit = off;
                 SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'",
                "BEGIN",
            ),
        };
        // A pool would try again for a while, and then report only that time ran out.
        AnyConnection::connect(&url).await?.close().await?;
        let writers = pool(&url, 1, writing)?;
        let mut conn = Conn(writers.acquire().await?);
        if let Some(authority) = authority
            && conn.one::<Vec<u8>>(sql!("SELECT authority FROM grid")).await.ok().as_deref() != Some(authority)
        {
            return Err(Error::OtherGrid);
        }
        migrator(location).run_direct(None, &mut *conn.0, false).await.map_err(|error| match error {
            MigrateError::VersionMissing(version) => Error::Newer(version),
            other => Error::Migrate(other),
        })?;
        // By the clock where it can be, so that nodes also follow a database that was put back from a copy.
        let (epoch, next_id): (Epoch, u64) = conn
            .one(sql!(
                "UPDATE leader SET epoch = CASE WHEN epoch < $1 THEN $1 ELSE epoch + 1 END RETURNING epoch, next_id",
                Timestamp::now().as_second() as u64
            ))
            .await?;
        drop(conn);
        let (writer, fenced) = writer::start(writers, begin, epoch, next_id);
        Ok(Db { readers: pool(&url, READERS, reading)?, writer, epoch, fenced })
    }
}

fn pool(url: &str, connections: u32, set_up: &'static str) -> Result<AnyPool> {
    let options = AnyPoolOptions::new()
        .max_connections(connections)
        .acquire_timeout(Duration::from_secs(10))
        .test_before_acquire(false)
        .idle_timeout(None)
        .max_lifetime(None)
        .after_connect(move |conn, _| Box::pin(async move { sqlx::raw_sql(set_up).execute(conn).await.map(drop) }));
    Ok(options.connect_lazy_with(url.parse::<sqlx::any::AnyConnectOptions>()?.disable_statement_logging()))
}

fn migrator(location: &Location) -> Migrator {
    let migrations = (1..).zip(MIGRATIONS).map(|(version, (name, text))| {
        let text = match location {
            Location::Sqlite(_) => text.replace("BYTEA", "BLOB").replace("/* clustered */", "WITHOUT ROWID"),
            Location::Postgres(_) => text.to_owned(),
        };
        Migration::new(version, name.into(), MigrationType::Simple, AssertSqlSafe(text).into_sql_str(), false)
    });
    Migrator::with_migrations(migrations.collect())
}

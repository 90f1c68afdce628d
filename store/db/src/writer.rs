//! The one write path. A task owns the connection, and lends it to one operation after another, each under a
//! savepoint. Those that were waiting together share a transaction, and so one sync.

use std::ops::{Deref, DerefMut};
use std::time::{Duration, Instant};

use sqlx::AnyPool;
use tokio::sync::{mpsc, oneshot, watch};
use wasmill_model::{Epoch, Timestamp};

use crate::{Conn, Error, Result, Sql, Tuple, sql};

/// The first of a group waits for the last, so a group is cut when it has taken about as long as a few syncs.
const GROUP_TIME: Duration = Duration::from_millis(20);
/// Rows in one `INSERT`.
const ROWS: usize = 128;

pub type Request = oneshot::Sender<Result<Tx>>;
type Waiter = oneshot::Sender<Result<()>>;

/// One operation's turn to write. It sees all earlier operations. Dropping it undoes its changes.
pub struct Tx {
    lent: Option<(Conn, oneshot::Sender<Returned>)>,
    next_id: u64,
    /// When the turn began.
    pub now: Timestamp,
}

struct Returned {
    conn: Conn,
    next_id: u64,
    waiter: Option<Waiter>,
}

struct Writer {
    requests: mpsc::Receiver<Request>,
    begin: &'static str,
    epoch: Epoch,
    next_id: u64,
    waiters: Vec<Waiter>,
}

impl Tx {
    /// Returns once the changes are durable.
    pub async fn commit(mut self) -> Result<()> {
        let (waiter, outcome) = oneshot::channel();
        self.give_back(Some(waiter));
        outcome.await.unwrap_or(Err(Error::Fenced))
    }

    /// The first of `count` numbers that nothing else has had.
    pub fn new_ids(&mut self, count: u64) -> u64 {
        self.next_id += count;
        self.next_id - count
    }

    /// Returns how many rows the statement changed.
    pub async fn run(&mut self, sql: Sql) -> Result<u64> {
        Ok(sql.query().execute(&mut *self.0).await?.rows_affected())
    }

    /// Runs a statement with `IN (..)`, for any number of keys.
    pub async fn run_among<K: Tuple>(&mut self, statement: impl Fn() -> Sql, keys: &[K]) -> Result<u64> {
        let mut changed = 0;
        for sql in Sql::among(statement, keys).collect::<Vec<_>>() {
            changed += self.run(sql).await?;
        }
        Ok(changed)
    }

    /// Runs a statement with `VALUES ..`, for any number of rows.
    pub async fn insert<T: Tuple>(&mut self, text: &'static str, mut rows: &[T]) -> Result<()> {
        // Numbered parameters cost SQLite time by the square of their number, and PostgreSQL takes no others.
        let numbered = self.0.backend_name() != "SQLite";
        while !rows.is_empty() {
            let these;
            (these, rows) = rows.split_at(1 << rows.len().min(ROWS).ilog2());
            let sql = Sql::new(text).fill(these.iter(), true, numbered);
            self.run(sql).await?;
        }
        Ok(())
    }

    fn give_back(&mut self, waiter: Option<Waiter>) {
        if let Some((conn, back)) = self.lent.take() {
            _ = back.send(Returned { conn, next_id: self.next_id, waiter });
        }
    }
}

impl Drop for Tx {
    fn drop(&mut self) {
        self.give_back(None);
    }
}

impl Deref for Tx {
    type Target = Conn;

    fn deref(&self) -> &Conn {
        &self.lent.as_ref().expect("it is given back only as it ends").0
    }
}

impl DerefMut for Tx {
    fn deref_mut(&mut self) -> &mut Conn {
        &mut self.lent.as_mut().expect("it is given back only as it ends").0
    }
}

pub async fn borrow(writer: &mpsc::Sender<Request>) -> Result<Tx> {
    let (request, turn) = oneshot::channel();
    writer.send(request).await.map_err(|_| Error::Fenced)?;
    turn.await.unwrap_or(Err(Error::Fenced))
}

pub fn start(
    pool: AnyPool,
    begin: &'static str,
    epoch: Epoch,
    next_id: u64,
) -> (mpsc::Sender<Request>, watch::Receiver<bool>) {
    let ((sender, requests), (fence, fenced)) = (mpsc::channel(1024), watch::channel(false));
    let mut writer = Writer { requests, begin, epoch, next_id, waiters: Vec::new() };
    tokio::spawn(async move {
        while let Some(first) = writer.requests.recv().await {
            let mut request = Some(first);
            let outcome = writer.group(&pool, &mut request).await;
            if let Err(Error::Fenced) = outcome {
                _ = fence.send(true);
                return;
            }
            let told = || outcome.as_ref().map_err(|error| Error::Commit(error.to_string())).copied();
            writer.waiters.drain(..).for_each(|waiter| _ = waiter.send(told()));
            if let (Some(request), Err(error)) = (request, told()) {
                _ = request.send(Err(error));
            }
        }
    });
    (sender, fenced)
}

impl Writer {
    /// After a failure, `next` holds any request that had not had its turn.
    async fn group(&mut self, pool: &AnyPool, next: &mut Option<Request>) -> Result<()> {
        let started = Instant::now();
        let mut conn = step(Conn(pool.acquire().await?), sql!(self.begin)).await?.0;
        while next.is_some() {
            conn = step(conn, sql!("SAVEPOINT turn")).await?.0;
            let (back, returned) = oneshot::channel();
            let tx = Tx { lent: Some((conn, back)), next_id: self.next_id, now: Timestamp::now() };
            // If nobody is waiting any more, the turn ends here by being dropped.
            drop(next.take().map(|request| request.send(Ok(tx))));
            let returned = returned.await.expect("a turn always gives the connection back");
            (conn, self.next_id) = (returned.conn, returned.next_id);
            match returned.waiter {
                Some(waiter) => self.waiters.push(waiter),
                None => conn = step(conn, sql!("ROLLBACK TO turn")).await?.0,
            }
            conn = step(conn, sql!("RELEASE turn")).await?.0;
            *next = (started.elapsed() < GROUP_TIME).then(|| self.requests.try_recv().ok()).flatten();
        }
        if self.waiters.is_empty() {
            let epoch: Epoch = step(conn, sql!("ROLLBACK")).await?.0.one(sql!("SELECT epoch FROM leader")).await?;
            return if epoch == self.epoch { Ok(()) } else { Err(Error::Fenced) };
        }
        // The row stays locked until the commit, so a new leader either waits for this or is seen by it.
        match step(conn, sql!("UPDATE leader SET next_id = $1 WHERE epoch = $2", self.next_id, self.epoch)).await? {
            (conn, 0) => step(conn, sql!("ROLLBACK")).await.and(Err(Error::Fenced)),
            (conn, _) => step(conn, sql!("COMMIT")).await.map(drop),
        }
    }
}

/// Closes the connection if the statement fails, since it may then be within a transaction.
async fn step(mut conn: Conn, sql: Sql) -> Result<(Conn, u64)> {
    match sql.query().execute(&mut *conn.0).await {
        Ok(done) => Ok((conn, done.rows_affected())),
        Err(error) => {
            _ = conn.0.close().await;
            Err(error.into())
        }
    }
}

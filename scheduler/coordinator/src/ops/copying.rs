//! Sees a copy between a bucket and the grid through: in a task of its own, for as long as its caller listens and
//! keeps the right to it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use tokio::task::JoinSet;
use wasmill_accounts::tokens;
use wasmill_files::s3::{Bucket, S3Path};
use wasmill_model::{Act, Caller, Copying, Created, Problem, Reason};

use crate::buckets::{self, Use};
use crate::gate::Held;
use crate::{Coordinator, Result};

/// How often the caller is told how far it is. A failure before the first time is an ordinary refusal.
const TELL_EVERY: Duration = Duration::from_secs(1);

/// How a copy stands, again and again until it is done or has failed. Dropping it ends the copy.
pub type Copy = BoxStream<'static, Copying>;

/// What one copy works with.
pub struct Copier {
    pub grid: Arc<Coordinator>,
    pub caller: Caller,
    pub bucket: Bucket,
    pub meter: Arc<Meter>,
}

#[derive(Default)]
pub struct Meter {
    pub bytes: AtomicU64,
    pub total: AtomicU64,
}

impl Coordinator {
    pub(super) async fn copy_with<F: Future<Output = Result<Created>> + Send + 'static>(
        self: &Arc<Self>,
        caller: &Caller,
        (path, wanted): (&S3Path, Use),
        work: impl FnOnce(Copier) -> F,
    ) -> Result<Copy> {
        let (name, mut rights) = (path.bucket().to_owned(), self.rights.subscribe());
        let bucket = buckets::open(&mut *self.read_as(caller, Act::ChangeFiles).await?, caller, &name, wanted).await?;
        let (pass, meter) = (self.gate.hold(caller, Held::Copy).await?, Arc::new(Meter::default()));
        // It needs no stored answer, since made again it passes over what is there.
        let (grid, caller) = (self.clone(), Caller { retry: None, ..caller.clone() });
        let work = work(Copier { grid: grid.clone(), caller: caller.clone(), bucket, meter: meter.clone() });
        let guard = async move {
            loop {
                _ = rights.changed().await;
                let mut conn = grid.db.read().await?;
                tokens::reaffirm(&mut conn, &caller).await?;
                buckets::granted(&mut conn, &caller, &name, wanted).await?;
            }
        };
        let mut task = JoinSet::new();
        task.spawn(async move { (tokio::select! { done = work => done, lost = guard => lost }, pass).0 });

        let first = glance(&mut task, &meter).await?;
        let rest = stream::unfold((task, meter), |(mut task, meter)| async move {
            if task.is_empty() {
                return None;
            }
            let failed = |Problem { reason, detail, .. }| Copying::Failed { reason, detail };
            Some((glance(&mut task, &meter).await.unwrap_or_else(failed), (task, meter)))
        });
        Ok(stream::iter([first]).chain(rest).boxed())
    }
}

impl Meter {
    pub fn advance(&self, bytes: u64) {
        self.bytes.fetch_add(bytes, Ordering::Relaxed);
    }
}

async fn glance(task: &mut JoinSet<Result<Created>>, meter: &Meter) -> Result<Copying> {
    match tokio::time::timeout(TELL_EVERY, task.join_next()).await.ok().flatten() {
        Some(ended) => ended.map_err(|error| Reason::Internal.because(error))?.map(Copying::Done),
        None => Ok(Copying::Running {
            bytes: meter.bytes.load(Ordering::Relaxed),
            total: meter.total.load(Ordering::Relaxed),
        }),
    }
}

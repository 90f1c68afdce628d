//! A node of a grid at work: it takes its coordinator's orders, and tells it what came of them.

mod buckets;
mod fetch;
mod output;
mod provider;
mod shuffle;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{Notify, Semaphore, mpsc};
use wasmill_blocks::{Server, Ticket};
use wasmill_job::work::{self, Assignment, MAX_PAYLOAD_BYTES, News, Order};
use wasmill_job::{AttemptId, Fault, JobId, Report, control};
use wasmill_model::{Epoch, UserId};
use wasmill_net::{Connection, Error, Frame};

use crate::Node;

/// A batch of news is cut once it has so many bytes.
const BATCH_BYTES: usize = 4 << 20;
/// Tasks' questions may wait long for an answer, and must leave streams of the connection for news and heartbeats.
const QUESTIONS_AT_ONCE: usize = 48;

/// While a tenant has jobs here, its side files are kept until no task has asked for them for so long.
const SIDE_FILES_IDLE: Duration = Duration::from_secs(300);

/// It outlives its coordinators, and so do the segments that it holds.
pub struct Worker {
    pub node: Node,
    server: Arc<Server>,
    /// The jobs that have a folder here.
    jobs: Mutex<HashMap<JobId, UserId>>,
    /// The node's own numbers for attempts and offers, since each coordinator counts from the start.
    numbers: AtomicU64,
    /// Room for blocks of output that are on their way to the store.
    offers: Arc<Semaphore>,
}

/// The work for one coordinator, over one connection. What is still running when that ends is cancelled.
struct Shift {
    worker: Arc<Worker>,
    connection: Connection,
    epoch: Epoch,
    news: mpsc::UnboundedSender<News>,
    running: Mutex<HashMap<AttemptId, (AttemptId, Arc<Notify>)>>,
    questions: Semaphore,
}

struct EndsShift(Arc<Shift>);

impl Worker {
    pub fn start(node: Node, server: Arc<Server>) -> Arc<Worker> {
        let segments = node.scratch().to_owned();
        server.serve_segments(Box::new(move |job, buckets, asked| {
            shuffle::serve(&folder_of(&segments, job), buckets, asked)
        }));
        let offers = Arc::new(Semaphore::new(output::OFFERS_PER_CORE * node.capacity().cores as usize));
        Arc::new(Worker { node, server, jobs: Mutex::default(), numbers: AtomicU64::new(1), offers })
    }

    /// Works for the coordinator on this connection, until that fails.
    pub async fn serve(self: Arc<Self>, connection: Connection, epoch: Epoch) -> Error {
        let (news, mut untold) = mpsc::unbounded_channel();
        let (running, questions) = (Mutex::default(), Semaphore::new(QUESTIONS_AT_ONCE));
        let shift = &EndsShift(Arc::new(Shift { worker: self, connection, epoch, news, running, questions })).0;
        let obey = async {
            loop {
                let (orders, back) =
                    wasmill_net::receive::<()>(shift.connection.accept_bi().await?, 0, MAX_PAYLOAD_BYTES).await?;
                let orders: Vec<_> = postcard::from_bytes(&orders.payload).map_err(|_| Error::Malformed)?;
                orders.into_iter().for_each(|order| shift.obey(order));
                back.send(Frame { epoch, message: (), payload: Bytes::new() }).await;
            }
        };
        let tell = async {
            loop {
                let (mut news, mut bytes, mut next) = (Vec::new(), 0, untold.recv().await);
                while let Some(one) = next {
                    bytes += postcard::experimental::serialized_size(&one).expect("news is plain data");
                    news.push(one);
                    next = if bytes < BATCH_BYTES { untold.try_recv().ok() } else { None };
                }
                shift.send(&work::Request::Tell(news)).await.map_err(|fault| Error::Lost(fault.to_string()))?;
            }
        };
        let Err(error): Result<std::convert::Infallible, _> =
            tokio::select! { ended = obey => ended, ended = tell => ended };
        error
    }

    fn folder(&self, job: JobId) -> PathBuf {
        folder_of(self.node.scratch(), job)
    }

    fn forget(&self, is_over: impl Fn(JobId) -> bool) {
        let mut jobs = self.jobs.lock().expect("no holder panics");
        let over: Vec<_> = jobs.extract_if(|&job, _| is_over(job)).collect();
        let mut folders: Vec<_> = over.iter().map(|&(job, _)| self.folder(job)).collect();
        for (_, tenant) in over {
            let idle = if jobs.values().any(|&other| other == tenant) { SIDE_FILES_IDLE } else { Duration::ZERO };
            folders.extend(self.node.retire_side_files(tenant, idle));
        }
        tokio::task::spawn_blocking(move || folders.iter().for_each(|folder| _ = std::fs::remove_dir_all(folder)));
    }
}

impl Shift {
    fn obey(self: &Arc<Self>, order: Order<Ticket>) {
        match order {
            Order::Start(assignment) => self.start(*assignment),
            Order::Cancel(attempt) => self.cancel(|other| other == attempt),
            Order::Forget(job) => self.worker.forget(|other| other == job),
            Order::KeepOnly(jobs) => self.worker.forget(|job| !jobs.contains(&job)),
            Order::Erase(tenants) => {
                let worker = self.worker.clone();
                tokio::task::spawn_blocking(move || worker.node.erase(&tenants));
            }
        }
    }

    fn start(self: &Arc<Self>, assignment: Assignment<Ticket>) {
        if self.worker.jobs.lock().expect("no holder panics").insert(assignment.job, assignment.tenant).is_none() {
            // If this fails, so does the first task that needs it, with the cause.
            _ = std::fs::create_dir(self.worker.folder(assignment.job));
        }
        let (own, cancelled) =
            (AttemptId(self.worker.numbers.fetch_add(1, Ordering::Relaxed)), Arc::new(Notify::new()));
        self.running().insert(assignment.attempt, (own, cancelled.clone()));
        let task = assignment.task.clone();
        self.worker.node.queue().start(own, task, Box::new(provider::Grid::new(self.clone(), assignment, cancelled)));
    }

    fn end(&self, attempt: AttemptId, result: Result<Report, Fault>) {
        self.running().remove(&attempt);
        _ = self.news.send(News::Ended(attempt, Box::new(result)));
    }

    fn cancel(&self, is_over: impl Fn(AttemptId) -> bool) {
        let over: Vec<_> =
            self.running().iter().filter(|(attempt, _)| is_over(**attempt)).map(|(_, it)| it.clone()).collect();
        for (own, cancelled) in over {
            cancelled.notify_one();
            self.worker.node.queue().cancel(own);
        }
    }

    fn running(&self) -> MutexGuard<'_, HashMap<AttemptId, (AttemptId, Arc<Notify>)>> {
        self.running.lock().expect("no holder panics")
    }

    async fn ask(&self, request: &work::Request) -> Result<work::Reply<Ticket>, Fault> {
        let _permit = self.questions.acquire().await;
        self.send(request).await
    }

    async fn send(&self, request: &work::Request) -> Result<work::Reply<Ticket>, Fault> {
        let payload = postcard::to_stdvec(request).expect("requests are plain data").into();
        let call = wasmill_net::call(
            &self.connection,
            Frame { epoch: self.epoch, message: control::Request::Work, payload },
            MAX_PAYLOAD_BYTES,
        );
        let answer: Frame<()> =
            call.await.map_err(|error| Fault::Grid(format!("the coordinator did not answer: {error}")))?;
        postcard::from_bytes(&answer.payload)
            .map_err(|_| Fault::Grid("the coordinator's answer made no sense".into()))?
    }
}

impl Drop for EndsShift {
    fn drop(&mut self) {
        self.0.connection.close(0_u8.into(), b"");
        self.0.cancel(|_| true);
    }
}

fn folder_of(scratch: &std::path::Path, job: JobId) -> PathBuf {
    scratch.join(format!("job-{job}"))
}

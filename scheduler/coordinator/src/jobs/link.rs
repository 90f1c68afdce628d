//! Pushes the scheduler's orders to one node. All that has gathered while one batch was on its way is the next.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use tokio::sync::mpsc;
use wasmill_blocks::{Action, Ticket};
use wasmill_driver::{Capacity, Dispatch, Place, Source};
use wasmill_job::work::{Assignment, Order};
use wasmill_job::{AttemptId, Fault, JobId, NodeId, Work};
use wasmill_model::UserId;
use wasmill_net::Frame;
use wasmill_replicas::Cluster;

use crate::Coordinator;
use crate::nodes::Session;

/// Small parts come back in their task's report, up to this size together, and are packed when the job commits.
const INLINE_BYTES: usize = 8 << 20;
/// That limit shrinks as a stage grows, so that all of its reports hold no more than this.
const INLINE_BYTES_PER_STAGE: usize = 32 << 20;
const BATCH: usize = 16;
/// A reduce's order names every map's segment. With more than so many it is large, and is sent by itself.
const LARGE_SOURCES: usize = 2048;
/// To all nodes together, so that memory does not grow as maps times reducers.
pub const LARGE_AT_ONCE: usize = 8;

pub enum Errand {
    Start(Dispatch),
    Cancel(AttemptId),
    Forget(JobId),
    Erase(UserId),
}

/// A node that takes tasks.
pub struct Worker {
    pub group: String,
    pub errands: mpsc::UnboundedSender<Errand>,
}

struct Link(NodeId, mpsc::UnboundedSender<Errand>);

/// Takes a node off the list of workers, unless it is there anew.
struct Listed(Arc<Coordinator>, Link);

impl wasmill_driver::Node for Link {
    fn start(&self, dispatch: Dispatch) {
        // If the node has gone, the scheduler is about to hear of it.
        _ = self.1.send(Errand::Start(dispatch));
    }

    fn cancel(&self, attempt: AttemptId) {
        _ = self.1.send(Errand::Cancel(attempt));
    }

    fn set_aside(&self) {
        tracing::warn!("node {} gets no tasks for a minute, because it keeps failing those that others can do", self.0);
    }
}

pub fn place(cluster: &Cluster, node: NodeId) -> Place {
    let rack = blake3::hash(cluster.rack(node).unwrap_or_default().as_bytes());
    Place(node, u64::from_le_bytes(*rack.as_bytes().first_chunk().expect("a hash is longer")))
}

/// Gives a node the work of its group for as long as this is awaited, except while it is draining.
pub async fn employ(grid: Arc<Coordinator>, session: Arc<Session>, capacity: Capacity) {
    let (mut postings, node) = (grid.jobs.postings.subscribe(), session.peer.node);
    loop {
        let posting = postings.borrow().get(&node).cloned().flatten();
        let work = async {
            match &posting {
                Some(group) => give_orders(&grid, &session, capacity, group).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            () = work => return grid.nodes.dismiss(&session),
            () = async { _ = postings.wait_for(|all| all.get(&node).is_some_and(|it| *it != posting)).await } => {}
        }
    }
}

/// Returns when the node no longer answers.
async fn give_orders(grid: &Arc<Coordinator>, session: &Session, capacity: Capacity, group: &str) {
    let (node, (sender, mut errands)) = (session.peer.node, mpsc::unbounded_channel());
    let place = place(&grid.nodes.cluster(), node);
    let _member = grid.jobs.dispatcher.add_node(place, capacity, group, Link(node, sender.clone()));
    grid.jobs
        .workers
        .send_modify(|workers| _ = workers.insert(node, Worker { group: group.into(), errands: sender.clone() }));
    let _listed = Listed(grid.clone(), Link(node, sender));
    let send = async |orders: Vec<Order<Ticket>>| {
        let payload = postcard::to_stdvec(&orders).expect("orders are plain data").into();
        drop(orders);
        wasmill_net::call::<_, ()>(&session.control, Frame { epoch: grid.db.epoch(), message: (), payload }, 0).await
    };
    let order = |errand| match errand {
        Errand::Start(dispatch) => grid.assign(node, dispatch).map(|assignment| Order::Start(Box::new(assignment))),
        Errand::Cancel(attempt) => Some(Order::Cancel(attempt)),
        Errand::Forget(job) => Some(Order::Forget(job)),
        Errand::Erase(tenant) => Some(Order::Erase(vec![tenant])),
    };
    let Ok(former) = grid.former_users().await else { return };
    let live = grid.jobs.live().keys().copied().collect();
    let (mut sent, mut waiting) = (send(vec![Order::KeepOnly(live), Order::Erase(former)]).await, Vec::new());
    while sent.is_ok() {
        if waiting.is_empty() {
            errands.recv_many(&mut waiting, BATCH).await;
        }
        let (count, _permit) = match waiting.iter().position(Errand::is_large) {
            Some(0) => (1, grid.jobs.large_orders.acquire().await.ok()),
            small => (small.unwrap_or(waiting.len()), None),
        };
        let orders = waiting.drain(..count).filter_map(order).collect();
        sent = send(orders).await;
    }
}

impl Errand {
    fn is_large(&self) -> bool {
        matches!(self, Errand::Start(Dispatch { sources: Some(sources), .. }) if sources.len() > LARGE_SOURCES)
    }
}

impl Coordinator {
    fn assign(
        &self,
        node: NodeId,
        Dispatch { attempt, job, index, among, task, sources }: Dispatch,
    ) -> Option<Assignment<Ticket>> {
        let Some(run) = self.jobs.find(job) else {
            self.jobs.dispatcher.reporter().ended(attempt, Err(Fault::Grid("its job has ended".into())));
            return None;
        };
        run.nodes.lock().expect("no holder panics").insert(node);
        let sources: Vec<_> =
            sources.iter().flat_map(|it| it.iter()).map(|&Source(node, digest)| (node, digest)).collect();
        let ticket = |from, buckets: &Range<u32>| {
            self.nodes.ticket(from, Action::Segments(job, buckets.clone()), task.limits.timeout)
        };
        let tickets = if let Work::Reduce(reduce) = &task.work {
            let others: BTreeSet<_> = sources.iter().map(|source| source.0).filter(|&source| source != node).collect();
            others.into_iter().map(|other| ticket(other, &reduce.buckets)).collect()
        } else {
            let decoded = task.splits().iter().take_while(|_| !sources.is_empty()).map(|split| split.decoded.as_ref());
            decoded.map(|it| ticket(sources.get(it?.task.0 as usize)?.0, &it?.pieces)).collect()
        };
        let inline_bytes = INLINE_BYTES.min(INLINE_BYTES_PER_STAGE / among) as u32;
        let staging = run.plan.output.staging();
        Some(Assignment { attempt, job, tenant: run.owner, task, index, inline_bytes, staging, sources, tickets })
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        let Listed(grid, Link(node, sender)) = self;
        grid.jobs.workers.send_modify(|workers| {
            workers.retain(|other, listed| other != node || !listed.errands.same_channel(sender))
        });
        let is_last = grid.jobs.workers.borrow().is_empty();
        for run in grid.jobs.live().values() {
            if run.nodes.lock().expect("no holder panics").contains(node) {
                run.remark(format!(
                    "node {node} was lost, drained or regrouped, with its attempts and its maps' output"
                ));
            }
            if is_last {
                run.remark("no node that runs tasks was left, so the job has had to wait for one".into());
            }
        }
    }
}

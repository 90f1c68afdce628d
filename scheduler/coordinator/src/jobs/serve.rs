//! Answers what a node's tasks ask. A node is told only of the files of jobs that it has been given a task of.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::Instant;
use wasmill_blocks::{Action, ReplicaId, Ticket};
use wasmill_catalog::blocks::{self, Facts};
use wasmill_catalog::{Extent, jobs};
use wasmill_db::sql;
use wasmill_job::work::{Fetch, News, Reply, Request};
use wasmill_job::{Cause, Fault, JobId, NodeId};
use wasmill_model::pieces::PIECE_BYTES;
use wasmill_model::{Problem, Reason, Size};

use super::Run;
use crate::read::fetches;
use crate::write::{Cargo, Destination};
use crate::{Coordinator, Result};

/// How long a task waits for nodes to come back, before it gives up an attempt for want of them.
const PATIENCE: Duration = Duration::from_secs(30);

impl Coordinator {
    fn hear(self: &Arc<Self>, news: Vec<News>) {
        let reporter = self.jobs.dispatcher.reporter();
        for news in news {
            match news {
                News::Advanced(attempt, weight) => reporter.advanced(attempt, weight),
                News::Burnt(attempt, fuel) => reporter.burnt(attempt, fuel),
                News::Computed(attempt) => reporter.computed(attempt),
                News::Ended(attempt, result) => reporter.ended(attempt, *result),
                News::Suspect(block) => _ = tokio::spawn(self.clone().look_into(block)),
            }
        }
    }

    pub(crate) async fn answer(self: &Arc<Self>, node: NodeId, request: Request) -> Result<Reply<Ticket>, Fault> {
        let run = |job: JobId| {
            let run = self.jobs.find(job).filter(|run| run.nodes.lock().expect("no holder panics").contains(&node));
            run.ok_or_else(|| Fault::Grid("its job has ended".into()))
        };
        let failed = |problem: Problem| Fault::Grid(problem.detail);
        match request {
            Request::Tell(news) => {
                self.hear(news);
                Ok(Reply::Heard)
            }
            Request::Locate { job, ranges, is_retry } => {
                self.locate(&*run(job)?, node, &ranges, is_retry).await.map(Reply::Located).map_err(failed)
            }
            Request::Keys { job, bucket } => match self.keys_for(&*run(job)?, &bucket).await {
                Err(lost) if matches!(lost.reason, Reason::Forbidden | Reason::NotFound) => {
                    Err(Cause::Unusable(lost.detail).into())
                }
                keys => keys.map(Reply::Keys).map_err(failed),
            },
            Request::Offer { job, hash, generation, len, size } => {
                let run = run(job)?;
                // Attempts that are made twice store twice. The commit holds it to the quota exactly.
                if run.stored.fetch_add(len.into(), Ordering::Relaxed) / 2 > run.plan.room {
                    let (output, room) = (&run.plan.output, Size(run.plan.room));
                    return Err(Cause::Unusable(format!(
                        "the output {output} is larger than the {room} that its quota has room for"
                    ))
                    .into());
                }
                let facts = Facts { hash, owner: run.owner, len, size };
                let taken = self.take_output(&run, facts, (node, ReplicaId { hash, generation })).await;
                if taken.is_err() {
                    _ = run.stored.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |it| it.checked_sub(len.into()));
                }
                taken.map(Reply::Taken).map_err(|problem| failed(problem.about("its output could not be stored")))
            }
        }
    }

    pub(super) async fn input_of(&self, run: &Run, afresh: bool) -> Result<Arc<Vec<(u64, Extent)>>> {
        let known = run.input.lock().expect("no holder panics").clone();
        if !known.is_empty() && !afresh {
            return Ok(known);
        }
        let held = Arc::new(jobs::held(&mut self.db.read().await?, Run::holders(run.id)[0]).await?);
        *run.input.lock().expect("no holder panics") = held.clone();
        Ok(held)
    }

    async fn locate(
        &self,
        run: &Run,
        reader: NodeId,
        ranges: &[Range<u64>],
        mut afresh: bool,
    ) -> Result<Vec<Fetch<Ticket>>> {
        let (mut changes, patience) = (self.nodes.changes(), Instant::now() + PATIENCE);
        loop {
            let input = self.input_of(run, afresh).await?;
            let wanted: Vec<_> = fetches(ranges.iter().flat_map(|range| extents_of(&input, range)).collect()).collect();
            let located =
                blocks::locate(&mut self.db.read().await?, &Vec::from_iter(wanted.iter().map(|it| it.0))).await?;
            let located: HashMap<_, _> =
                located.iter().map(|block| (block.id, (block.facts.hash, self.ranked(block, Some(reader))))).collect();
            let fetch = |(block, ranges): (_, Vec<Range<u32>>)| {
                let (hash, replicas) = located.get(&block)?;
                let read = |it: &wasmill_replicas::Replica| {
                    Action::Read(ReplicaId { hash: *hash, generation: it.generation }, ranges.clone())
                };
                let tickets: Vec<_> =
                    replicas.iter().filter_map(|it| self.nodes.ticket(it.node, read(it), Duration::ZERO)).collect();
                (!tickets.is_empty()).then(|| Fetch {
                    block,
                    len: ranges.iter().map(|range| range.end - range.start).sum(),
                    tickets,
                })
            };
            if let Some(fetches) = wanted.into_iter().map(fetch).collect() {
                return Ok(fetches);
            }
            // Packing may have moved it, or else its nodes are away.
            if std::mem::replace(&mut afresh, true) {
                let away = Reason::Unavailable.because("no node that has some of its input is in touch");
                run.remark(format!("a task has had to wait: {away}"));
                tokio::time::timeout_at(patience, changes.changed()).await.map_err(|_| away)?.ok();
            }
        }
    }

    /// Returns the offset at which the job holds the block.
    async fn take_output(self: &Arc<Self>, run: &Run, facts: Facts, source: (NodeId, ReplicaId)) -> Result<u64> {
        let affinity = run.id.0 ^ u64::from(source.0.0) << 32 ^ source.1.generation.0 >> 5;
        let (to, patience) =
            (Destination { owner: run.owner, replicas: run.plan.replicas, affinity }, Instant::now() + PATIENCE);
        let written = loop {
            match self.spread(to, facts, Cargo::At(source.0, source.1)).await {
                Err(problem)
                    if problem.reason == Reason::Unavailable
                        && Instant::now() < patience
                        && self.nodes.session(source.0).is_some() =>
                {
                    tokio::time::sleep(Duration::from_millis(500)).await;
                }
                outcome => break outcome?,
            }
        };
        let mut tx = self.db.write().await?;
        if tx.first::<u8>(sql!("SELECT 1 FROM plans WHERE job = $1 AND is_over = 0", run.id)).await?.is_none() {
            return Err(Reason::Conflict.because("its job has ended"));
        }
        // With gaps between, so that packing never merges two.
        let offset = tx.new_ids(1) * 2 * PIECE_BYTES as u64;
        written.confirm(&mut tx).await?;
        jobs::hold(&mut tx, Run::holders(run.id)[1], &[(offset, written.extent, run.plan.replicas)]).await?;
        tx.commit().await?;
        Ok(offset)
    }
}

/// What gives this range of all that is held.
pub fn extents_of<'a>(held: &'a [(u64, Extent)], range: &'a Range<u64>) -> impl Iterator<Item = Extent> + 'a {
    let first = held.partition_point(|(start, extent)| start + u64::from(extent.len) <= range.start);
    held[first..].iter().take_while(|(start, _)| *start < range.end).map(|&(start, extent)| {
        let (from, to) = (range.start.max(start), range.end.min(start + u64::from(extent.len)));
        Extent { skip: extent.skip + (from - start) as u32, len: to.saturating_sub(from) as u32, ..extent }
    })
}

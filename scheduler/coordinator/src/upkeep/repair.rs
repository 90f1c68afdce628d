//! Collects blocks that nothing needs, and takes the others towards the replicas that they should have.
//!
//! Only this loop ever gives up a replica, and it takes no block twice at once.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use wasmill_blocks::{Action, Condition, Refusal, ReplicaId};
use wasmill_catalog::blocks::{self, Fate, Located};
use wasmill_model::{BlockId, NodeId, Repair, Timestamp, Use};
use wasmill_replicas::{Event, Replica, State, Step};

use crate::{Coordinator, Result};

const PAGE: u32 = 1024;
/// Even if nothing seems to have changed: disks fill unevenly, and a failed repair may have been given up.
const SURVEY_EVERY: Duration = Duration::from_secs(3600);
const TRY_AGAIN: Duration = Duration::from_secs(5);
/// Enough for a block to get or lose every replica that it may have.
const MAX_STEPS: usize = 24;

/// A survey passes over all blocks once for each, and a pass waits for those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Urgency {
    LastCopy,
    TooFew,
    Tidiness,
}

/// What is to be done about a block after a step.
#[derive(Clone, Copy, PartialEq)]
enum Then {
    GoOn,
    Later,
    /// Nothing, until something changes.
    Rest,
    /// The same, since no replica of it can be read.
    GiveUp,
}

/// How far one pass has come, and whether it must start again when it ends.
#[derive(Default)]
struct Pass {
    after: Option<BlockId>,
    again: bool,
}

/// How repair stands, for admins to see.
#[derive(Default)]
pub struct Mending(Mutex<(Repair, HashMap<BlockId, Then>)>);

impl Mending {
    pub fn standing(&self) -> Repair {
        let (repair, troubled) = &*self.0.lock().expect("no holder panics");
        let [postponed, unreadable] =
            [Then::Later, Then::GiveUp].map(|kind| troubled.values().filter(|&&it| it == kind).count() as u64);
        Repair { postponed, unreadable, ..*repair }
    }

    fn note(&self, change: impl FnOnce(&mut Repair, &mut HashMap<BlockId, Then>)) {
        let (repair, postponed) = &mut *self.0.lock().expect("no holder panics");
        change(repair, postponed);
    }
}

pub async fn run(grid: Arc<Coordinator>) {
    let mut passes = [Urgency::LastCopy, Urgency::TooFew, Urgency::Tidiness].map(|urgency| (urgency, Pass::default()));
    let mut surveyed = Instant::now();
    loop {
        if grid.nodes.wants_survey.swap(false, Relaxed) || surveyed.elapsed() > SURVEY_EVERY {
            surveyed = Instant::now();
            for (_, pass) in &mut passes {
                pass.again = pass.after.is_some();
                pass.after.get_or_insert_default();
            }
            let blocks = async { blocks::count(&mut grid.db.read().await?).await }.await.unwrap_or(0);
            let to_do: u64 = passes.iter().map(|(_, pass)| blocks * (1 + u64::from(pass.again))).sum();
            let survey = Some(Use { used: 0.0, of: to_do as f64 });
            grid.mending.note(|repair, _| {
                *repair = if repair.survey.is_some() {
                    Repair { survey, ..*repair }
                } else {
                    Repair { survey, ..Repair::default() }
                }
            });
        }
        let step = async {
            let were_due = grid.see_to_due().await?;
            let Some((urgency, pass)) = passes.iter_mut().find(|(_, pass)| pass.after.is_some()) else {
                grid.mending.note(|repair, _| repair.survey = None);
                return Ok(were_due);
            };
            pass.after = grid.survey(*urgency, pass.after.unwrap_or_default()).await?;
            pass.after = pass.after.or_else(|| std::mem::take(&mut pass.again).then(BlockId::default));
            Ok(true)
        };
        super::pace(step.await).await;
    }
}

impl Coordinator {
    async fn see_to_due(self: &Arc<Self>) -> Result<bool> {
        let due = blocks::due(&mut self.db.read().await?, Timestamp::now()).await?;
        if due.is_empty() {
            return Ok(false);
        }
        self.pins.settle().await;
        let (mut tx, mut needed) = (self.db.write().await?, Vec::new());
        // The more that is in use, the less often it is all looked at again.
        let delay = Duration::from_millis(3000 + 10 * self.pins.count() as u64);
        for block in &due {
            if blocks::decide(&mut tx, block, self.pins.holds(block.id.0).then_some(delay)).await? == Fate::Needed {
                needed.push(block.id);
            }
        }
        tx.commit().await?;
        self.mending.note(|_, postponed| {
            due.iter().filter(|it| !needed.contains(&it.id)).for_each(|it| _ = postponed.remove(&it.id))
        });
        let located = blocks::locate(&mut self.db.read().await?, &needed).await?;
        self.mend_all(located).await.map(|()| true)
    }

    /// Mends a page of blocks, and returns the last unless it was the very last.
    async fn survey(self: &Arc<Self>, urgency: Urgency, after: BlockId) -> Result<Option<BlockId>> {
        let mut page = blocks::page(&mut self.db.read().await?, None, after, PAGE).await?;
        let mut last = page.get(PAGE as usize - 1).map(|block| block.id);
        let ids = Vec::from_iter(page.iter().map(|block| block.id));
        self.mending.note(|_, troubled| {
            for block in page.iter().filter(|block| self.next_step(block).is_none()) {
                let is_at_hand =
                    block.replicas.iter().any(|it| it.state != State::Stored || self.nodes.session(it.node).is_some());
                _ = if is_at_hand { troubled.remove(&block.id) } else { troubled.insert(block.id, Then::GiveUp) };
            }
        });
        page.retain(|block| self.urgency(block) <= urgency && self.next_step(block).is_some());
        // What has come due meanwhile may be more urgent.
        if let Some(cut) = page.get(16 * self.repairs_at_once()) {
            last = Some(cut.id);
            page.truncate(16 * self.repairs_at_once() + 1);
        }
        self.mend_all(page).await?;
        let seen = ids.iter().filter(|&&id| last.is_none_or(|last| id <= last)).count();
        self.mending.note(|repair, _| repair.survey.iter_mut().for_each(|survey| survey.used += seen as f64));
        Ok(last)
    }

    /// About one block at a time for each node, which leaves most of its disks and network to users.
    fn repairs_at_once(&self) -> usize {
        self.nodes.changes().borrow().len().clamp(2, 64)
    }

    async fn mend_all(self: &Arc<Self>, blocks: Vec<Located>) -> Result<()> {
        let start = |block: Located| {
            let grid = self.clone();
            tokio::spawn(async move { (block.id, grid.mend(block).await) })
        };
        let ended = stream::iter(blocks).map(start).buffer_unordered(self.repairs_at_once()).collect::<Vec<_>>().await;
        let ended = Vec::from_iter(ended.into_iter().flatten().map(|(id, then)| (id, then.unwrap_or(Then::Later))));
        self.mending.note(|_, troubled| {
            ended.iter().for_each(|&(id, then)| {
                _ = if then == Then::Rest { troubled.remove(&id) } else { troubled.insert(id, then) }
            })
        });
        let unfinished = Vec::from_iter(ended.into_iter().filter(|(_, then)| *then == Then::Later).map(|(id, _)| id));
        if !unfinished.is_empty() {
            let mut tx = self.db.write().await?;
            blocks::postpone(&mut tx, &unfinished, TRY_AGAIN).await?;
            tx.commit().await?;
        }
        Ok(())
    }

    /// Takes steps for as long as it can.
    async fn mend(&self, mut block: Located) -> Result<Then> {
        for _ in 0..MAX_STEPS {
            let then = match self.next_step(&block) {
                _ if block.replicas.iter().any(|replica| self.pins.holds(replica.generation.0)) => Then::Later,
                None => Then::Rest,
                Some(Step::Copy(node)) if self.nodes.cluster().is_shunned(Timestamp::now(), node) => Then::Later,
                Some(Step::Copy(node)) => self.copy_replica(&block, node).await?,
                Some(Step::Trim { keep, delete }) => self.trim(&block, keep, delete).await?,
            };
            if then != Then::GoOn {
                return Ok(then);
            }
            let Some(now) = blocks::locate(&mut self.db.read().await?, &[block.id]).await?.pop() else {
                return Ok(Then::Rest);
            };
            block = now;
        }
        Ok(Then::Later)
    }

    fn next_step(&self, block: &Located) -> Option<Step> {
        self.nodes.cluster().review(Timestamp::now(), block.id.0 >> 6, block.facts.size, block.wanted, &block.replicas)
    }

    fn urgency(&self, block: &Located) -> Urgency {
        let at_hand = |replica: &&Replica| replica.state == State::Stored && self.nodes.session(replica.node).is_some();
        match block.replicas.iter().filter(at_hand).count() {
            count if count >= self.nodes.cluster().goal(block.wanted) => Urgency::Tidiness,
            0 | 1 => Urgency::LastCopy,
            _ => Urgency::TooFew,
        }
    }

    async fn copy_replica(&self, block: &Located, node: NodeId) -> Result<Then> {
        let size = i64::from(block.facts.size);
        self.nodes.tell(Event::Shifted(node, size));
        let mut tx = self.db.write().await?;
        let replica = blocks::intend(&mut tx, block.id, node).await?;
        tx.commit().await?;

        let id = |replica: &Replica| ReplicaId { hash: block.facts.hash, generation: replica.generation };
        let mut sources = block.replicas.clone();
        sources.sort_by_cached_key(|source| {
            let lot = (u64::from(source.node.0) ^ replica.generation.0).wrapping_mul(0x9e37_79b9) as u16;
            (source.state, self.nodes.cluster().is_shunned(Timestamp::now(), source.node), lot)
        });
        let grant = |source: &Replica| self.nodes.ticket(source.node, Action::Raw(id(source)), Duration::ZERO);
        let copy = Action::Copy(id(&replica), sources.iter().filter_map(grant).collect());
        let outcome = self.nodes.store(node, id(&replica), copy, Default::default()).await;

        let mut tx = self.db.write().await?;
        match outcome {
            Ok(()) => blocks::confirm(&mut tx, block.id, &[replica.generation]).await?,
            Err(_) => blocks::condemn(&mut tx, block, replica).await?,
        }
        tx.commit().await?;
        Ok(match outcome {
            Ok(()) => {
                self.mending
                    .note(|it, _| (it.copied, it.copied_bytes) = (it.copied + 1, it.copied_bytes + size as u64));
                Then::GoOn
            }
            Err(Refusal::NoSource) => {
                let found = self.inspect(std::slice::from_ref(block), |_| true, true).await?;
                let is_hopeless = !found.values().any(|condition| *condition == Condition::Intact);
                if is_hopeless {
                    tracing::error!(
                        "no node in touch has an intact replica of block {}; see `wasmill admin fsck`",
                        block.facts.hash
                    );
                }
                if is_hopeless { Then::GiveUp } else { Then::Later }
            }
            Err(_) => Then::Later,
        })
    }

    async fn trim(&self, block: &Located, keep: Vec<Replica>, delete: Vec<Replica>) -> Result<Then> {
        let found = self.inspect(std::slice::from_ref(block), |replica| keep.contains(replica), true).await?;
        if !keep.iter().all(|replica| found.get(&replica.generation) == Some(&Condition::Intact)) {
            return Ok(Then::Later);
        }
        let mut tx = self.db.write().await?;
        // A writer may have found the block since, and be counting on its replicas or wanting more.
        let now = blocks::locate(&mut tx, &[block.id]).await?.pop();
        let is_unchanged =
            now.is_some_and(|now| now.wanted == block.wanted && keep.iter().all(|it| now.replicas.contains(it)));
        if !is_unchanged || delete.iter().any(|replica| self.pins.holds(replica.generation.0)) {
            return Ok(Then::Later);
        }
        for replica in delete {
            blocks::condemn(&mut tx, block, replica).await?;
            self.nodes.tell(Event::Shifted(replica.node, -i64::from(block.facts.size)));
        }
        tx.commit().await?;
        Ok(Then::GoOn)
    }
}

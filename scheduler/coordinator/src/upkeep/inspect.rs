//! Has nodes look at their replicas, and carries orders to delete to them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use wasmill_blocks::{Action, Condition, ReplicaId, Reply};
use wasmill_catalog::blocks::{self, Located};
use wasmill_db::sql;
use wasmill_model::{BlockId, Generation, NodeId, Timestamp};
use wasmill_replicas::{Replica, State};

use super::REST;
use crate::nodes::Session;
use crate::{Coordinator, Result};

/// Replicas that one order has a node read through, which takes it a second or so; and that it only looks for.
const DEEP_BATCH: usize = 16;
const SHALLOW_BATCH: usize = 1024;
/// What a scrub may take of a node's disks: 20 TB in a week.
const SCRUB_BYTES_PER_SECOND: f64 = 33e6;

/// Looks after one node, for as long as it is in touch. One that hangs holds up no other.
pub async fn tend(grid: Arc<Coordinator>, session: Arc<Session>) {
    let node = session.peer.node;
    let delete = async {
        loop {
            tokio::time::sleep(grid.send_deletions(node).await.unwrap_or(REST)).await;
        }
    };
    let take_stock = async {
        loop {
            session.wants_inventory.notified().await;
            let mut after = Some(BlockId::default());
            while let Some(from) = after {
                match grid.inspect_page(node, from, false).await {
                    Ok(Some((last, _))) => after = last,
                    _ => tokio::time::sleep(REST).await,
                }
            }
        }
    };
    let scrub = async {
        loop {
            tokio::time::sleep(grid.scrub(node).await.unwrap_or(REST)).await;
        }
    };
    tokio::join!(delete, take_stock, scrub);
}

impl Coordinator {
    /// What the chosen replicas were found to be, which is also noted. Those whose nodes did not answer are left out.
    pub(super) async fn inspect(
        &self,
        located: &[Located],
        chosen: impl Fn(&Replica) -> bool,
        deep: bool,
    ) -> Result<HashMap<Generation, Condition>> {
        let mut by_node = BTreeMap::<_, Vec<_>>::new();
        for block in located {
            let replicas = block.replicas.iter().filter(|replica| replica.state != State::Writing && chosen(replica));
            replicas.for_each(|replica| by_node.entry(replica.node).or_default().push((block, *replica)));
        }
        let answers = join_all(by_node.iter().map(|(&node, replicas)| self.check(node, replicas, deep))).await;
        let (mut found, mut changes) = (HashMap::new(), Vec::new());
        for (&(block, replica), condition) in
            by_node.values().zip(answers).flat_map(|(asked, found)| asked.iter().zip(found))
        {
            let state = match condition {
                Condition::Intact if replica.state == State::Damaged && !deep => continue,
                Condition::Intact => State::Stored,
                Condition::Damaged(_) => State::Damaged,
                Condition::Missing => State::Missing,
            };
            changes.extend((state != replica.state).then_some((block.id, replica, state)));
            found.insert(replica.generation, condition);
        }
        self.record_findings(&changes).await?;
        Ok(found)
    }

    /// Has a block's replicas read through, because a task could not read one.
    pub(crate) async fn look_into(self: Arc<Self>, block: BlockId) -> Result<()> {
        let located = blocks::locate(&mut self.db.read().await?, &[block]).await?;
        self.inspect(&located, |replica| replica.state == State::Stored, true).await.map(drop)
    }

    pub(crate) async fn record_findings(&self, findings: &[(BlockId, Replica, State)]) -> Result<()> {
        if findings.is_empty() {
            return Ok(());
        }
        let (mut tx, mut counts) = (self.db.write().await?, BTreeMap::<_, u64>::new());
        for &(block, replica, found) in findings {
            *counts.entry((replica.node, found)).or_default() +=
                u64::from(blocks::mark(&mut tx, block, replica, found).await?);
        }
        for ((node, state), count) in counts.into_iter().filter(|&(_, count)| count > 0) {
            tracing::warn!("replicas on node {node} found to be {}: {count}", format!("{state:?}").to_lowercase());
        }
        Ok(tx.commit().await?)
    }

    /// The conditions of as many of these as the node answers for, from the first.
    async fn check(&self, node: NodeId, replicas: &[(&Located, Replica)], deep: bool) -> Vec<Condition> {
        let mut conditions = Vec::new();
        for batch in replicas.chunks(if deep { DEEP_BATCH } else { SHALLOW_BATCH }) {
            let id = |(block, replica): &(&Located, Replica)| {
                (ReplicaId { hash: block.facts.hash, generation: replica.generation }, block.facts.size)
            };
            match self
                .nodes
                .order(node, Action::Check { replicas: batch.iter().map(id).collect(), deep }, Default::default())
                .await
            {
                Ok((Reply::Checked(found), _)) if found.len() == batch.len() => conditions.extend(found),
                _ => break,
            }
        }
        conditions
    }

    /// Inspects a node's next replicas. If it answers: the last block unless there are no more, and their bytes.
    async fn inspect_page(&self, node: NodeId, after: BlockId, deep: bool) -> Result<Option<(Option<BlockId>, u64)>> {
        let limit = if deep { DEEP_BATCH } else { SHALLOW_BATCH };
        let page = blocks::page(&mut self.db.read().await?, Some(node), after, limit as u32).await?;
        let found = self.inspect(&page, |replica| replica.node == node, deep).await?;
        let mut asked =
            page.iter().flat_map(|block| &block.replicas).filter(|it| it.node == node && it.state == State::Stored);
        let bytes = page.iter().map(|block| u64::from(block.facts.size)).sum();
        Ok(asked.all(|it| found.contains_key(&it.generation)).then_some((page.last().map(|block| block.id), bytes)))
    }

    /// Takes the next step of a node's scrub, if one is due, and returns how long to wait.
    async fn scrub(&self, node: NodeId) -> Result<Duration> {
        let progress = sql!("SELECT scrubbed, scrubbed_to FROM nodes WHERE id = $1", node);
        let (ended, after): (Timestamp, BlockId) = self.db.read().await?.one(progress).await?;
        let rested = Duration::try_from(Timestamp::now().duration_since(ended)).unwrap_or_default();
        if after == BlockId::default() && rested < self.periods.scrub_every {
            return Ok(self.periods.scrub_every - rested);
        }
        let Some((last, bytes)) = self.inspect_page(node, after, true).await? else { return Ok(REST) };
        let mut tx = self.db.write().await?;
        let ended = if last.is_none() { tx.now } else { ended };
        tx.run(sql!(
            "UPDATE nodes SET scrubbed = $2, scrubbed_to = $3 WHERE id = $1",
            node,
            ended,
            last.unwrap_or_default()
        ))
        .await?;
        tx.commit().await?;
        Ok(Duration::from_secs_f64(bytes as f64 / SCRUB_BYTES_PER_SECOND))
    }

    /// Sends each of a node's orders once, and returns how long to wait.
    async fn send_deletions(&self, node: NodeId) -> Result<Duration> {
        let (mut after, mut rest) = (Generation::default(), REST);
        loop {
            let orders = blocks::deletions(&mut self.db.read().await?, node, after).await?;
            let Some(&(_, last)) = orders.last() else { return Ok(rest) };
            let ids = orders.iter().map(|&(hash, generation)| ReplicaId { hash, generation }).collect();
            let Ok((Reply::Deleted(gone), _)) = self.nodes.order(node, Action::Delete(ids), Default::default()).await
            else {
                return Ok(REST);
            };
            if gone.len() < orders.len() {
                // They wait for a disk, and the more they are, the less often they are all sent.
                rest += 4 * REST;
            }
            if !gone.is_empty() {
                let mut tx = self.db.write().await?;
                blocks::deleted(&mut tx, node, &gone).await?;
                tx.commit().await?;
            }
            after = last;
        }
    }
}

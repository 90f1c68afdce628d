//! Writes new packs in place of small blocks and of those that deletes have left largely unused.

use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use wasmill_blocks::{Block, blocking};
use wasmill_catalog::blocks;
use wasmill_catalog::packs::{self, Plan, Shelf};
use wasmill_model::{BlockId, Reason};

use crate::write::Destination;
use crate::{Coordinator, Result};

/// Between two rounds, so that a busy log's last pack is not written again for every few lines.
const ROUND: Duration = Duration::from_secs(2);
const AFTER_FAILURE: Duration = Duration::from_secs(20);

pub async fn run(grid: Arc<Coordinator>) {
    loop {
        match grid.pack_round().await {
            Ok(true) => {}
            Ok(false) => tokio::time::sleep(ROUND).await,
            Err(_) => tokio::time::sleep(AFTER_FAILURE).await,
        }
    }
}

impl Coordinator {
    /// Writes one pack for each shelf that has enough, and says whether there is sure to be more to do.
    async fn pack_round(self: &Arc<Self>) -> Result<bool> {
        let (shelves, mut is_behind) = (packs::shelves(&mut self.db.read().await?).await?, false);
        let mut failure = None;
        for shelf in shelves {
            match self.repack(shelf).await {
                Ok(leaves_more) => is_behind |= leaves_more,
                Err(problem) => failure = Some(problem),
            }
        }
        failure.map_or(Ok(is_behind), Err)
    }

    async fn repack(self: &Arc<Self>, shelf: Shelf) -> Result<bool> {
        let looking = self.pins.looking().await;
        let plan = packs::plan(&mut self.db.read().await?, shelf).await?;
        let mut chunks = self.stream(plan.content.clone(), self.pins.pin(plan.sources.iter().map(|block| block.0)));
        drop(looking);
        let mut content = Vec::new();
        loop {
            match chunks.try_next().await {
                Ok(Some(chunk)) => content.extend_from_slice(&chunk),
                Ok(None) => return self.replace(shelf, &plan, content).await.map(|()| plan.leaves_more),
                Err(problem) => {
                    return self.leave_out(plan.block_at(content.len()), problem.reason).await.map(|()| false);
                }
            }
        }
    }

    /// So that a block which cannot be read holds up no others. It is tried again when it is next due.
    async fn leave_out(&self, block: Option<BlockId>, reason: Reason) -> Result<()> {
        let mut tx = self.db.write().await?;
        packs::set_aside(&mut tx, block.as_slice()).await?;
        if reason != Reason::Damaged {
            blocks::postpone(&mut tx, block.as_slice(), 10 * AFTER_FAILURE).await?;
        }
        Ok(tx.commit().await?)
    }

    async fn replace(self: &Arc<Self>, (owner, replicas): Shelf, plan: &Plan, content: Vec<u8>) -> Result<()> {
        let mut written = None;
        if !content.is_empty() {
            let (buffer, block) = (self.buffer().await, blocking(move || Block::encode(owner, &content)).await);
            let to = Destination { owner, replicas, affinity: plan.sources[0].0 };
            written = Some(self.write(to, block, buffer).await?);
        }
        let mut tx = self.db.write().await?;
        match &written {
            Some(written) => {
                written.confirm(&mut tx).await?;
                packs::adopt(&mut tx, plan, written.extent.block).await?;
            }
            None => packs::set_aside(&mut tx, &plan.sources).await?,
        }
        Ok(tx.commit().await?)
    }
}

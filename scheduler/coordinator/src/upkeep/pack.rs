//! Writes new packs in place of small blocks and of those that deletes have left largely unused.

use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use wasmill_blocks::{Block, blocking};
use wasmill_catalog::blocks;
use wasmill_catalog::packs::{self, Plan, Shelf};
use wasmill_model::Reason;

use crate::write::Destination;
use crate::{Coordinator, Result};

/// Between two rounds, so that a busy log's last pack is not written again for every few lines.
const ROUND: Duration = Duration::from_secs(2);
const AFTER_FAILURE: Duration = Duration::from_secs(30);

pub async fn run(grid: Arc<Coordinator>) {
    loop {
        if !grid.pack_round().await.unwrap_or(false) {
            tokio::time::sleep(ROUND).await;
        }
    }
}

impl Coordinator {
    /// Writes one pack for each shelf that has enough, and says whether there is sure to be more to do.
    async fn pack_round(self: &Arc<Self>) -> Result<bool> {
        let (shelves, mut is_behind) = (packs::shelves(&mut self.db.read().await?).await?, false);
        for shelf in shelves {
            let looking = self.pins.looking().await;
            let plan = packs::plan(&mut self.db.read().await?, shelf).await?;
            let pin = self.pins.pin(plan.sources.iter().map(|block| block.0));
            drop(looking);
            is_behind |= plan.leaves_more;
            let mut content = Vec::new();
            let mut chunks = self.stream(plan.content.clone(), pin);
            let repack = async {
                while let Some(chunk) = chunks.try_next().await? {
                    content.extend_from_slice(&chunk);
                }
                self.replace(shelf, &plan, std::mem::take(&mut content)).await
            };
            if let Err(problem) = repack.await {
                // The block that could not be read is left out for a while, so that it holds up no others.
                let mut read = content.len();
                let unread =
                    plan.content.iter().find(|it| read.checked_sub(it.len as usize).map(|left| read = left).is_none());
                let stuck = unread.map(|extent| extent.block);
                let mut tx = self.db.write().await?;
                packs::set_aside(&mut tx, stuck.as_slice()).await?;
                if problem.reason != Reason::Damaged {
                    blocks::postpone(&mut tx, stuck.as_slice(), AFTER_FAILURE).await?;
                }
                tx.commit().await?;
            }
        }
        Ok(is_behind)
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

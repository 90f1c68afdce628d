//! Sends a task's parts to the store. The last blocks of each are still on their way when its slot takes the next task.

use std::collections::VecDeque;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use tokio::sync::OwnedSemaphorePermit;
use tokio::task::JoinHandle;
use wasmill_blocks::{Block, ReplicaId};
use wasmill_job::work::{Reply, Request, Written};
use wasmill_job::{Fault, JobId};
use wasmill_model::pieces::{self, PIECE_BYTES};
use wasmill_model::{Generation, Hash, UserId};
use wasmill_net::buffers;

use super::Shift;
use super::provider::Waiter;

/// Blocks that a node may have on their way, for each of its cores.
pub const OFFERS_PER_CORE: usize = 3;

/// A part, all of whose blocks have been offered.
pub struct Storing {
    taken: Vec<u64>,
    offers: VecDeque<JoinHandle<Result<u64, Fault>>>,
    hash: Option<Hash>,
}

impl Storing {
    pub fn begin(
        shift: &Arc<Shift>,
        waiter: &Waiter,
        (job, tenant): (JobId, UserId),
        part: &File,
    ) -> Result<Storing, Fault> {
        let (len, mut digests) = (part.metadata()?.len(), Vec::new());
        let mut storing = Storing { taken: Vec::new(), offers: VecDeque::new(), hash: None };
        for (index, at) in (0..len).step_by(PIECE_BYTES).enumerate() {
            let room = waiter.wait(async {
                let room = shift.worker.offers.clone().acquire_owned().await.expect("it is never closed");
                storing.gather(JoinHandle::is_finished).await.map(|()| room)
            })?;
            let size = PIECE_BYTES.min((len - at) as usize);
            let mut piece = buffers::take(size);
            piece.resize(size, 0);
            part.read_exact_at(&mut piece, at)?;
            let piece = buffers::share(piece);
            digests.push(pieces::digest(index, &piece));
            storing.offers.push_back(waiter.spawn(offer(shift.clone(), job, Block::encode(tenant, &piece), room)));
        }
        Ok(Storing { hash: pieces::whole(&digests), ..storing })
    }

    pub async fn finish(mut self) -> Result<Written, Fault> {
        self.gather(|_| true).await?;
        Ok(Written::Stored { pieces: self.taken, hash: self.hash })
    }

    async fn gather(&mut self, is_due: fn(&JoinHandle<Result<u64, Fault>>) -> bool) -> Result<(), Fault> {
        while let Some(offer) = self.offers.pop_front_if(|offer| is_due(offer)) {
            self.taken.push(offer.await.map_err(|error| Fault::Grid(error.to_string()))??);
        }
        Ok(())
    }
}

/// The coordinator chooses the block's nodes, and they fetch it from here.
async fn offer(shift: Arc<Shift>, job: JobId, block: Block, _room: OwnedSemaphorePermit) -> Result<u64, Fault> {
    let Block { hash, len, bytes } = block;
    let (generation, size) = (Generation(shift.worker.numbers.fetch_add(1, Ordering::Relaxed)), bytes.len() as u32);
    let _offered = shift.worker.server.offer(ReplicaId { hash, generation }, bytes);
    match shift.ask(&Request::Offer { job, hash, generation, len, size }).await? {
        Reply::Taken(number) => Ok(number),
        _ => Err(Fault::Grid("the coordinator did not take its output".into())),
    }
}

//! Makes a job's output appear, and the job succeed, in one transaction.

use std::collections::HashMap;
use std::sync::Arc;

use wasmill_blocks::{Block, blocking};
use wasmill_catalog::{Content, Extent, blocks, jobs};
use wasmill_job::work::Written;
use wasmill_job::{JobInfo, JobState};
use wasmill_model::pieces::PIECE_BYTES;
use wasmill_model::{Reason, Staged};
use wasmill_replicas::{Replica, State};

use super::Run;
use super::plan::Output;
use crate::write::Destination;
use crate::{Coordinator, Result};

/// They are made in one turn of the only writer.
const MAX_FILES: usize = 500_000;

impl Coordinator {
    /// Fails with [`Reason::Damaged`] if no node in touch has some of the output.
    pub(super) async fn commit(self: &Arc<Self>, run: &Run, info: JobInfo, files: &[(String, Staged)]) -> Result<()> {
        if files.len() > MAX_FILES {
            return Err(
                Reason::TooLarge.because(format_args!("it has {} files, and the most is {MAX_FILES}", files.len()))
            );
        }
        let folder = match &run.plan.output {
            Output::Grid(folder) => folder,
            Output::S3(output) => return self.commit_to_s3(run, info, output, files).await,
        };
        let lost = || Reason::Damaged.because("the only nodes with some of the output were lost");
        let parts: Vec<_> =
            files.iter().map(|(_, staged)| Written::from_staged(staged)).collect::<Option<_>>().ok_or_else(lost)?;
        let (packs, places) = pack(&parts);
        let mut stored = Vec::new();
        for pack in packs {
            let (to, buffer) = (
                Destination { owner: run.owner, replicas: run.plan.replicas, affinity: run.id.0 },
                self.buffer().await,
            );
            stored.push(self.write(to, blocking(move || Block::encode(to.owner, &pack)).await, buffer).await?);
        }

        let page = run.page().await;
        let mut tx = self.db.write().await?;
        for written in &stored {
            written.confirm(&mut tx).await?;
        }
        let held = HashMap::<_, _>::from_iter(jobs::held(&mut tx, Run::holders(run.id)[1]).await?);
        let (mut output, mut taken) = (
            vec![(folder.join("_SUCCESS")?, Content { extents: Vec::new(), hash: Some(blake3::hash(b"")) })],
            Vec::new(),
        );
        for (((name, _), part), (pack, skip)) in files.iter().zip(parts).zip(places) {
            let content = match part {
                Written::Inline(bytes) => {
                    let extent = stored.get(pack).map(|pack| Extent { skip, len: bytes.len() as u32, ..pack.extent });
                    Content {
                        extents: extent.filter(|extent| extent.len > 0).into_iter().collect(),
                        hash: Some(blake3::hash(&bytes)),
                    }
                }
                Written::Stored { pieces, hash } => {
                    let extents: Vec<_> = pieces
                        .iter()
                        .map(|offset| held.get(offset).copied())
                        .collect::<Option<_>>()
                        .ok_or_else(lost)?;
                    taken.extend(extents.iter().map(|extent| extent.block));
                    Content { extents, hash }
                }
            };
            output.push((folder.join(name)?, content));
        }
        let is_at_hand =
            |replica: &Replica| replica.state == State::Stored && self.nodes.session(replica.node).is_some();
        if !blocks::locate(&mut tx, &taken).await?.iter().all(|block| block.replicas.iter().any(is_at_hand)) {
            return Err(lost());
        }
        // With the rights that its submitter has now.
        let caller = wasmill_accounts::tokens::acting_as(&mut tx, run.owner).await?;
        jobs::publish(&mut tx, &caller, folder, info.request.overwrite, output).await?;
        page.end(&mut tx, JobInfo { state: JobState::Succeeded, ..info }).await?;
        Ok(tx.commit().await?)
    }
}

/// Packs of the parts that came in reports, and for each part which pack it would be in, and where.
fn pack(parts: &[Written]) -> (Vec<Vec<u8>>, Vec<(usize, u32)>) {
    let (mut packs, mut places) = (Vec::<Vec<u8>>::new(), Vec::new());
    for part in parts {
        let bytes = if let Written::Inline(bytes) = part { &bytes[..bytes.len().min(PIECE_BYTES)] } else { &[] };
        if !bytes.is_empty() && packs.last().is_none_or(|pack| pack.len() + bytes.len() > PIECE_BYTES) {
            packs.push(Vec::new());
        }
        places.push((packs.len().saturating_sub(1), packs.last().map_or(0, |pack| pack.len() as u32)));
        packs.last_mut().into_iter().for_each(|pack| pack.extend_from_slice(bytes));
    }
    (packs, places)
}

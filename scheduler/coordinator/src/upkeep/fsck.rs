//! Checks every replica, and names the files that cannot be read.

use std::ops::Range;

use wasmill_blocks::{Condition, FRAME_BYTES};
use wasmill_catalog::{blocks, files_of};
use wasmill_model::{BlockId, Caller, DamagedFile, Fsck};
use wasmill_replicas::{Replica, State};

use crate::{Coordinator, Result};

impl Coordinator {
    /// Checks some blocks after `after`. Unless `quick`, the nodes read them through. What is found gets repaired.
    pub async fn fsck(&self, caller: &Caller, after: BlockId, quick: bool) -> Result<Fsck> {
        caller.may(wasmill_model::Act::ChangeGrid)?;
        caller.require_admin("check the store")?;
        let limit = if quick { 1024 } else { 64 };
        let page = blocks::page(&mut self.db.read().await?, None, after, limit).await?;
        let is_deep = |replica: &Replica| !quick || replica.state == State::Damaged;
        let mut found = self.inspect(&page, is_deep, true).await?;
        found.extend(self.inspect(&page, |replica| !is_deep(replica), false).await?);
        let mut report = Fsck { next: page.get(limit as usize - 1).map(|block| block.id), ..Fsck::default() };
        for block in &page {
            let condition = |replica: &Replica| found.get(&replica.generation);
            let count = |test: &dyn Fn(&Replica) -> bool| block.replicas.iter().filter(|replica| test(replica)).count();
            let intact = count(&|replica| condition(replica) == Some(&Condition::Intact));
            let arriving = count(&|replica| replica.state == State::Writing && self.pins.holds(replica.generation.0));
            let bad = count(&|replica| {
                condition(replica).map_or(replica.state == State::Damaged, |it| *it != Condition::Intact)
            });
            let mut conn = self.db.read().await?;
            let is_short = intact + arriving < self.nodes.cluster().goal(block.wanted);
            if is_short && !blocks::is_needed(&mut conn, block.id).await? {
                continue;
            }
            report.blocks += 1;
            report.replicas += intact as u64;
            report.bad_replicas += bad as u64;
            report.under_replicated += u64::from(is_short);
            // It may have been moved, or its write confirmed, while it was being checked.
            let is_known = |now: &Replica| {
                now.state != State::Stored
                    || block.replicas.iter().any(|it| it.generation == now.generation && it.state != State::Writing)
            };
            if intact > 0
                || !blocks::locate(&mut conn, &[block.id]).await?.iter().flat_map(|it| &it.replicas).all(is_known)
            {
                continue;
            }
            let has = |replica: &Replica, frame: &Range<u32>| matches!(condition(replica), Some(Condition::Damaged(bad)) if !bad.iter().any(|bad| bad.contains(&frame.start)));
            let frames = (0..block.facts.len).step_by(FRAME_BYTES).map(|start| start..start + FRAME_BYTES as u32);
            let lost: Vec<_> =
                frames.filter(|frame| !block.replicas.iter().any(|replica| has(replica, frame))).collect();
            let silent =
                block.replicas.iter().filter(|replica| replica.state == State::Stored && condition(replica).is_none());
            let waits_for: Vec<_> = silent.map(|replica| replica.node).collect();
            let files = files_of(&mut conn, block.id, &lost).await?.into_iter();
            report.damaged.extend(files.map(|(path, in_trash)| DamagedFile {
                path,
                in_trash,
                waits_for: waits_for.clone(),
            }));
        }
        report.damaged.sort();
        report.damaged.dedup();
        Ok(report)
    }
}

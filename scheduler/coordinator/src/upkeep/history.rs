//! Keeps a day of the grid's load, in memory. It begins anew with each start.

use std::collections::VecDeque;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use wasmill_blocks::blocking;
use wasmill_core::Scheduler;
use wasmill_job::Load;
use wasmill_model::{Timestamp, Use};

use crate::Coordinator;

/// Jobs can be short, so it looks often, and keeps the mean of several looks.
const LOOK_EVERY: Duration = Duration::from_millis(250);
const LOOKS: u32 = 8;
const STRETCH: Duration = LOOK_EVERY.saturating_mul(LOOKS);
const KEPT: usize = 86_400 / STRETCH.as_secs() as usize;
const MOST_TOLD: usize = 120;

#[derive(Default)]
pub struct History(Mutex<VecDeque<Load>>);

pub async fn run(grid: Arc<Coordinator>) {
    let (mut looks, mut since, mut most) = (Vec::new(), Instant::now(), 1);
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        let dispatcher = grid.jobs.dispatcher.clone();
        let held = blocking(move || dispatcher.ask(Scheduler::load)).await;
        let [cores, memory] = held.map(|(used, of)| Use { used: used as f64, of: of as f64 });
        let read = grid.jobs.bytes_read.swap(0, Ordering::Relaxed) as f64;
        let throughput = Some(read / std::mem::replace(&mut since, Instant::now()).elapsed().as_secs_f64());
        looks.push(Load { at: Timestamp::now(), cores, memory, storage: None, throughput });
        // The first is kept at once, so that a new grid has something to show.
        if looks.len() >= most {
            let ids = Vec::from_iter(grid.nodes.changes().borrow().keys().copied());
            let spaces = ids.into_iter().filter_map(|id| grid.nodes.cluster().state(id)?.1);
            let storage = Some(sum(spaces.map(|it| Use { used: it.used as f64, of: (it.used + it.free) as f64 }), 1));
            let kept = &mut *grid.history.0.lock().expect("no holder panics");
            _ = kept.len() == KEPT && kept.pop_front().is_some();
            kept.push_back(Load { storage, ..mean(&std::mem::take(&mut looks)) });
            most = LOOKS as usize;
        }
    }
}

impl History {
    pub fn over(&self, period: Duration) -> Vec<Load> {
        let (mut kept, stretches) =
            (self.0.lock().expect("no holder panics"), period.div_duration_f64(STRETCH) as usize);
        let first = kept.len().saturating_sub(stretches.max(1));
        let recent = &kept.make_contiguous()[first..];
        recent.rchunks(recent.len().div_ceil(MOST_TOLD).max(1)).rev().map(mean).collect()
    }
}

fn mean(loads: &[Load]) -> Load {
    let of = |part: fn(&Load) -> Use| sum(loads.iter().map(part), loads.len());
    Load {
        at: loads.last().map_or_else(Timestamp::now, |last| last.at),
        cores: of(|it| it.cores),
        memory: of(|it| it.memory),
        storage: Some(of(|it| it.storage.unwrap_or_default())),
        throughput: Some(loads.iter().filter_map(|it| it.throughput).sum::<f64>() / loads.len() as f64),
    }
}

fn sum(parts: impl Iterator<Item = Use>, divisor: usize) -> Use {
    let (used, of) = parts.fold((0.0, 0.0), |(used, of), it| (used + it.used, of + it.of));
    Use { used: used / divisor as f64, of: of / divisor as f64 }
}

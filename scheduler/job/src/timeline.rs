//! When and where a job's attempts ran, in a size that does not grow with their number.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use wasmill_model::NodeId;

use crate::TaskInfo;

/// About as many as a screen can tell apart. Past it they are brought down to half.
const MAX_SPANS: usize = 2000;

/// A job's attempts. In a large job, short ones that followed each other on a core are one span.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Timeline {
    /// In no set order.
    pub spans: Vec<Span>,
    /// The attempts that are in none, because the job ran on very many cores. Failures and long ones are kept first.
    pub omitted: u64,
    /// When each lane of each node was last left.
    #[serde(skip)]
    lanes: BTreeMap<NodeId, Vec<f64>>,
}

/// One attempt, or several in a row.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Span {
    /// The name of its stage.
    pub stage: String,
    /// The first's place in the stage.
    pub index: u32,
    /// How many attempts it stands for.
    pub attempts: u64,
    /// Where it ran.
    pub node: NodeId,
    /// Spans in one lane of one node do not overlap.
    pub lane: u32,
    /// In seconds since the job was submitted.
    pub start: f64,
    /// The same.
    pub end: f64,
    /// How it ended.
    pub ending: Ending,
}

/// What became of an attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// It gave its task's result.
    Done,
    /// Its job ended, or another attempt was quicker.
    Stopped,
    /// It made room for another's job.
    Preempted,
    /// It failed, or its node was lost.
    Failed,
    /// Nothing yet.
    Running,
}

impl Span {
    /// One attempt, which ran for so many seconds until `end`.
    pub fn new((stage, index): (&str, u32), node: NodeId, seconds: f64, end: f64, ending: Ending) -> Span {
        let [start, end] = [end - seconds, end].map(|time| (time.max(0.0) * 1e4).round() / 1e4);
        Span { stage: stage.into(), index, attempts: 1, node, lane: 0, start, end, ending }
    }
}

/// For an attempt that is running.
impl From<Span> for TaskInfo {
    fn from(Span { stage, index, node, start, end, .. }: Span) -> TaskInfo {
        TaskInfo { stage, index, node, start, seconds: end - start, usage: None }
    }
}

impl Timeline {
    /// Adds an attempt that ended no sooner than those before.
    pub fn add(&mut self, mut span: Span) {
        // Ends are heard of a little late, and a core's next attempt has begun by then.
        let (lanes, late) = (self.lanes.entry(span.node).or_default(), 0.002 + (span.end - span.start) / 20.0);
        let free = lanes.iter().enumerate().filter(|(_, left)| **left <= span.start + late);
        let lane = free.max_by(|a, b| a.1.total_cmp(b.1)).map_or(lanes.len(), |(lane, _)| lane);
        lanes.resize(lanes.len().max(lane + 1), 0.0);
        (span.lane, span.start) = (lane as u32, span.start.max(lanes[lane]).min(span.end));
        lanes[lane] = span.end;
        self.spans.push(span);
        if self.spans.len() > MAX_SPANS {
            self.coarsen();
        }
    }

    /// When the last ended.
    pub fn seconds(&self) -> f64 {
        self.spans.iter().map(|span| span.end).fold(0.0, f64::max)
    }

    /// Joins neighbours into ever longer spans, so that a straggler stays one of its own for as long as can be.
    fn coarsen(&mut self) {
        self.spans.sort_by_key(|span| (span.node, span.lane, span.end.to_bits()));
        let whole = self.seconds();
        for grain in (0..12).rev().map(|halvings| whole / f64::from(1 << halvings)) {
            if self.spans.len() > MAX_SPANS / 2 {
                self.spans.dedup_by(|next, span| {
                    let is_alike = (span.node, span.lane, &span.stage, span.ending)
                        == (next.node, next.lane, &next.stage, next.ending);
                    let joins = is_alike && next.end - span.start <= grain;
                    if joins {
                        (span.end, span.attempts) = (next.end, span.attempts + next.attempts);
                    }
                    joins
                });
            }
        }
        let interest =
            |span: &Span| (span.ending >= Ending::Failed, ((span.end - span.start) / span.attempts as f64).to_bits());
        self.spans.sort_by_key(|span| std::cmp::Reverse(interest(span)));
        self.omitted += self.spans.drain(self.spans.len().min(MAX_SPANS / 2)..).map(|span| span.attempts).sum::<u64>();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_number_of_attempts_fit_and_a_straggler_and_a_failure_still_stand_out() {
        for (nodes, omits) in [(8, false), (5000, true)] {
            let mut timeline = Timeline::default();
            for index in 0..100_000 {
                let (end, ending) =
                    (f64::from(1 + index / nodes), if index == 777 { Ending::Failed } else { Ending::Done });
                timeline.add(Span::new(("map", index), NodeId(index % nodes), 1.0, end, ending));
            }
            let whole = timeline.seconds();
            timeline.add(Span::new(("map", 100_000), NodeId(0), whole, whole, Ending::Done));
            timeline.coarsen();
            let Timeline { spans, omitted, .. } = timeline;
            assert!(spans.len() <= MAX_SPANS && (omitted > 0) == omits);
            assert_eq!(spans.iter().map(|span| span.attempts).sum::<u64>() + omitted, 100_001);
            assert!([777, 100_000].iter().all(|&index| spans.iter().any(|it| (it.index, it.attempts) == (index, 1))));
        }
    }
}

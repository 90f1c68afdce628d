//! Reads a job's input from the nodes that have it, a little ahead of its reader.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use tokio::task::JoinHandle;
use wasmill_blocks::{Piece, Refusal, Reply, Ticket, race};
use wasmill_job::work::{self, Fetch, News, Request};
use wasmill_job::{Fault, JobId};

use super::Shift;

/// So much is asked about at once. A slower task could outlast its grants, and then asks again.
const LOCATED_BYTES: u64 = 64 << 20;
const AHEAD: usize = 3;

type Fetched = Result<(Vec<Piece>, Bytes), String>;

pub struct Reader {
    shift: Arc<Shift>,
    job: JobId,
    /// All that has not been handed over yet.
    pub ranges: VecDeque<Range<u64>>,
    /// The fetches for the start of that: those under way, with their lengths, and then those to come.
    flight: VecDeque<(u32, JoinHandle<Fetched>)>,
    located: VecDeque<Fetch<Ticket>>,
}

impl Reader {
    pub fn new(shift: Arc<Shift>, job: JobId, ranges: impl Iterator<Item = Range<u64>>) -> Reader {
        let mut ranges: Vec<_> = ranges.filter(|range| !range.is_empty()).collect();
        ranges.dedup_by(|next, kept| (kept.end == next.start).then(|| kept.end = next.end).is_some());
        Reader { shift, job, ranges: ranges.into(), flight: VecDeque::new(), located: VecDeque::new() }
    }

    /// The next bytes, as they are stored.
    pub async fn next(&mut self) -> Result<Option<(Vec<Piece>, Bytes)>, Fault> {
        let mut failure = None;
        while !self.ranges.is_empty() {
            if self.flight.is_empty() && self.located.is_empty() {
                self.locate(failure.is_some()).await?;
            }
            while self.flight.len() < AHEAD
                && let Some(next) = self.located.pop_front()
            {
                self.flight.push_back((next.len, tokio::spawn(fetch(self.shift.clone(), next))));
            }
            let (len, oldest) = self.flight.pop_front().ok_or_else(|| Fault::Grid("the input is nowhere".into()))?;
            match oldest.await.unwrap_or_else(|error| Err(error.to_string())) {
                Ok(fetched) => {
                    self.pass(len.into());
                    return Ok(Some(fetched));
                }
                Err(cause) if failure.is_some() => {
                    return Err(Fault::Grid(format!("its input could not be read: {cause}")));
                }
                // The grants may have expired, or the blocks have moved.
                Err(cause) => (failure, self.flight, self.located) = (Some(cause), VecDeque::new(), VecDeque::new()),
            }
        }
        Ok(None)
    }

    async fn locate(&mut self, is_retry: bool) -> Result<(), Fault> {
        let mut left = LOCATED_BYTES;
        let first = self.ranges.iter().map_while(|range| {
            let len = left.min(range.end - range.start);
            left -= len;
            (len > 0).then_some(range.start..range.start + len)
        });
        let request = Request::Locate { job: self.job, ranges: first.collect(), is_retry };
        if let work::Reply::Located(fetches) = self.shift.ask(&request).await? {
            self.located = fetches.into();
        }
        Ok(())
    }

    fn pass(&mut self, mut len: u64) {
        while let Some(range) = self.ranges.front_mut().filter(|_| len > 0) {
            let passed = len.min(range.end - range.start);
            (range.start, len) = (range.start + passed, len - passed);
            self.ranges.pop_front_if(|range| range.is_empty());
        }
    }
}

async fn fetch(shift: Arc<Shift>, Fetch { block, len, tickets }: Fetch<Ticket>) -> Fetched {
    let ask = async |ticket: &Ticket| match shift.worker.server.call(ticket, Bytes::new()).await {
        Ok((Reply::Read(pieces), payload)) if pieces.iter().map(|piece| piece.len).sum::<u32>() == len => {
            Ok((pieces, payload))
        }
        Ok(_) => Err(Refusal::Damaged),
        Err(refusal) => {
            if matches!(refusal, Refusal::Damaged | Refusal::Missing) {
                _ = shift.news.send(News::Suspect(block));
            }
            Err(refusal)
        }
    };
    let mut asks = Vec::new();
    for ticket in &tickets {
        asks.push(ask(ticket));
    }
    race(asks, |_| {}).await.map_err(|failures| match failures.first() {
        Some((at, refusal)) => format!("node {} has some of it, and {refusal}", tickets[*at].peer.node),
        None => "no node that has some of it is in touch".into(),
    })
}

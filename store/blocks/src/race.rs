//! Asks one node after another for the same thing, without waiting long for any.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use crate::Refusal;

/// If a node has not answered after this, the next is asked beside it.
const STALL: Duration = Duration::from_millis(500);

/// The first answer, or else each refusal with the position of its question. `stalled` hears of those that are slow.
pub async fn race<T>(
    asks: Vec<impl Future<Output = Result<T, Refusal>>>,
    stalled: impl Fn(usize),
) -> Result<T, Vec<(usize, Refusal)>> {
    let (mut waiting, mut asked, mut failures) = (asks.into_iter().enumerate(), FuturesUnordered::new(), Vec::new());
    loop {
        let latest = waiting.next().map(|(at, ask)| {
            asked.push(async move { (at, ask.await) });
            at
        });
        match tokio::time::timeout(STALL, asked.next()).await {
            Ok(Some((_, Ok(answer)))) => return Ok(answer),
            Ok(Some((at, Err(refusal)))) => failures.push((at, refusal)),
            Ok(None) => return Err(failures),
            Err(_) => latest.into_iter().for_each(&stalled),
        }
    }
}

//! Usage: `wasmill-bench-floors costs|transfer FILE`. Prints one line of JSON, of median seconds.

mod costs;
mod transfer;

use std::path::Path;

use anyhow::bail;

const ROUNDS: usize = 5;

fn main() -> anyhow::Result<()> {
    let times = match &std::env::args().collect::<Vec<_>>()[..] {
        [_, part, file] if part == "costs" => costs::measure(Path::new(file))?,
        [_, part, file] if part == "transfer" => {
            tokio::runtime::Runtime::new()?.block_on(transfer::measure(Path::new(file)))?
        }
        _ => bail!("usage: wasmill-bench-floors costs|transfer FILE"),
    };
    println!("{times}");
    Ok(())
}

fn median(mut seconds: Vec<f64>) -> f64 {
    seconds.sort_by(f64::total_cmp);
    seconds[seconds.len() / 2]
}

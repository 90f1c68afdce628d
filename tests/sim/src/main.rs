//! Measures the real scheduler on simulated nodes, and prints one line of JSON.

use std::error::Error;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use wasmill_sim::contention::{self, Fairness, Rate};

const USAGE: &str =
    "usage: wasmill-sim scale MAPS REDUCERS | place NODES FAN WAITING PLACEMENTS | share SEED NODES SECONDS MIB...";

fn main() -> ExitCode {
    match measure(&std::env::args().skip(1).collect::<Vec<_>>()) {
        Ok(figures) => println!("{figures}"),
        Err(error) => {
            eprintln!("wasmill-sim: {error}");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}

fn measure(arguments: &[String]) -> Result<String, Box<dyn Error>> {
    let (command, numbers) = arguments.split_first().ok_or(USAGE)?;
    match (
        command.as_str(),
        &numbers.iter().map(|number| number.parse()).collect::<Result<Vec<u32>, _>>().or(Err(USAGE))?[..],
    ) {
        ("scale", &[maps @ 1..=u32::MAX, reducers]) => scale(maps, reducers),
        ("place", &[nodes @ 1..=u32::MAX, fan @ 1..=u32::MAX, waiting, placements]) => {
            let Rate { placements, seconds, least_waiting } =
                contention::rate(nodes, fan, waiting.into(), placements.into());
            Ok(format!(r#"{{"placements":{placements},"seconds":{seconds:.3},"least_waiting":{least_waiting}}}"#))
        }
        ("share", &[seed, nodes @ 1..=u32::MAX, seconds, ref sizes @ ..]) if !sizes.is_empty() => {
            let (sizes, length) =
                (Vec::from_iter(sizes.iter().map(|&mib| mib.into())), Duration::from_secs(seconds.into()));
            let Fairness { most_below, most_above, least_use, longest_wait, preempted: (preempted, started) } =
                contention::fairness(seed.into(), nodes, &[4, 5, 5], &sizes, length);
            let shares = format!(r#""most_below":{most_below},"most_above":{most_above},"least_use":{least_use}"#);
            let wait = longest_wait.as_secs_f64();
            Ok(format!(r#"{{{shares},"longest_wait":{wait},"preempted":{preempted},"started":{started}}}"#))
        }
        _ => Err(USAGE.into()),
    }
}

/// What a job of this shape costs a coordinator.
fn scale(maps: u32, reducers: u32) -> Result<String, Box<dyn Error>> {
    let started = Instant::now();
    let summary = wasmill_sim::scale::run(maps, reducers)?;
    let (seconds, peak) = (started.elapsed().as_secs_f64(), peak_resident_bytes()?);
    // What was run, which need not be what was asked for if planning changes.
    let tasks = |name| summary.stages.iter().find(|stage| stage.name == name).map_or(0, |stage| stage.tasks);
    let (maps, reducers) = (tasks("map"), tasks("reduce"));
    Ok(format!(r#"{{"maps":{maps},"reducers":{reducers},"seconds":{seconds:.3},"peak_resident_bytes":{peak}}}"#))
}

fn peak_resident_bytes() -> Result<u64, Box<dyn Error>> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    Ok(kib.ok_or("/proc/self/status gives no VmHWM")?.trim().parse::<u64>()? << 10)
}

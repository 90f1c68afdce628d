//! `wasmill-sim scale MAPS REDUCERS`: what a job of that shape costs a coordinator, as one line of JSON.

use std::error::Error;
use std::process::ExitCode;
use std::time::Instant;

const USAGE: &str = "usage: wasmill-sim scale MAPS REDUCERS";

fn main() -> ExitCode {
    match scale(&std::env::args().skip(1).collect::<Vec<_>>()) {
        Ok(figures) => println!("{figures}"),
        Err(error) => {
            eprintln!("wasmill-sim: {error}");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}

fn scale(arguments: &[String]) -> Result<String, Box<dyn Error>> {
    let (Ok(maps @ 1..), Ok(reducers)) = (match arguments {
        [command, maps, reducers] if command == "scale" => (maps.parse(), reducers.parse()),
        _ => return Err(USAGE.into()),
    }) else {
        return Err(format!("MAPS must be a number above 0, and REDUCERS a number; {USAGE}").into());
    };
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

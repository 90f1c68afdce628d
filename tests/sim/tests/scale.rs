//! Runs the binary, so that each job's peak memory is its own.

use std::process::Command;

fn peak_bytes(maps: u32, reducers: u32) -> u64 {
    let mut command = Command::new(env!("CARGO_BIN_EXE_wasmill-sim"));
    let output = command.args(["scale", &maps.to_string(), &reducers.to_string()]).output().unwrap();
    let line = String::from_utf8(output.stdout).unwrap();
    assert!(line.starts_with(&format!(r#"{{"maps":{maps},"reducers":{reducers},"#)), "{line}");
    line.trim_end().trim_end_matches('}').rsplit(':').next().unwrap().parse().unwrap()
}

#[test]
fn memory_does_not_grow_as_maps_times_reducers() {
    // Eight bytes for each pair would be 160 MB. The reports in flight can differ by 32 MiB between any two runs.
    let (few, many) = (peak_bytes(10_000, 10), peak_bytes(10_000, 2000));
    assert!(many < few + (64 << 20), "{few} bytes for 10 reducers, and {many} for 2,000");
}

//! What the binary does for those who write jobs: new projects, Python's bundles, and the interpreters.

pub mod bundle;
pub mod interpreters;
pub mod new;
mod packages;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, bail};

/// By their paths within `guest-sdk`.
const CARRIED: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/carried.rs"));

const QUIET_PIP: [&str; 3] = ["--quiet", "--disable-pip-version-check", "--no-input"];

/// Where compiled modules, interpreters and packages are kept.
pub fn cache() -> Option<PathBuf> {
    std::env::var_os("WASMILL_CACHE").map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("wasmill")))
}

/// The carried files whose paths start so, each with the rest of its path.
fn carried(prefix: &str) -> impl Iterator<Item = (&'static str, &'static [u8])> {
    CARRIED.iter().filter_map(move |(path, content)| Some((path.strip_prefix(prefix)?, *content)))
}

fn write(path: &Path, content: impl AsRef<[u8]>) -> anyhow::Result<()> {
    let written = std::fs::create_dir_all(path.parent().unwrap_or(path)).and_then(|()| std::fs::write(path, content));
    written.with_context(|| path.display().to_string())
}

/// Runs Python or pip to its end. The error is the last that it said.
fn succeed(command: &mut Command) -> anyhow::Result<()> {
    const LINES: usize = 12;
    let output = command.output().with_context(|| format!("{} cannot be run", command.get_program().display()))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(if output.stderr.is_empty() { &output.stdout } else { &output.stderr });
        let lines = Vec::from_iter(said.trim().lines());
        bail!("{}", lines[lines.len().saturating_sub(LINES)..].join("\n"));
    }
    Ok(())
}

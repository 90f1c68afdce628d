//! Fetches the pure-Python wheels of a `requirements.txt`. No code of theirs runs on this machine.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, anyhow};
use wasmill_files::Workdir;

use super::{QUIET_PIP, succeed};

/// That of the interpreter.
const PYTHON_VERSION: &str = "3.14";
const ONLY_WHEELS: &str = "--only-binary=:all:";
const FOR_ANY_MACHINE: [&str; 4] = ["--platform=any", "--abi=none", "--python-version", PYTHON_VERSION];
/// How pip names what it cannot find.
const NOT_FOUND: &str = "No matching distribution found for ";
const NEEDS_NATIVE_CODE: &str =
    "needs native code, which cannot run in the sandbox; if it can do without, copy its Python beside the script";

/// Returns the folder that they are in. It is kept, so a job keeps its versions until its requirements change.
pub fn install(requirements: &Path, cache: Option<&Path>) -> anyhow::Result<PathBuf> {
    let (requirements, cache) =
        (std::path::absolute(requirements)?, cache.context("there is no cache folder; set WASMILL_CACHE")?);
    let (beside, cache) =
        (requirements.parent().unwrap_or(&requirements), std::path::absolute(cache.join("packages"))?);
    let text = fs::read(&requirements)?;
    let mut hasher = blake3::Hasher::new();
    hasher.update(PYTHON_VERSION.as_bytes()).update(&text);
    // It may name wheels, and more files of requirements.
    for named in String::from_utf8_lossy(&text).split_whitespace().filter_map(|word| fs::read(beside.join(word)).ok()) {
        hasher.update(&named);
    }
    let installed = cache.join(&hasher.finalize().to_hex()[..32]);
    if installed.exists() {
        return Ok(installed);
    }
    eprintln!("Fetching the packages of {} with pip", requirements.display());
    fs::create_dir_all(&cache)?;
    let work = Workdir::new(&cache)?;
    let target = work.path().join("packages");
    fs::create_dir(&target)?;
    let mut install = pip("install");
    install.arg(ONLY_WHEELS).args(FOR_ANY_MACHINE);
    install
        .args(["--no-compile", "--no-warn-conflicts", "--target"])
        .arg(&target)
        .arg("--requirement")
        .arg(&requirements);
    succeed(install.current_dir(beside)).map_err(|error| explain(error, &requirements, work.path()))?;
    refuse_libraries(&target)?;
    // To avoid native code, pip may have gone back to an old version.
    let names = fs::read_dir(&target)?.flatten().filter_map(|entry| entry.file_name().into_string().ok());
    let versions =
        BTreeSet::from_iter(names.filter_map(|name| Some(name.strip_suffix(".dist-info")?.replace('-', " "))));
    eprintln!("Fetched {}", Vec::from_iter(versions).join(", "));
    // Launchers, which name this machine's Python.
    _ = fs::remove_dir_all(target.join("bin"));
    match fs::rename(&target, &installed) {
        Err(error) if !installed.exists() => Err(error.into()),
        _ => Ok(installed),
    }
}

fn pip(action: &str) -> Command {
    let mut command = Command::new("python3");
    command.args(["-c", include_str!("wheels.py"), PYTHON_VERSION, action]).args(QUIET_PIP);
    command
}

fn explain(error: anyhow::Error, requirements: &Path, scratch: &Path) -> anyhow::Error {
    let said = error.to_string();
    if let Some(line) = said.lines().find(|line| line.ends_with("is not a supported wheel on this platform.")) {
        return anyhow!(
            "{} {NEEDS_NATIVE_CODE}",
            line.split_whitespace().find(|it| it.ends_with(".whl")).unwrap_or(line)
        );
    }
    if let Some(line) = said.lines().find(|line| line.contains(" is not a wheel, ")) {
        return anyhow!("{}; make one with `pip wheel`, and name that", line.trim_start_matches("SystemExit: "));
    }
    match native_packages(requirements, scratch) {
        Ok(names) if !names.is_empty() => anyhow!("{} {NEEDS_NATIVE_CODE}", names.join(", ")),
        _ if said.contains(NOT_FOUND) => {
            error.context("pip found no wheel; check the name, or make one with `pip wheel`")
        }
        _ => error.context("pip failed; fetching packages needs Python 3 and pip"),
    }
}

/// Those among all that are needed, directly or not, which have a wheel for this machine and none for any machine.
fn native_packages(requirements: &Path, scratch: &Path) -> anyhow::Result<Vec<String>> {
    let download = |into: &str| {
        let mut command = pip("download");
        command
            .args([ONLY_WHEELS, "--dest"])
            .arg(scratch.join(into))
            .current_dir(requirements.parent().unwrap_or(scratch));
        command
    };
    succeed(download("here").arg("--requirement").arg(requirements))?;
    let wheels = fs::read_dir(scratch.join("here"))?.flatten().filter_map(|wheel| wheel.file_name().into_string().ok());
    let mut names = Vec::new();
    for wheel in wheels.filter(|wheel| !wheel.ends_with("-any.whl")) {
        if let [name, version, ..] = Vec::from_iter(wheel.split('-'))[..]
            && succeed(download("any").args(FOR_ANY_MACHINE).args(["--no-deps", &format!("{name}=={version}")]))
                .is_err()
        {
            names.push(name.to_owned());
        }
    }
    names.sort();
    Ok(names)
}

/// Some wheels call themselves pure, and are not.
fn refuse_libraries(folder: &Path) -> anyhow::Result<()> {
    for entry in walkdir::WalkDir::new(folder).sort_by_file_name() {
        let path = entry?.into_path();
        if path.extension().is_some_and(|ending| ending == "so") {
            let package = path.strip_prefix(folder)?.iter().next().unwrap_or_default();
            anyhow::bail!("{} {NEEDS_NATIVE_CODE}", package.display());
        }
    }
    Ok(())
}

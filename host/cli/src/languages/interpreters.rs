//! Finds the interpreters beside the binary or in the cache, or else builds them from pinned packages.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, bail};
use clap::Args;
use wasmill_job::Job;
use wasmill_model::Language;

use super::{QUIET_PIP, cache, carried, succeed, write};
use crate::show::Out;

const FOLDER: &str = "interpreters";

#[derive(Args)]
pub struct Interpreters {
    /// Put them in this folder too. They are found in one called `interpreters` beside the binary
    #[arg(long, value_name = "DIR")]
    into: Option<PathBuf>,
    /// Print their paths as JSON
    #[arg(long)]
    pub json: bool,
}

/// This machine's interpreters.
pub struct Workshop {
    pub cache: Option<PathBuf>,
}

impl Interpreters {
    pub fn run(self) -> anyhow::Result<()> {
        let mut paths = BTreeMap::new();
        for language in Language::ALL {
            let mut path = Workshop { cache: cache() }.find_or_build(language)?;
            if let Some(copy) = self.into.as_ref().map(|folder| folder.join(name(language))) {
                if !copy.exists() {
                    publish(&path, &copy).with_context(|| copy.display().to_string())?;
                }
                path = copy;
            }
            paths.insert(language, path);
        }
        let lines = |paths: &BTreeMap<_, PathBuf>| Vec::from_iter(paths.values().map(|it| it.display().to_string()));
        Out::new(self.json).one(&paths, |paths| lines(paths).join("\n"))
    }
}

impl Workshop {
    /// Those that a job needs.
    pub fn supply(&self, job: &Job) -> anyhow::Result<BTreeMap<Language, PathBuf>> {
        job.languages().into_iter().map(|language| Ok((language, self.find_or_build(language)?))).collect()
    }

    fn find_or_build(&self, language: Language) -> anyhow::Result<PathBuf> {
        let beside = std::env::current_exe()?.with_file_name(FOLDER).join(name(language));
        if beside.exists() {
            return Ok(beside);
        }
        let folder = self.cache.as_ref().context("there is no cache folder; set WASMILL_CACHE")?.join(FOLDER);
        let path = folder.join(name(language));
        if !path.exists() {
            // Whoever holds this is building it, for us too.
            let turn =
                fs::create_dir_all(&folder).and_then(|()| File::create(folder.join(format!(".{language}.lock"))));
            let turn = turn.with_context(|| folder.display().to_string())?;
            turn.lock()?;
            if !path.exists() {
                build(language, &folder, &path).with_context(|| {
                    format!(
                        "the {language} interpreter could not be built. That needs Python 3.10 or later with venv and \
                         pip, and a package index; or put a release's `{FOLDER}` folder beside this binary"
                    )
                })?;
            }
        }
        Ok(path)
    }
}

impl wasmill_coordinator::Workshop for Workshop {
    fn name(&self, language: Language) -> String {
        name(language)
    }

    fn obtain(&self, language: Language) -> Result<PathBuf, String> {
        self.find_or_build(language).map_err(|error| format!("{error:#}"))
    }
}

/// The folder of a language's build, and all the files that go into it.
fn sources(language: Language) -> (&'static str, impl Iterator<Item = (&'static str, &'static [u8])>) {
    let (folder, own): (_, &[_]) = match language {
        Language::Python => ("python", &["python/interpreter/", "python/wasmill/"]),
        Language::JavaScript => ("js", &["js/interpreter/", "js/package/lib/"]),
    };
    (folder, carried("").filter(|(path, _)| *path == "c/wasmill.h" || own.iter().any(|it| path.starts_with(it))))
}

/// It changes with the glue, which must suit the host.
fn name(language: Language) -> String {
    let ((folder, files), mut hasher) = (sources(language), blake3::Hasher::new());
    files.for_each(|(path, content)| _ = hasher.update(path.as_bytes()).update(blake3::hash(content).as_bytes()));
    format!("{folder}-{:.16}.wasm", hasher.finalize().to_hex().as_str())
}

fn build(language: Language, within: &Path, to: &Path) -> anyhow::Result<()> {
    eprintln!("Building the {language} interpreter with Python and pip. This takes a minute or so, once.");
    let ((folder, mut files), work) = (sources(language), wasmill_files::Workdir::new(within)?);
    let work = std::path::absolute(work.path())?;
    files.try_for_each(|(path, content)| write(&work.join(path), content))?;
    let (recipe, python, built) =
        (work.join(folder).join("interpreter"), work.join("venv/bin/python"), work.join("built"));
    eprintln!("  fetching its tools");
    // With -I, no file in the user's folder is taken for one of Python's own.
    succeed(Command::new("python3").args(["-Im", "venv"]).arg(work.join("venv")))?;
    let mut install = Command::new(&python);
    install.args(["-Im", "pip", "install", "--no-compile"]).args(QUIET_PIP);
    succeed(install.arg("--requirement").arg(recipe.join("requirements.txt")))?;

    let (errors, mut script) = (work.join("errors"), Command::new(&python));
    script.arg("-u").arg(recipe.join("build.py")).arg(&built).current_dir(&work);
    let mut script = script.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(File::create(&errors)?).spawn()?;
    let steps = script.stdout.take().map(BufReader::new).into_iter().flat_map(BufRead::lines);
    steps.map_while(Result::ok).for_each(|step| eprintln!("  {step}"));
    if !script.wait()?.success() {
        bail!("{}", String::from_utf8_lossy(&fs::read(errors)?).trim());
    }
    Ok(publish(&built, to)?)
}

/// It appears whole, and for all to read.
fn publish(from: &Path, to: &Path) -> std::io::Result<()> {
    let folder = to.parent().unwrap_or(to);
    let draft = fs::create_dir_all(folder).and_then(|()| tempfile::NamedTempFile::new_in(folder))?;
    fs::copy(from, &draft)?;
    draft.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
    draft.as_file().sync_all()?;
    Ok(draft.persist(to).map(drop)?)
}

//! Packs a Python script with the user's own modules, and the packages of its `requirements.txt`, in one zip.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use clap::Args;
use regex_automata::meta::Regex;
use tempfile::TempDir;
use wasmill_job::Job;
use wasmill_model::{Language, Size};

use super::packages;
use crate::show::Out;

/// In a bundle, it names the script to run.
const MAIN: &str = ".main";
/// Packages are some MB. A folder of more was probably never meant as one.
const MAX_BYTES: Size = Size::mib(256);

#[derive(Args)]
pub struct Bundle {
    /// The job
    #[arg(value_name = "SCRIPT.py")]
    script: PathBuf,
    /// The file to write [default: SCRIPT.zip]
    #[arg(long, short, value_name = "FILE.zip")]
    output: Option<PathBuf>,
    /// Print what was packed as JSON
    #[arg(long)]
    pub json: bool,
}

/// Local files, by their names in a bundle.
type Files = BTreeMap<String, PathBuf>;

/// Bundles that last as long as this does.
#[derive(Default)]
pub struct Bundles {
    folders: Vec<TempDir>,
    /// What went into them.
    pub sources: Vec<PathBuf>,
}

impl Bundle {
    pub fn run(self) -> anyhow::Result<()> {
        let output = self.output.unwrap_or_else(|| self.script.with_extension("zip"));
        if !is_script(&self.script) || !Language::is_bundle(&output) {
            bail!("a bundle is made of a .py file, and its own name ends in .zip");
        }
        let files = gather(&self.script, super::cache().as_deref())?;
        pack(&self.script, &files, &output)?;
        let packed = serde_json::json!({ "bundle": output, "files": Vec::from_iter(files.keys()) });
        let count = wasmill_model::counted(files.len() as u64, "file");
        Out::new(self.json).one(&packed, |_| format!("Packed {count} in {}", output.display()))
    }
}

impl Bundles {
    /// Puts a bundle in the place of each local script that needs more than itself.
    pub fn make(job: &mut Job, cache: Option<&Path>) -> anyhow::Result<Bundles> {
        let mut bundles = Bundles::default();
        for script in job.modules_mut().filter(|path| is_script(path) && path.is_file()) {
            let files = gather(script, cache)?;
            if files.len() > 1 {
                let folder = TempDir::new()?;
                let bundle = folder.path().join(script.file_name().unwrap_or_default()).with_extension("zip");
                pack(script, &files, &bundle)?;
                bundles.sources.push(std::mem::replace(script, bundle));
                bundles.folders.push(folder);
            }
        }
        Ok(bundles)
    }
}

fn is_script(path: &Path) -> bool {
    Language::of(path) == Some(Language::Python) && !Language::is_bundle(path)
}

/// As when Python runs it, what lies beside the script hides a package of the same name.
fn gather(script: &Path, cache: Option<&Path>) -> anyhow::Result<Files> {
    let folder = script.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let (mut files, mut unread) =
        (Files::from([(name_within(script.parent(), script)?, script.into())]), vec![script.to_owned()]);
    let mut seen = std::collections::BTreeSet::from(["wasmill".to_owned()]);
    let statements = Regex::new(
        r"(?m)(?:^|[;:\u{feff}])[ \t]*(?:import[ \t]+((?:\\\r?\n|[^\n;#])+)|from[ \t]+([^ \t\n.]+)[^ \t\n]*[ \t]+import)",
    )?;
    while let Some(source) = unread.pop() {
        let text = fs::read(&source).with_context(|| source.display().to_string())?;
        for name in
            imports(&statements, &String::from_utf8_lossy(&text)).into_iter().filter(|it| seen.insert(it.clone()))
        {
            for (name, path) in module(folder, &name)? {
                unread.extend(is_script(&path).then(|| path.clone()));
                files.insert(name, path);
            }
        }
    }
    let requirements = folder.join("requirements.txt");
    if requirements.is_file() {
        let installed = packages::install(&requirements, cache).with_context(|| requirements.display().to_string())?;
        for (name, path) in tree(&installed, &installed)? {
            files.entry(name).or_insert(path);
        }
    }
    Ok(files)
}

/// The first names of the modules that a source imports. One too many, from within a string, does no harm.
fn imports(statements: &Regex, source: &str) -> Vec<String> {
    let lists = statements.captures_iter(source).filter_map(|found| found.get_group(1).or(found.get_group(2)));
    let first_name =
        |item: &str| item.split(|c: char| !c.is_alphanumeric() && c != '_').find(|it| !it.is_empty()).map(String::from);
    lists.flat_map(|list| source[list.range()].split(',')).filter_map(first_name).collect()
}

/// A package comes with its data. A folder with no `__init__.py` may be anything, so only its sources come.
fn module(folder: &Path, name: &str) -> anyhow::Result<Files> {
    let (package, file) = (folder.join(name), format!("{name}.py"));
    Ok(match () {
        () if package.join("__init__.py").is_file() => tree(folder, &package)?,
        () if folder.join(&file).is_file() => Files::from([(file.clone(), folder.join(file))]),
        () if package.is_dir() => tree(folder, &package)?.into_iter().filter(|(_, path)| is_script(path)).collect(),
        () => Files::new(),
    })
}

fn tree(base: &Path, top: &Path) -> anyhow::Result<Files> {
    let is_wanted = |entry: &walkdir::DirEntry| {
        entry.depth() == 0
            || entry.file_name() != "__pycache__" && !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let mut files = Files::new();
    for entry in walkdir::WalkDir::new(top).follow_links(true).into_iter().filter_entry(is_wanted) {
        let entry = entry?;
        if entry.file_type().is_file() {
            files.insert(name_within(Some(base), entry.path())?, entry.into_path());
        }
    }
    Ok(files)
}

fn name_within(base: Option<&Path>, path: &Path) -> anyhow::Result<String> {
    let name = base.and_then(|base| path.strip_prefix(base).ok()).unwrap_or(path).to_str();
    Ok(name.with_context(|| format!("the name of {} is not UTF-8", path.display()))?.to_owned())
}

/// The same files make the same bytes, so a grid is sent them once.
fn pack(script: &Path, files: &Files, to: &Path) -> anyhow::Result<()> {
    let bytes = Size(files.values().map(|path| Ok(path.metadata()?.len())).sum::<std::io::Result<u64>>()?);
    if bytes > MAX_BYTES {
        bail!(
            "{} and what it imports are {bytes}, and the limit is {MAX_BYTES}; give data as --file",
            script.display()
        );
    }
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    let options = zip::write::SimpleFileOptions::default().last_modified_time(zip::DateTime::DEFAULT);
    zip.start_file(MAIN, options)?;
    zip.write_all(name_within(script.parent(), script)?.as_bytes())?;
    for (name, path) in files {
        zip.start_file(name, options)?;
        File::open(path)
            .and_then(|mut file| std::io::copy(&mut file, &mut zip))
            .with_context(|| path.display().to_string())?;
    }
    super::write(to, zip.finish()?.into_inner())
}

//! The files that go with a job, and which of them each command runs.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use tempfile::TempDir;
use wasmill_job::hadoop::Command;
use wasmill_job::{Job, SideFileRequest};
use wasmill_model::Language;

use super::flags::Flags;
use super::paths;

/// What Hadoop maps with when it is told nothing.
pub const IDENTITY: &str = "org.apache.hadoop.mapred.lib.IdentityMapper";
/// Linux reads no more of a `#!` line.
const SHEBANG_BYTES: u64 = 256;

#[derive(Default)]
pub struct Shipment {
    /// Local folders, each with the temporary one that holds its archive.
    pub packed: Vec<(PathBuf, TempDir)>,
}

impl Shipment {
    /// Adds the job's files and archives. An archive's folder keeps its whole name, as in Hadoop.
    pub fn gather(&mut self, flags: &Flags, job: &mut Job) -> anyhow::Result<()> {
        for (names, is_archive) in [(&["file", "files", "cacheFile"][..], false), (&["archives", "cacheArchive"], true)]
        {
            for written in names.iter().flat_map(|name| flags.all(name)).flat_map(paths::split) {
                let (path, alias) = written.rsplit_once('#').map_or((written, None), |(path, name)| (path, Some(name)));
                let path = paths::side_file(path, flags.has("local"))?;
                let name = alias.map_or_else(|| own_name(&path), str::to_owned);
                let mut request = format!("./#{name}")
                    .parse()
                    .map(|it| SideFileRequest { path, ..it })
                    .map_err(|_| anyhow!("{written}: what follows # must be a plain file name"))?;
                let is_folder = request.path.is_dir();
                if is_folder {
                    let holder = TempDir::new()?;
                    let archive = holder.path().join(format!("{name}.tar"));
                    pack(&request.path, &archive).with_context(|| written.to_owned())?;
                    self.packed.push((std::mem::replace(&mut request.path, archive), holder));
                } else if !is_archive && alias.is_none() {
                    request.name = None;
                }
                if is_archive || is_folder { &mut job.archive } else { &mut job.file }.push(request);
            }
        }
        Ok(())
    }

    /// Has a command name its file as tasks see it, and say whether that is a script. A local one that was not among
    /// the job's files joins them.
    pub fn resolve(&self, typed: &str, job: &mut Job) -> anyhow::Result<Command> {
        let command: Command = typed.parse().map_err(|cause: String| anyhow!(cause))?;
        let [program, args @ ..] = command.words() else { return Ok(command) };
        let (name, source) = self.locate(program, job).ok_or_else(|| match &command {
            Command::Module(_) if !program.contains('.') => anyhow!(Command::not_runnable(program)),
            _ => anyhow!("there is no file {program}, here or among those of -file and -files"),
        })?;
        let words: Vec<_> = [name].into_iter().chain(args.iter().cloned()).collect();
        let is_named_python = matches!(command, Command::Python(_));
        let Some(source) = source else {
            let is_alias_of_script = |it: &SideFileRequest| {
                it.name.as_ref() == words.first() && it.path.extension().is_some_and(|it| it == "py")
            };
            return Ok(if is_named_python || job.file.iter().any(is_alias_of_script) {
                Command::Python(words)
            } else {
                Command::Module(words)
            });
        };
        let mut head = Vec::new();
        let read = File::open(&source).and_then(|file| file.take(SHEBANG_BYTES).read_to_end(&mut head));
        read.with_context(|| source.display().to_string())?;
        match head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&head).strip_prefix(b"#!").map(String::from_utf8_lossy)
        {
            _ if head.starts_with(b"\0asm") => return Ok(Command::Module(words)),
            // As on any Unix, the line counts only if the script is what the command starts with.
            Some(line) if typed.trim_start_matches([' ', '\'', '"']).starts_with(program) => {
                Command::check_shebang(line.lines().next().unwrap_or_default()).map_err(|cause| anyhow!(cause))?;
            }
            _ if is_named_python => {}
            _ if Language::is_bundle(&source) => {
                bail!("{program} is a bundle, which `submit` takes; here, give -archives and a script")
            }
            _ if head.contains(&0) => bail!(Command::not_runnable(program)),
            _ => bail!("{program} has no #! line; if it is Python, write python3 before it"),
        }
        Ok(Command::Python(words))
    }

    /// A program's name in a task's folder, and its file if that is on this machine.
    fn locate(&self, program: &str, job: &mut Job) -> Option<(String, Option<PathBuf>)> {
        let (name, path) = (program.trim_start_matches("./"), Path::new(program));
        let name_of = |file: &SideFileRequest| file.name.clone().unwrap_or_else(|| own_name(&file.path));
        if let Some((top, rest)) = name.split_once('/')
            && let Some(archive) = job.archive.iter().find(|it| name_of(it) == top)
        {
            let folder = self.packed.iter().find(|(_, holder)| archive.path.starts_with(holder.path()));
            return Some((name.to_owned(), folder.map(|(folder, _)| folder.join(rest))));
        }
        let is_same_file = |file: &&SideFileRequest| {
            file.path.canonicalize().ok().is_some_and(|it| path.canonicalize().ok() == Some(it))
        };
        let by_name = |name: &str| job.file.iter().find(|file| name_of(file) == name);
        let shipped = by_name(name).or_else(|| job.file.iter().find(is_same_file));
        match shipped.or_else(|| by_name(&own_name(path)).filter(|_| !path.is_file())) {
            Some(file) => Some((name_of(file), Some(file.path.clone()).filter(|path| path.is_file()))),
            None if path.is_file() => {
                job.file.push(SideFileRequest { phase: None, path: path.into(), name: None });
                Some((own_name(path), Some(path.into())))
            }
            None => None,
        }
    }
}

fn own_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The same files make the same bytes, so a grid is sent them once.
fn pack(folder: &Path, archive: &Path) -> anyhow::Result<()> {
    let mut builder = tar::Builder::new(File::create(archive)?);
    builder.mode(tar::HeaderMode::Deterministic);
    for entry in walkdir::WalkDir::new(folder).follow_links(true).min_depth(1).sort_by_file_name() {
        let path = entry?.into_path();
        builder.append_path_with_name(&path, path.strip_prefix(folder)?)?;
    }
    Ok(builder.finish()?)
}

//! A job's files as they were when it was submitted, laid end to end. A task names a file by where it starts there.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use wasmill_catalog::{self as catalog, Extent, Target};
use wasmill_db::Conn;
use wasmill_files::{Listing, Namespace, s3};
use wasmill_job::{Ceilings, Job};
use wasmill_model::{Blob, Caller, Entry, FileRef, GridPath, Hash, InputFile, Kind, Language, Problem, Reason, Staged};

use crate::Result;
use crate::buckets::Use;

/// The driver keeps some hundreds of bytes for each.
pub const MAX_INPUT_NAMES: usize = 2_000_000;
/// They are stored in one turn of the only writer. So many whole blocks are 16 TiB.
const MAX_EXTENTS: usize = 2_000_000;
/// Of inputs, modules and side files. Each is looked up by itself.
pub const MAX_PATHS: usize = 10_000;

/// All that a job's driver needs of the store.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    /// Its input files and the count of hidden names, encoded, since only the driver needs them apart.
    listing: wasmill_model::BString,
    blobs: Vec<(PathBuf, Blob)>,
    interpreters: BTreeMap<Language, Blob>,
    pub output: Output,
    /// The S3 buckets that it uses, by name only.
    pub buckets: BTreeMap<String, Use>,
    /// What the output's folder asked for, and had room for.
    pub replicas: u8,
    pub room: u64,
    /// Those of the queue that it was submitted to.
    pub ceilings: Ceilings,
}

/// Where a job writes.
#[derive(Clone, Serialize, Deserialize)]
pub enum Output {
    Grid(GridPath),
    S3(s3::Output),
}

/// What was found on S3 of all that a job names there.
#[derive(Default)]
pub struct Survey {
    /// By the positions of their inputs.
    pub inputs: BTreeMap<u32, Vec<InputFile>>,
    pub hidden: u64,
    pub output: Option<s3::Output>,
    pub buckets: BTreeMap<String, Use>,
}

/// The files that run a job's scripts.
pub type Interpreters = Vec<(Language, Entry)>;

/// What a job must hold: extents at their offsets, with their replicas.
#[derive(Default)]
pub struct Holdings {
    pub extents: Vec<(u64, Extent, u8)>,
    end: u64,
}

/// The driver's view of a plan. What it commits is only noted.
pub struct Store<'a>(&'a Plan, OnceLock<Vec<(String, Staged)>>);

impl Plan {
    /// Makes the job's paths whole, and checks them with the caller's rights.
    pub async fn make(
        conn: &mut Conn,
        caller: &Caller,
        job: &mut Job,
        mut survey: Survey,
        interpreters: Interpreters,
    ) -> Result<(Plan, Holdings)> {
        let complete = |path: &mut PathBuf| {
            s3::refuse_as_program(path)?;
            let text = path
                .to_str()
                .filter(|text| !text.is_empty())
                .ok_or_else(|| Reason::Invalid.because("a path is empty"))?;
            let text = text.strip_prefix("grid:").unwrap_or(text);
            let whole = if text.starts_with('/') { text.parse()? } else { GridPath::home(&caller.name).join(text)? };
            *path = whole.as_str().into();
            Ok::<_, Problem>(whole)
        };
        let programs: Vec<_> = job.programs_mut().map(complete).collect::<Result<_>>()?;
        let inputs: Vec<_> = job
            .input
            .iter_mut()
            .map(|path| (!s3::is_s3(path)).then(|| complete(path)).transpose())
            .collect::<Result<_>>()?;
        if programs.len() + inputs.len() > MAX_PATHS {
            return Err(Reason::TooLarge
                .because(format_args!("a job can name {MAX_PATHS} paths at most; name folders or patterns")));
        }
        let output = job.output.as_mut().ok_or_else(|| Reason::Invalid.because("a job needs an `output`"))?;
        let output = survey.output.map_or_else(|| complete(output).map(Output::Grid), |it| Ok(Output::S3(it)))?;
        let keep_clear_of = |other: &GridPath| match output.overlaps(other) {
            true => Err(Reason::Invalid
                .because(format_args!("the output {output} overlaps {other}, which the job needs; choose another"))),
            false => Ok(()),
        };

        let (mut holdings, mut blobs, mut files, mut hidden) =
            (Holdings::default(), Vec::new(), Vec::new(), survey.hidden);
        for path in programs {
            let file = catalog::readable(conn, caller, &path).await?;
            keep_clear_of(&path)?;
            blobs.push((path.as_str().into(), holdings.blob(conn, file).await?));
        }
        let mut held = BTreeMap::new();
        for (language, file) in interpreters {
            held.insert(language, holdings.blob(conn, file).await?);
        }
        for (input, path) in (0..).zip(&inputs) {
            let Some(path) = path else {
                files.extend(survey.inputs.remove(&input).unwrap_or_default());
                continue;
            };
            let mut found =
                catalog::jobs::input(conn, caller, path, MAX_INPUT_NAMES.saturating_sub(files.len())).await?;
            found.entries.iter().map(|entry| &entry.path).chain([path]).try_for_each(keep_clear_of)?;
            found.entries.retain(|entry| entry.kind == Kind::File);
            if found.entries.is_empty() {
                return Err(Reason::NotFound.because(format_args!("the input {path} matches no files")));
            }
            found.entries.sort_unstable_by(|a, b| a.path.cmp(&b.path));
            hidden += found.hidden;
            for (entry, file) in found.entries.iter().zip(holdings.add(conn, &found.entries).await?) {
                files.push(InputFile { input, path: entry.path.within(&found.base).unwrap_or_default().into(), file });
            }
        }
        let (replicas, room) = match &output {
            Output::Grid(path) => {
                let target = Target::Output { overwrite: job.overwrite };
                catalog::prospect(conn, caller, path, target, 1).await.map(|it| (it.replicas, it.room))?
            }
            Output::S3(_) => (0, 0),
        };
        let listing = postcard::to_stdvec(&(files, hidden)).expect("it is plain data").into();
        Ok((
            Plan {
                listing,
                blobs,
                interpreters: held,
                output,
                buckets: survey.buckets,
                replicas,
                room,
                ceilings: Ceilings::default(),
            },
            holdings,
        ))
    }

    pub fn encode(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("it is plain data")
    }

    pub fn decode(bytes: &[u8]) -> Result<Plan> {
        Ok(postcard::from_bytes(bytes).map_err(|_| wasmill_db::Error::Value)?)
    }
}

impl Output {
    /// Whether it is, holds or lies within this path of the grid's.
    pub fn overlaps(&self, other: &GridPath) -> bool {
        matches!(self, Output::Grid(path) if other.within(path).or(path.within(other)).is_some())
    }

    /// Where on S3 its parts go until the commit, if it is there.
    pub fn staging(&self) -> Option<String> {
        if let Output::S3(output) = self { Some(output.staging.to_string()) } else { None }
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Output::Grid(path) => path.fmt(f),
            Output::S3(output) => output.path.fmt(f),
        }
    }
}

impl Holdings {
    async fn blob(&mut self, conn: &mut Conn, file: Entry) -> Result<Blob> {
        let advice = format!("{} has been appended to, and so has no hash; put it again whole", file.path);
        let hash = file.hash.as_ref().and_then(|hash| Hash::from_hex(hash).ok());
        let hash = hash.ok_or_else(|| Reason::Invalid.because(advice))?;
        Ok(Blob { file: self.add(conn, &[file]).await?.remove(0), hash })
    }

    /// Neighbours in a pack become one extent, so a job of many small files holds few.
    async fn add(&mut self, conn: &mut Conn, files: &[Entry]) -> Result<Vec<FileRef>> {
        let place = |start: &mut u64, file: &Entry| {
            *start += file.size;
            Some(FileRef {
                location: file.path.as_str().into(),
                len: file.size,
                version: [file.id.0, *start - file.size],
            })
        };
        let placed = files.iter().scan(self.end, place).collect();
        for alike in files.chunk_by(|a, b| a.replicas == b.replicas) {
            let found =
                catalog::extents(conn, &alike.iter().map(|file| (file, 0..file.size)).collect::<Vec<_>>()).await;
            let changed = |error| match error {
                catalog::Error::NotFound(path) => {
                    Reason::Unavailable.because(format_args!("{path} changed while the job was being checked"))
                }
                other => other.into(),
            };
            for next in found.map_err(changed)? {
                if self.extents.len() >= MAX_EXTENTS {
                    return Err(Reason::TooLarge.because(format_args!("a job can read {MAX_EXTENTS} blocks at most")));
                }
                let continues = |(_, last, replicas): &&mut (u64, Extent, u8)| {
                    (last.block, last.skip + last.len, *replicas) == (next.block, next.skip, alike[0].replicas)
                };
                match self.extents.last_mut().filter(continues) {
                    Some((_, last, _)) => last.len += next.len,
                    None => self.extents.push((self.end, next, alike[0].replicas)),
                }
                self.end += u64::from(next.len);
            }
        }
        Ok(placed)
    }
}

impl Store<'_> {
    pub fn new(plan: &Plan) -> Store<'_> {
        Store(plan, OnceLock::new())
    }

    pub fn into_output(self) -> Vec<(String, Staged)> {
        self.1.into_inner().unwrap_or_default()
    }
}

impl Namespace for Store<'_> {
    fn list(&self, _: &[PathBuf]) -> Result<Listing, wasmill_files::Error> {
        let unreadable = |error| wasmill_files::at(Path::new("the job's plan"))(std::io::Error::other(error));
        postcard::from_bytes(&self.0.listing).map(|(files, hidden)| Listing { files, hidden }).map_err(unreadable)
    }

    fn blob(&self, path: &Path) -> Result<Blob, wasmill_files::Error> {
        let found = self.0.blobs.iter().find(|(known, _)| known == path).map(|(_, blob)| blob.clone());
        found.ok_or_else(|| wasmill_files::Error::NoMatch(path.into()))
    }

    fn interpreter(&self, language: Language) -> Result<Blob, wasmill_files::Error> {
        self.0.interpreters.get(&language).cloned().ok_or(wasmill_files::Error::NoInterpreter(language))
    }

    fn commit(&self, files: &[(String, Staged)], go_on: &dyn Fn() -> bool) -> Result<bool, wasmill_files::Error> {
        Ok(go_on() && self.1.set(files.to_vec()).is_ok())
    }
}

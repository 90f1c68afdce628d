//! `wasmill fs`.

mod buckets;
mod content;
mod list;
mod remote;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, bail};
use clap::{Args, Subcommand};
use remote::Remote;
use serde::Serialize;
use serde_json::json;
use wasmill_api::{RemoveQuery, Restore, Transfer};
use wasmill_files::s3::is_s3;
use wasmill_model::{Change, Created, Entry, EntryId, Kind, MAX_REPLICAS, NameGlob, Size, counted};

use crate::login::Access;
use crate::show::Out;

#[derive(Args)]
#[command(
    after_help = "A path that does not start with / is in your home. Quote a glob, so that your shell leaves it."
)]
pub struct Fs {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    pub access: Access,
}

#[derive(Subcommand)]
enum Command {
    /// Copy a local file or folder to the grid. Run it again to go on after a failure
    Put {
        /// A file, a folder, s3://BUCKET/PREFIX, or - for standard input
        local: PathBuf,
        /// The name of the copy. A file may also be put into a folder
        path: String,
        /// Replace files that differ or are damaged, for good
        #[arg(short = 'f', long)]
        overwrite: bool,
    },
    /// Copy a file or folder from the grid. Run it again to go on after a failure
    Get {
        path: String,
        /// The name of the copy, here or as s3://BUCKET/PREFIX. A file, or what a glob matches, may also be got into a folder
        local: PathBuf,
        /// Replace local files that differ
        #[arg(short = 'f', long)]
        overwrite: bool,
    },
    /// Print files, or those that globs match
    Cat {
        #[arg(required = true)]
        paths: Vec<String>,
    },
    /// Add to the end of a file, all at once. It is made if it is missing
    #[command(allow_missing_positional = true)]
    Append {
        /// A file, or - for standard input
        #[arg(default_value = "-")]
        local: PathBuf,
        path: String,
        /// Append whole lines as they arrive, and not once at the end
        #[arg(long)]
        lines: bool,
    },
    /// List folders, or what globs match
    Ls(list::Ls),
    /// Describe files or folders
    Stat {
        #[arg(required = true)]
        paths: Vec<String>,
    },
    /// Show how much folders hold
    Du { paths: Vec<String> },
    /// Make folders, and any above them
    Mkdir {
        #[arg(required = true)]
        paths: Vec<String>,
        /// As always
        #[arg(short, hide = true)]
        parents: bool,
    },
    /// Move a file or folder, all at once
    Mv(Move),
    /// Copy a file or folder, all at once. No data is copied
    Cp(Move),
    /// Move files or folders to your trash
    Rm {
        #[arg(required = true)]
        paths: Vec<String>,
        /// Remove folders that are not empty
        #[arg(short, long, short_alias = 'R')]
        recursive: bool,
        /// Remove them for good
        #[arg(long, alias = "skip-trash")]
        purge: bool,
        /// Take [ ] as a glob even in a path with no * or ?
        #[arg(long)]
        glob: bool,
    },
    /// List your trash
    Trash {
        /// Remove all that is in it for good
        #[arg(long)]
        empty: bool,
    },
    /// Bring back from your trash what was last removed from a path
    Restore {
        path: String,
        /// Put it here, and not where it was
        #[arg(long, value_name = "PATH")]
        to: Option<String>,
        /// An earlier removal, as `fs trash` numbers it
        #[arg(long)]
        id: Option<u64>,
    },
    /// Change who may read and write
    Chmod {
        /// Such as 750, or g+rX,o-rwx
        mode: String,
        #[command(flatten)]
        targets: Targets,
    },
    /// Change the owner or the group
    Chown {
        /// USER, USER:GROUP or :GROUP
        owner: String,
        #[command(flatten)]
        targets: Targets,
    },
    /// Set how many replicas all that is in a folder has, now and later
    #[command(alias = "setrep")]
    Replicas {
        /// With 0 it follows the folder above again
        #[arg(value_parser = clap::value_parser!(u8).range(..=i64::from(MAX_REPLICAS)))]
        count: u8,
        #[arg(required = true)]
        folders: Vec<String>,
    },
}

#[derive(Args)]
struct Move {
    #[arg(required = true)]
    from: Vec<String>,
    /// The new path, or a folder to put them in
    to: String,
    /// Let a file replace a file, for good
    #[arg(short = 'f', long)]
    overwrite: bool,
    /// As always
    #[arg(short, short_alias = 'R', hide = true)]
    recursive: bool,
}

#[derive(Args)]
struct Targets {
    #[arg(required = true)]
    paths: Vec<String>,
    /// All that is beneath them too
    #[arg(short = 'R', long, short_alias = 'r')]
    recursive: bool,
}

impl Fs {
    pub fn run(self) -> anyhow::Result<()> {
        let (remote, out) = (&Remote { client: self.access.client()? }, &Out::new(self.access.json));
        let (client, started) = (&remote.client, Instant::now());
        let change = |paths: &[String], change: Change| {
            out.quiet(&shaped(paths, remote.each(paths, |entry| client.change_entry(&entry.path, &change))?))
        };
        match self.command {
            Command::Put { local, path, overwrite } if is_s3(&local) => {
                let (path, done) = buckets::put(remote, &local, &path, overwrite)?;
                summary(out, "Put", &path, done, started)
            }
            Command::Get { path, local, overwrite } if is_s3(&local) => {
                let (target, done) = buckets::get(remote, &path, &local, overwrite)?;
                summary(out, "Got", &target, done, started)
            }
            Command::Put { local, path, overwrite } => {
                let (path, done) = content::put(client, &local, &path, overwrite)?;
                summary(out, "Put", path.as_str(), done, started)
            }
            Command::Get { path, local, .. } if local.as_os_str() == "-" => content::cat(remote, &[path]),
            Command::Get { path, local, overwrite } => {
                let (local, done) = content::get(client, &path, &local, overwrite)?;
                summary(out, "Got", &local.to_string_lossy(), done, started)
            }
            Command::Cat { paths } => content::cat(remote, &paths),
            Command::Append { local, path, lines } => {
                out.quiet(&content::append(client, &local, &remote.path(&path)?, lines)?)
            }
            Command::Ls(ls) => ls.run(remote, out),
            Command::Stat { paths } if out.json => out.quiet(&shaped(&paths, remote.expand(&paths)?)),
            Command::Stat { paths } => list::stat(&remote.expand(&paths)?, out),
            Command::Du { paths } => {
                let entries = remote.expand(&or_home(paths.clone()))?;
                entries
                    .iter()
                    .find(|entry| list::is_closed(entry))
                    .map_or(Ok(()), |it| Err(wasmill_api::Error::denied(&it.path)))?;
                if out.json { out.quiet(&shaped(&paths, entries)) } else { list::du(&entries, out) }
            }
            Command::Mkdir { paths, .. } => {
                let made = paths.iter().map(|path| Ok(client.make_folder(&remote.path(path)?)?));
                out.quiet(&shaped(&paths, made.collect::<anyhow::Result<_>>()?))
            }
            Command::Mv(moves) => out.quiet(&shaped(&moves.from, moves.run(remote, |it| client.rename(it))?)),
            Command::Cp(moves) => out.quiet(&shaped(&moves.from, moves.run(remote, |it| client.copy(it))?)),
            Command::Rm { paths, recursive, purge, glob } => {
                // Or else to remove `r[1].csv` twice would remove `r1.csv`.
                for text in paths.iter().filter(|text| !glob && text.contains('[') && !text.contains(['*', '?'])) {
                    client.stat(&remote.path(text)?).context("[ ] is a glob here only with --glob")?;
                }
                let removed =
                    remote.each(&paths, |entry| client.remove(&entry.path, &RemoveQuery { recursive, purge }))?;
                out.quiet(&shaped(&paths, removed))
            }
            Command::Trash { empty: true } => out.done(client.empty_trash()),
            Command::Trash { empty: false } => list::trash(client, out),
            Command::Restore { path, to, id } => {
                let (path, to) = (remote.path(&path)?, to.map(|to| remote.path(&to)).transpose()?);
                out.quiet(&client.restore(&Restore { path, id: id.map(EntryId), to })?)
            }
            Command::Chmod { mode, targets: Targets { paths, recursive } } => {
                change(&paths, Change { mode: Some(mode), recursive, ..Change::default() })
            }
            Command::Chown { owner, targets: Targets { paths, recursive } } => {
                let (owner, group) = owner.split_once(':').unwrap_or((&owner, ""));
                let [owner, group] = [owner, group].map(|name| (!name.is_empty()).then(|| name.to_owned()));
                change(&paths, Change { owner, group, recursive, ..Change::default() })
            }
            Command::Replicas { count, folders } => {
                change(&folders, Change { replicas: Some(count), ..Change::default() })
            }
        }
    }
}

impl Move {
    fn run(
        &self,
        remote: &Remote,
        act: impl Fn(&Transfer) -> Result<Entry, wasmill_api::Error>,
    ) -> anyhow::Result<Vec<Entry>> {
        let (to, sources) = (remote.path(&self.to)?, remote.expand(&self.from)?);
        let is_into =
            self.to.ends_with('/') || remote.client.find(&to)?.is_some_and(|entry| entry.kind == Kind::Folder);
        if sources.len() > 1 && !is_into {
            bail!("{to} is not a folder, and {} paths cannot all become it", sources.len());
        }
        let mut transfers = BTreeMap::new();
        for source in sources {
            let to = if is_into { to.join(source.path.name())? } else { to.clone() };
            if let Some(other) = transfers.insert(to.clone(), source.path.clone()).filter(|other| *other != source.path)
            {
                bail!("{other} and {} would both become {to}", source.path);
            }
        }
        transfers.into_iter().map(|(to, from)| Ok(act(&Transfer { from, to, overwrite: self.overwrite })?)).collect()
    }
}

/// One entry for one plain path, and else a list, however many there happen to be.
fn shaped(paths: &[String], entries: Vec<Entry>) -> serde_json::Value {
    let is_one = paths.len() <= 1 && !paths.iter().any(|path| path.contains(NameGlob::SPECIAL));
    if is_one { json!(entries.first()) } else { json!(entries) }
}

fn or_home(paths: Vec<String>) -> Vec<String> {
    if paths.is_empty() { vec![".".into()] } else { paths }
}

fn summary(out: &Out, verb: &str, path: &str, done: Created, started: Instant) -> anyhow::Result<()> {
    #[derive(Serialize)]
    struct Summary<'a> {
        path: &'a str,
        #[serde(flatten)]
        done: Created,
        seconds: f64,
    }
    out.one(&Summary { path, done, seconds: started.elapsed().as_secs_f64() }, |it| {
        let unchanged = if done.unchanged > 0 {
            format!("; {} there already", counted(done.unchanged, "file"))
        } else {
            String::new()
        };
        format!(
            "{verb} {}, {}, to {path} in {:.2} s{unchanged}",
            counted(done.files, "file"),
            Size(done.bytes),
            it.seconds
        )
    })
}

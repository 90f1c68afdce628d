//! `fs ls`, `stat`, `du` and `trash`.

use clap::Args;
use wasmill_api::{Client, TrashQuery};
use wasmill_model::{Entry, Kind, Size};

use super::remote::Remote;
use crate::show::{self, Out, Reported};

#[derive(Args)]
pub struct Ls {
    /// [default: your home]
    paths: Vec<String>,
    /// List all that is beneath each folder too
    #[arg(short = 'R', long, short_alias = 'r')]
    recursive: bool,
    /// Show sizes with units, and not in bytes
    #[arg(short = 'H', long)]
    human: bool,
    /// Print nothing but the paths
    #[arg(short = '1', long = "paths")]
    only_paths: bool,
    /// As always
    #[arg(short, short_alias = 'a', hide = true, action = clap::ArgAction::Count)]
    long: u8,
}

impl Ls {
    pub fn run(self, remote: &Remote, out: &Out) -> anyhow::Result<()> {
        let cells = |entry: &Entry| {
            if self.only_paths {
                return vec![entry.path.to_string()];
            }
            let mode = format!("{}{}", if entry.kind == Kind::Folder { 'd' } else { '-' }, entry.mode);
            let size = match self.human {
                _ if is_closed(entry) => "?".into(),
                true => Size(entry.size).to_string(),
                false => entry.size.to_string(),
            };
            vec![
                mode,
                entry.owner.clone(),
                entry.group.clone(),
                size,
                show::time(entry.modified),
                entry.path.to_string(),
            ]
        };
        let (mut rows, mut skipped) = (out.rows(&[3]), Vec::new());
        for text in super::or_home(self.paths.clone()) {
            for page in remote.client.pages(&remote.path(&text)?, self.recursive) {
                let page = page?;
                skipped.extend(page.denied.iter().map(|folder| wasmill_api::Error::denied(folder).to_string()));
                rows.add(&page.entries, cells)?;
            }
        }
        rows.end()?;
        if skipped.is_empty() { Ok(()) } else { Err(Reported(skipped.join("\nerror: ")).into()) }
    }
}

/// Whether it is a folder that the user may not list, and so is not told the size of.
pub fn is_closed(entry: &Entry) -> bool {
    entry.kind == Kind::Folder && entry.files.is_none()
}

pub fn stat(entries: &[Entry], out: &Out) -> anyhow::Result<()> {
    let describe = |entry: &Entry| {
        let quota = entry.quota.unwrap_or_default();
        let facts = [
            ("kind", Some(if entry.kind == Kind::Folder { "folder" } else { "file" }.into())),
            ("size", (!is_closed(entry)).then(|| format!("{} bytes ({})", entry.size, Size(entry.size)))),
            ("files", entry.files.map(|count| count.to_string())),
            ("folders", entry.folders.map(|count| count.to_string())),
            ("modified", Some(format!("{:.0}", entry.modified))),
            ("owner", Some(entry.owner.clone())),
            ("group", Some(entry.group.clone())),
            ("mode", Some(format!("{} ({})", String::from(entry.mode), entry.mode))),
            ("replicas", Some(entry.replicas.to_string())),
            ("blake3", entry.hash.clone()),
            ("quota", quota.bytes.map(|bytes| Size(bytes).to_string())),
            ("quota", quota.names.map(|names| format!("{names} names"))),
        ];
        let lines = facts.into_iter().filter_map(|(name, value)| Some(format!("\n  {name:<10}{}", value?)));
        show::one_line(entry.path.as_str()) + &lines.collect::<String>()
    };
    out.one(&entries, |entries| entries.iter().map(describe).collect::<Vec<_>>().join("\n"))
}

pub fn du(entries: &[Entry], out: &Out) -> anyhow::Result<()> {
    out.table(entries, "BYTES SIZE FILES FOLDERS PATH", &[0, 1, 2, 3], |entry| {
        let [files, folders] = [entry.files.unwrap_or(1), entry.folders.unwrap_or(0)].map(|count| count.to_string());
        vec![entry.size.to_string(), Size(entry.size).to_string(), files, folders, entry.path.to_string()]
    })
}

pub fn trash(client: &Client, out: &Out) -> anyhow::Result<()> {
    let mut all = Vec::<wasmill_model::Trashed>::new();
    while let page = client.trash(&TrashQuery { after: all.last().map(|last| last.id) })?
        && !page.is_empty()
    {
        all.extend(page);
    }
    all.sort_by_key(|trashed| trashed.removed);
    out.table(&all, "ID SIZE REMOVED PATH", &[0, 1], |it| {
        let slash = if it.kind == Kind::Folder { "/" } else { "" };
        vec![it.id.to_string(), Size(it.size).to_string(), show::time(it.removed), format!("{}{slash}", it.path)]
    })
}

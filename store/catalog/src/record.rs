//! A row of `entries`, the rows along a path, and who may do what with them.

use std::collections::HashMap;

use wasmill_db::{Conn, Tx, columns, sql};
use wasmill_model::{Caller, Entry, EntryId, GridPath, GroupId, Hash, Kind, Mode, Quota, Timestamp, UserId};

use crate::{Error, Result};

/// Unless a folder says otherwise.
pub const DEFAULT_REPLICAS: u8 = 3;
/// A request that copies or changes a tree keeps all other writers waiting, for some seconds at so many rows.
const MAX_ROWS: u64 = 2_000_000;

/// The parent of the root, whose name is empty.
pub const NOWHERE: EntryId = EntryId(0);
pub const ROOT: EntryId = EntryId(1);
/// The parent of the users' trashes, each under its user's name.
pub const TRASHES: EntryId = EntryId(2);
/// The parent of what is gone for good, until its rows have been deleted.
pub const GRAVE: EntryId = EntryId(3);

pub const READ: u16 = 4;
pub const WRITE: u16 = 2;
pub const SEARCH: u16 = 1;

/// Selects whole records.
macro_rules! select {
    ($rest:literal) => {
        concat!(
            "SELECT parent, name, id, is_folder, owner, grp, mode, size, modified, hash, ",
            "files, folders, replicas, quota_bytes, quota_names FROM entries ",
            $rest
        )
    };
}

/// Lets a statement use `tree`: the ids of the folder `$1` and of all folders beneath it.
macro_rules! with_tree {
    ($rest:literal) => {
        concat!(
            "WITH RECURSIVE tree (id) AS (SELECT CAST($1 AS BIGINT) UNION ALL ",
            "SELECT entries.id FROM tree CROSS JOIN entries WHERE parent = tree.id AND is_folder = 1) ",
            $rest
        )
    };
}

pub(crate) use {select, with_tree};

/// The columns that every entry has.
#[derive(Clone, Debug)]
pub struct Basics {
    pub parent: EntryId,
    pub name: String,
    pub id: EntryId,
    pub is_folder: bool,
    pub access: Access,
    pub size: u64,
    pub modified: Timestamp,
    pub hash: Option<Hash>,
}

#[derive(Clone, Debug)]
pub struct Record {
    pub basics: Basics,
    pub files: u64,
    pub folders: u64,
    pub replicas: Option<u8>,
    pub quota_bytes: Option<u64>,
    pub quota_names: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Access {
    pub owner: UserId,
    pub group: GroupId,
    pub mode: Mode,
}

columns!(Basics { parent, name, id, is_folder, access, size, modified, hash });
columns!(Record { basics, files, folders, replicas, quota_bytes, quota_names });
columns!(Access { owner, group, mode });

/// The records along a path from the root, as far as they exist.
#[derive(Clone, Debug)]
pub struct Chain {
    pub path: GridPath,
    pub records: Vec<Record>,
}

/// The entry at `path`.
pub async fn stat(conn: &mut Conn, caller: &Caller, path: &GridPath) -> Result<Entry> {
    Chain::resolve(conn, caller, path).await?.entry(conn, caller).await
}

/// The file at `path`, if the caller may read it.
pub async fn readable(conn: &mut Conn, caller: &Caller, path: &GridPath) -> Result<Entry> {
    let chain = Chain::resolve(conn, caller, path).await?;
    chain.file()?.access.require(caller, READ, "read", path)?;
    chain.entry(conn, caller).await
}

impl Access {
    pub fn allows(&self, caller: &Caller, bits: u16) -> bool {
        let shift = match () {
            () if self.owner == caller.user => 6,
            () if caller.groups.contains(&self.group) => 3,
            () => 0,
        };
        caller.admin || (self.mode.0 >> shift) & bits == bits
    }

    pub fn require(&self, caller: &Caller, bits: u16, action: &'static str, path: &GridPath) -> Result<()> {
        if self.allows(caller, bits) { Ok(()) } else { Err(Error::Denied { action, path: path.clone() }) }
    }

    pub fn is_run_by(&self, caller: &Caller) -> bool {
        caller.admin || self.owner == caller.user
    }

    pub fn is_sticky(&self) -> bool {
        self.mode.0 & Mode::STICKY != 0
    }

    /// That of a new entry in a folder with this one: shared as the folder is, unless the folder is sticky.
    pub fn for_child(&self, owner: UserId, is_folder: bool) -> Access {
        let (group, mode) =
            if self.is_sticky() { (GroupId(owner.0), 0o700) } else { (self.group, self.mode.0 | 0o700) };
        Access { owner, group, mode: Mode(if is_folder { mode } else { mode & 0o666 }) }
    }

    /// That of a file which takes the place of one with this. To replace a private file is not to share it.
    pub fn kept_by(&self, caller: &Caller) -> Option<Access> {
        self.is_run_by(caller).then_some(*self)
    }

    /// Whether the caller may take `child` out of a folder with this access.
    pub fn lets_go(&self, caller: &Caller, child: &Access) -> bool {
        self.allows(caller, WRITE | SEARCH) && (!self.is_sticky() || self.is_run_by(caller) || child.is_run_by(caller))
    }
}

impl std::ops::Deref for Record {
    type Target = Basics;

    fn deref(&self) -> &Basics {
        &self.basics
    }
}

impl From<Basics> for Record {
    fn from(basics: Basics) -> Record {
        Record { basics, files: 0, folders: 0, replicas: None, quota_bytes: None, quota_names: None }
    }
}

impl Record {
    pub async fn find(conn: &mut Conn, parent: EntryId, name: &str) -> Result<Option<Record>> {
        Ok(conn.first(sql!(select!("WHERE parent = $1 AND name = $2"), parent, name.to_owned())).await?)
    }

    /// The entry with this id and the folders above it, from the top. That is the root unless it was removed.
    pub async fn lineage(conn: &mut Conn, mut id: EntryId) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        while let Some(record) = conn.first::<Record>(sql!(select!("WHERE id = $1"), id)).await? {
            // Without a transaction, renames between the queries could lead round in a circle.
            if records.iter().any(|seen: &Record| seen.id == id) {
                break;
            }
            id = record.parent;
            records.insert(0, record);
        }
        Ok(records)
    }

    pub async fn insert(tx: &mut Tx, rows: &[Basics]) -> Result<()> {
        let text =
            "INSERT INTO entries (parent, name, id, is_folder, owner, grp, mode, size, modified, hash) VALUES ..";
        Ok(tx.insert(text, rows).await?)
    }

    pub async fn relink(&self, tx: &mut Tx, parent: EntryId, name: String) -> Result<()> {
        tx.run(sql!("UPDATE entries SET parent = $1, name = $2 WHERE id = $3", parent, name, self.id)).await?;
        Ok(())
    }

    pub fn names(&self) -> u64 {
        self.files + self.folders
    }

    pub fn kind(&self) -> Kind {
        if self.is_folder { Kind::Folder } else { Kind::File }
    }

    pub fn quota(&self) -> Option<Quota> {
        Some(Quota { bytes: self.quota_bytes, names: self.quota_names }).filter(|quota| *quota != Quota::default())
    }

    /// Each different kind and access among all that is beneath it.
    pub async fn kinds_beneath(&self, conn: &mut Conn) -> Result<Vec<(bool, Access)>> {
        let text = with_tree!(
            "SELECT DISTINCT is_folder, owner, grp, mode FROM tree CROSS JOIN entries WHERE parent = tree.id"
        );
        Ok(conn.all(sql!(text, self.id)).await?)
    }
}

impl Chain {
    /// Fails if the caller may not look in a folder on the way, and so tells nothing of what is in it.
    pub async fn resolve(conn: &mut Conn, caller: &Caller, path: &GridPath) -> Result<Chain> {
        let root = Record::find(conn, NOWHERE, "").await?.ok_or(wasmill_db::Error::Value)?;
        let mut chain = Chain { path: path.clone(), records: vec![root] };
        for name in path.names() {
            let depth = chain.records.len() - 1;
            let folder = &chain.records[depth];
            if !folder.is_folder {
                return Err(Error::IsFile(chain.path_at(depth)));
            }
            if !folder.access.allows(caller, SEARCH) {
                return Err(Error::Denied { action: "look in", path: chain.path_at(depth) });
            }
            let Some(record) = Record::find(conn, folder.id, name).await? else { break };
            chain.records.push(record);
        }
        Ok(chain)
    }

    pub fn path_at(&self, depth: usize) -> GridPath {
        path_of(GridPath::root(), &self.records[1..=depth])
    }

    /// The last record: the entry itself, or else the folder in which something would have to be made.
    pub fn deepest(&self) -> &Record {
        self.records.last().expect("the root is always there")
    }

    pub fn found(&self) -> Option<&Record> {
        self.records.get(self.path.names().count())
    }

    pub fn target(&self) -> Result<&Record> {
        self.found().ok_or_else(|| Error::NotFound(self.path.clone()))
    }

    pub fn file(&self) -> Result<&Record> {
        Some(self.target()?).filter(|record| !record.is_folder).ok_or_else(|| Error::IsFolder(self.path.clone()))
    }

    pub fn folder(&self) -> Result<&Record> {
        Some(self.target()?).filter(|record| record.is_folder).ok_or_else(|| Error::IsFile(self.path.clone()))
    }

    /// The folders above the entry that exist.
    pub fn above(&self) -> &[Record] {
        &self.records[..self.records.len().min(self.path.names().count())]
    }

    /// The entry, if the caller may take it out of its folder.
    pub fn detachable(&self, caller: &Caller) -> Result<&Record> {
        let record = self.target()?;
        match self.above().last() {
            Some(folder) if !folder.access.lets_go(caller, &record.access) => {
                Err(Error::Denied { action: "move, replace or remove", path: self.path.clone() })
            }
            Some(_) if self.path.as_str() != "/home" => Ok(record),
            _ => Err(Error::Fixed),
        }
    }

    pub fn replicas(&self) -> u8 {
        replicas(&self.records)
    }

    pub async fn entry(&self, conn: &mut Conn, caller: &Caller) -> Result<Entry> {
        let mut entries =
            describe(conn, caller, vec![(self.path.clone(), self.target()?.clone(), self.replicas())]).await?;
        Ok(entries.remove(0))
    }
}

/// Refuses work on the tree at `path` that would take as long as writing too many rows.
pub fn check_effort(path: &GridPath, rows: u64) -> Result<()> {
    if rows > MAX_ROWS { Err(Error::TooMany(path.clone())) } else { Ok(()) }
}

/// The path that these lead to from `base`.
pub fn path_of(base: GridPath, records: &[Record]) -> GridPath {
    records.iter().fold(base, |path, record| path.child(&record.name))
}

/// What the nearest of these folders asks for.
pub fn replicas(records: &[Record]) -> u8 {
    records.iter().rev().find_map(|record| record.replicas).unwrap_or(DEFAULT_REPLICAS)
}

/// Puts names to the owners and groups. A hash is only for those who may read the file, since it confirms a guess.
pub async fn describe(conn: &mut Conn, caller: &Caller, found: Vec<(GridPath, Record, u8)>) -> Result<Vec<Entry>> {
    let mut ids: Vec<_> = found.iter().flat_map(|(_, it, _)| [it.access.owner.0, it.access.group.0]).collect();
    ids.sort_unstable();
    ids.dedup();
    let names: Vec<(u64, String)> =
        conn.all_among(|| sql!("SELECT id, name FROM groups WHERE id IN (..)"), &ids).await?;
    let names = HashMap::<_, _>::from_iter(names);
    let name = |id: u64| names.get(&id).cloned().unwrap_or_else(|| id.to_string());
    let entries = found.into_iter().map(|(path, record, replicas)| {
        let is_open = record.is_folder && record.access.allows(caller, READ | SEARCH);
        Entry {
            path,
            kind: record.kind(),
            id: record.id,
            size: if is_open || !record.is_folder { record.size } else { 0 },
            modified: record.modified,
            owner: name(record.access.owner.0),
            group: name(record.access.group.0),
            mode: record.access.mode,
            replicas,
            hash: record.hash.filter(|_| record.access.allows(caller, READ)).map(|hash| hash.to_hex().to_string()),
            files: is_open.then_some(record.files),
            folders: is_open.then_some(record.folders),
            quota: record.quota().filter(|_| is_open),
        }
    });
    Ok(entries.collect())
}

//! Keeps each folder's totals true, and within its quota. Every change of what is beneath a folder passes here.

use std::collections::BTreeMap;
use std::ops::{AddAssign, Neg};

use wasmill_db::{Conn, Tx, columns, sql};
use wasmill_model::{Caller, EntryId, GridPath, Size};

use crate::record::{Chain, ROOT, Record, TRASHES};
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Totals {
    pub bytes: i64,
    pub files: i64,
    pub folders: i64,
}

columns!(Totals { bytes, files, folders });

/// The changes of one operation. Only their sum meets a quota, so a move within a full folder is allowed.
#[derive(Default)]
pub struct Ledger(BTreeMap<EntryId, Line>);

struct Line {
    path: GridPath,
    folder: Record,
    change: Totals,
    /// If it is a home, the change in its user's trash.
    trashed: Totals,
}

impl Totals {
    pub const FILE: Totals = Totals { bytes: 0, files: 1, folders: 0 };
    pub const FOLDER: Totals = Totals { bytes: 0, files: 0, folders: 1 };

    pub fn bytes(bytes: u64) -> Totals {
        Totals { bytes: bytes as i64, ..Totals::default() }
    }

    pub fn beneath(record: &Record) -> Totals {
        Totals { bytes: record.size as i64, files: record.files as i64, folders: record.folders as i64 }
    }

    /// An entry, and all that is beneath it.
    pub fn of(record: &Record) -> Totals {
        let mut totals = Totals::beneath(record);
        totals += if record.is_folder { Totals::FOLDER } else { Totals::FILE };
        totals
    }

    pub fn names(&self) -> i64 {
        self.files + self.folders
    }
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Totals) {
        self.bytes += other.bytes;
        self.files += other.files;
        self.folders += other.folders;
    }
}

impl Neg for Totals {
    type Output = Totals;

    fn neg(self) -> Totals {
        Totals { bytes: -self.bytes, files: -self.files, folders: -self.folders }
    }
}

impl Ledger {
    /// To this folder alone.
    pub fn add(&mut self, path: &GridPath, folder: &Record, change: Totals) {
        self.line(path, folder).change += change;
    }

    /// To every folder above a path.
    pub fn add_above(&mut self, chain: &Chain, change: Totals) {
        for (depth, folder) in chain.above().iter().enumerate() {
            self.add(&chain.path_at(depth), folder, change);
        }
    }

    /// To the caller's trash, which is returned. It counts against the quota of the caller's home.
    pub async fn add_to_trash(&mut self, conn: &mut Conn, caller: &Caller, change: Totals) -> Result<Record> {
        let path = GridPath::home(&caller.name);
        if let Some(homes) = Record::find(conn, ROOT, "home").await?
            && let Some(home) = Record::find(conn, homes.id, &caller.name).await?
        {
            self.line(&path, &home).trashed += change;
        }
        let trash = trash(conn, &caller.name).await?;
        self.add(&path, &trash, change);
        Ok(trash)
    }

    pub async fn check(&self, conn: &mut Conn) -> Result<()> {
        for line in self.0.values().filter(|line| line.folder.quota().is_some()) {
            let (mut needed, in_trash) = charged(conn, &line.path, &line.folder).await?;
            let mut growth = line.change;
            growth += line.trashed;
            needed += growth;
            let exceeded = |quota: Option<u64>, part: fn(&Totals) -> i64| {
                let needed = part(&needed) as u64;
                quota.filter(|&quota| part(&growth) > 0 && needed > quota).map(|quota| [quota, needed])
            };
            let bytes = exceeded(line.folder.quota_bytes, |totals| totals.bytes).map(|[quota, needed]| {
                let (quota_text, needed_text) = (Size(quota).to_string(), Size(needed).to_string());
                let alike = quota_text == needed_text;
                [quota_text, if alike { format!("{} more", Size(needed - quota)) } else { needed_text }]
            });
            let names = exceeded(line.folder.quota_names, Totals::names).map(|both| both.map(|n| format!("{n} names")));
            if let Some([quota, needed]) = bytes.or(names) {
                let hint = match (line.trashed.names() > 0, in_trash) {
                    (true, _) => ", since it includes the trash; remove it for good, with --purge",
                    (false, true) => ". That includes the trash, which `wasmill fs trash --empty` empties",
                    (false, false) => "",
                };
                return Err(Error::Quota { path: line.path.clone(), quota, needed, hint });
            }
        }
        Ok(())
    }

    pub async fn apply(self, tx: &mut Tx) -> Result<()> {
        self.check(tx).await?;
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        self.0.iter().for_each(|(id, line)| alike.entry(line.change).or_default().push(*id));
        let text = "UPDATE entries SET size = size + $1, files = files + $2, folders = folders + $3, modified = $4
                    WHERE id IN (..)";
        let now = tx.now;
        for (change, ids) in alike {
            tx.run_among(|| sql!(text, change, now), &ids).await?;
        }
        Ok(())
    }

    fn line(&mut self, path: &GridPath, folder: &Record) -> &mut Line {
        let (change, trashed) = Default::default();
        self.0.entry(folder.id).or_insert_with(|| Line { path: path.clone(), folder: folder.clone(), change, trashed })
    }
}

pub async fn trash(conn: &mut Conn, user: &str) -> Result<Record> {
    Ok(Record::find(conn, TRASHES, user).await?.ok_or(wasmill_db::Error::Value)?)
}

/// What counts against a folder's quota, and whether any of that is in a trash.
pub async fn charged(conn: &mut Conn, path: &GridPath, folder: &Record) -> Result<(Totals, bool)> {
    let is_home = *path == GridPath::home(&folder.name);
    let trash = if is_home { Record::find(conn, TRASHES, &folder.name).await? } else { None };
    let trashed = trash.as_ref().map(Totals::beneath).unwrap_or_default();
    let mut totals = Totals::beneath(folder);
    totals += trashed;
    Ok((totals, trashed.names() > 0))
}

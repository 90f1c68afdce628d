//! Makes files and folders, thousands at a time, and appends to files.

use std::collections::{BTreeMap, HashMap};

use wasmill_db::{Conn, Tx, sql};
use wasmill_model::{Caller, Created, EntryId, GridPath, Hash};

use crate::extents::{self, Extent, Placed};
use crate::ledger::{self, Ledger, Totals};
use crate::record::{Basics, Chain, READ, Record, SEARCH, WRITE, select, with_tree};
use crate::{Error, Result};

/// A file's extents are listed in memory while it is written or read.
pub const MAX_FILE_BYTES: u64 = 4 << 40;

/// What a file holds. Its blocks must be stored and confirmed.
#[derive(Clone, Debug, Default)]
pub struct Content {
    /// In order.
    pub extents: Vec<Extent>,
    /// Of all of it, if that is known.
    pub hash: Option<Hash>,
}

/// What to do about a file that is there already.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Existing {
    /// Fail.
    Refuse,
    /// Fail, unless it has the same content.
    KeepIfSame,
    /// Remove it for good.
    Replace,
}

/// What an upload is going to do at its path.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    /// Make a file.
    File(Existing),
    /// Add to a file, or make it.
    Append,
    /// Make files beneath a folder.
    Tree,
    /// Make a job's output.
    Output {
        /// Whether it may take the place of what is there.
        overwrite: bool,
    },
}

/// What an upload needs to know before it stores anything.
#[derive(Clone, Copy, Debug)]
pub struct Prospect {
    /// How many replicas to write.
    pub replicas: u8,
    /// Past this many bytes it would be refused, as things stand.
    pub room: u64,
}

/// A folder that new entries go in or beneath.
struct Open {
    record: Record,
    is_new: bool,
    replicas: u8,
    change: Totals,
}

/// Rows to write.
#[derive(Default)]
struct Batch {
    entries: Vec<Basics>,
    extents: Vec<Placed>,
    replaced: Vec<EntryId>,
    created: Created,
}

type Names = BTreeMap<String, Option<Content>>;

impl Content {
    /// Its length in bytes.
    pub fn size(&self) -> u64 {
        self.extents.iter().map(|extent| u64::from(extent.len)).sum()
    }
}

/// Refuses at once an upload of `bytes` that its commit would refuse.
pub async fn prospect(
    conn: &mut Conn,
    caller: &Caller,
    path: &GridPath,
    target: Target,
    bytes: u64,
) -> Result<Prospect> {
    let chain = Chain::resolve(conn, caller, path).await?;
    let (mut change, mut replicas, mut kept) = (Totals::default(), chain.replicas(), 0);
    match (chain.found(), target) {
        (None, _) => {
            chain.deepest().access.require(caller, WRITE, "write in", &chain.path_at(chain.records.len() - 1))?;
            change.files = 1;
        }
        (Some(_), Target::Tree) => {
            let folder = chain.folder()?;
            folder.access.require(caller, SEARCH, "look in", path)?;
            // A file must not count as written on one node because some other folder asked for that.
            let most = with_tree!("SELECT MAX(replicas) FROM tree CROSS JOIN entries WHERE entries.id = tree.id");
            if replicas == 1 {
                replicas = conn.one::<Option<u8>>(sql!(most, folder.id)).await?.unwrap_or(1);
            }
        }
        (Some(_), Target::Output { overwrite: false }) => return Err(Error::OutputExists(path.clone())),
        (Some(_), Target::Output { overwrite: true }) => {
            change = -Totals::bytes(crate::trash::removable(conn, caller, &chain).await?.size);
            replicas = crate::record::replicas(chain.above());
        }
        (Some(_), Target::Append) => {
            chain.file()?.access.require(caller, WRITE, "write to", path)?;
            kept = chain.deepest().size;
        }
        (Some(_), Target::File(Existing::Replace)) => {
            chain.file()?;
            change = -Totals::bytes(chain.detachable(caller)?.size);
        }
        (Some(_), Target::File(_)) => return chain.file().and(Err(Error::Exists(path.clone()))),
    }
    let mut room = if let Target::Output { .. } = target { u64::MAX } else { MAX_FILE_BYTES - kept };
    if bytes > room {
        return Err(Error::TooLarge(path.clone()));
    }
    let folders = if let Target::Tree = target { &chain.records[..] } else { chain.above() };
    let (mut ledger, freed) = (Ledger::default(), change.bytes.unsigned_abs());
    change += Totals::bytes(bytes);
    for (depth, folder) in folders.iter().enumerate().filter(|(_, folder)| folder.quota().is_some()) {
        let path = chain.path_at(depth);
        let used = ledger::charged(conn, &path, folder).await?.0.bytes as u64;
        room = room.min(folder.quota_bytes.map_or(room, |quota| quota.saturating_sub(used) + freed));
        ledger.add(&path, folder, change);
    }
    ledger.check(conn).await?;
    Ok(Prospect { replicas, room })
}

/// Makes these files, and these folders where there is no content, and any folders above them.
pub async fn create(
    tx: &mut Tx,
    caller: &Caller,
    items: Vec<(GridPath, Option<Content>)>,
    existing: Existing,
) -> Result<Created> {
    let root = Chain::resolve(tx, caller, &GridPath::root()).await?;
    let (record, replicas) = (root.deepest().clone(), root.replicas());
    let mut open = BTreeMap::from([(root.path, Open { record, is_new: false, replicas, change: Totals::default() })]);
    let mut batch = Batch::default();
    // A folder's path sorts before those of all that is in it.
    for (path, names) in by_folder(items)? {
        let folder = open.get_mut(&path).ok_or_else(|| Error::IsFile(path.clone()))?;
        let opened = batch.fill(tx, caller, (&path, folder), names, existing).await?;
        open.extend(opened);
    }
    let mut ledger = Ledger::default();
    while let Some((path, folder)) = open.pop_last() {
        if folder.change != Totals::default() {
            ledger.add(&path, &folder.record, folder.change);
        }
        if let Some(above) = path.split().and_then(|(above, _)| open.get_mut(&above)) {
            above.change += folder.change;
        }
    }
    extents::delete_files(tx, &batch.replaced).await?;
    Record::insert(tx, &batch.entries).await?;
    extents::insert(tx, &batch.extents).await?;
    ledger.apply(tx).await?;
    Ok(batch.created)
}

/// Adds to the end of a file, which is made if it is missing.
pub async fn append(tx: &mut Tx, caller: &Caller, path: &GridPath, content: Content) -> Result<()> {
    let chain = Chain::resolve(tx, caller, path).await?;
    if chain.found().is_none() {
        return create(tx, caller, vec![(path.clone(), Some(content))], Existing::Refuse).await.map(drop);
    }
    let (file, added) = (chain.file()?, content.size());
    file.access.require(caller, WRITE, "write to", path)?;
    if file.size + added > MAX_FILE_BYTES {
        return Err(Error::TooLarge(path.clone()));
    }
    if added > 0 {
        let rows: Vec<_> = extents::place(file.id, file.size, chain.replicas(), content.extents).collect();
        extents::insert(tx, &rows).await?;
        let text = "UPDATE entries SET size = size + $1, modified = $2, hash = NULL WHERE id = $3";
        tx.run(sql!(text, added, tx.now, file.id)).await?;
        let mut ledger = Ledger::default();
        ledger.add_above(&chain, Totals::bytes(added));
        ledger.apply(tx).await?;
    }
    Ok(())
}

/// The chain of `path`, once the folder that it would be in exists and the caller may write there.
pub async fn make_way(tx: &mut Tx, caller: &Caller, path: &GridPath) -> Result<Chain> {
    let (folder, _) = path.split().ok_or_else(|| Error::Exists(path.clone()))?;
    create(tx, caller, vec![(folder.clone(), None)], Existing::Refuse).await?;
    let chain = Chain::resolve(tx, caller, path).await?;
    chain.above().last().into_iter().try_for_each(|it| it.access.require(caller, WRITE, "write in", &folder))?;
    Ok(chain)
}

/// The names that each folder must come to hold. Of two files at one path, the later wins.
fn by_folder(items: Vec<(GridPath, Option<Content>)>) -> Result<BTreeMap<GridPath, Names>> {
    let mut folders = BTreeMap::<GridPath, Names>::new();
    for (mut path, mut content) in items {
        if content.is_some() && path.split().is_none() {
            return Err(Error::IsFolder(path));
        }
        while let Some((folder, name)) = path.split() {
            let is_known = folders.contains_key(&folder);
            let is_file = content.is_some();
            let before = folders.entry(folder.clone()).or_default().insert(name.into(), content.take());
            if before.is_some_and(|before| before.is_some() != is_file) {
                return Err(if is_file { Error::IsFolder(path) } else { Error::IsFile(path) });
            }
            if is_known {
                break;
            }
            path = folder;
        }
    }
    Ok(folders)
}

impl Batch {
    /// Sees to the names in one folder, and returns those that are folders.
    async fn fill(
        &mut self,
        tx: &mut Tx,
        caller: &Caller,
        (path, folder): (&GridPath, &mut Open),
        names: Names,
        existing: Existing,
    ) -> Result<Vec<(GridPath, Open)>> {
        let (parent, access) = (folder.record.id, folder.record.access);
        access.require(caller, SEARCH, "look in", path)?;
        let asked: Vec<_> = names.keys().filter(|_| !folder.is_new).cloned().collect();
        let found: Vec<Record> =
            tx.all_among(|| sql!(select!("WHERE parent = $1 AND name IN (..)"), parent), &asked).await?;
        let mut found: HashMap<_, _> = found.into_iter().map(|record| (record.name.clone(), record)).collect();
        let (mut opened, inherited) = (Vec::new(), folder.replicas);
        let mut open = |record: Record, is_new| {
            let (path, replicas) = (path.child(&record.name), record.replicas.unwrap_or(inherited));
            opened.push((path, Open { record, is_new, replicas, change: Totals::default() }));
        };
        for (name, content) in names {
            let mut kept = None;
            match (found.remove(&name), &content) {
                (None, _) => access.require(caller, WRITE, "write in", path)?,
                (Some(old), None) if old.is_folder => {
                    open(old, false);
                    continue;
                }
                (Some(_), None) => return Err(Error::IsFile(path.child(&name))),
                (Some(old), Some(_)) if old.is_folder => return Err(Error::IsFolder(path.child(&name))),
                (Some(old), Some(_)) if existing == Existing::Replace => {
                    if !access.lets_go(caller, &old.access) {
                        return Err(Error::Denied { action: "replace", path: path.child(&name) });
                    }
                    folder.change += -Totals::of(&old);
                    self.replaced.push(old.id);
                    kept = old.access.kept_by(caller);
                }
                (Some(old), Some(new)) => {
                    // To say that it is the same would tell what it holds.
                    let is_same = old.hash.is_some() && old.hash == new.hash && old.access.allows(caller, READ);
                    if existing == Existing::Refuse || !is_same {
                        return Err(Error::Exists(path.child(&name)));
                    }
                    self.created.unchanged += 1;
                    continue;
                }
            }
            let (id, is_folder) = (EntryId(tx.new_ids(1)), content.is_none());
            let (access, content) =
                (kept.unwrap_or(access.for_child(caller.user, is_folder)), content.unwrap_or_default());
            let (size, hash) = (content.size(), content.hash);
            let new = Record::from(Basics { parent, name, id, is_folder, access, size, modified: tx.now, hash });
            folder.change += Totals::of(&new);
            if is_folder {
                open(new.clone(), true);
            } else {
                self.extents.extend(extents::place(id, 0, inherited, content.extents));
                self.created.files += 1;
                self.created.bytes += size;
            }
            self.entries.push(new.basics);
        }
        Ok(opened)
    }
}

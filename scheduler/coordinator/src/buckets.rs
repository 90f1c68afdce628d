//! The register of S3 buckets and their grants. It is the only source of an address or a key that the grid uses for S3.

use std::collections::BTreeMap;

use wasmill_accounts::groups;
use wasmill_db::{Conn, Tx, sql};
use wasmill_files::s3::Bucket;
use wasmill_model::{BucketInfo, BucketKeys, BucketSettings, Caller, GroupId, Password, Reason};

use crate::Result;

/// Of one bucket. Each use of it reads them all.
const MAX_GRANTS: usize = 1000;

/// What is to be done with a bucket. Whoever may write one may read it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub enum Use {
    Read,
    Write,
}

/// The keys of a bucket that the caller may use so. One that is not the caller's is refused just as one that is not there.
pub async fn granted(conn: &mut Conn, caller: &Caller, name: &str, wanted: Use) -> Result<BucketKeys> {
    let grants: Vec<(GroupId, bool)> =
        conn.all(sql!("SELECT grp, may_write FROM bucket_grants WHERE bucket = $1", name.to_owned())).await?;
    let allows = |&(group, may_write): &_| caller.groups.contains(&group) && (may_write || wanted == Use::Read);
    if !caller.admin && !grants.iter().any(allows) {
        let (user, verb) = (&caller.name, if wanted == Use::Read { "read" } else { "write" });
        return Err(Reason::Forbidden
            .because(format_args!("{user} may not {verb} a bucket called {name}; see `wasmill admin bucket ls`")));
    }
    keys(conn, name).await
}

/// The same, opened.
pub async fn open(conn: &mut Conn, caller: &Caller, name: &str, wanted: Use) -> Result<Bucket> {
    Ok(Bucket::open(name, &granted(conn, caller, name, wanted).await?)?)
}

/// For the grid's own use.
pub async fn keys(conn: &mut Conn, name: &str) -> Result<BucketKeys> {
    let text = "SELECT endpoint, region, access_key, secret_key FROM buckets WHERE name = $1";
    let (endpoint, region, access_key, secret) = conn.first(sql!(text, name.to_owned())).await?.ok_or_else(|| {
        Reason::NotFound
            .because(format_args!("no bucket called {name:.80} is registered; see `wasmill admin bucket ls`"))
    })?;
    Ok(BucketKeys { endpoint, region, access_key, secret_key: Password(secret), session_token: None })
}

/// Those that the caller may read, by name.
pub async fn describe(conn: &mut Conn, caller: &Caller) -> Result<Vec<BucketInfo>> {
    let rows = conn.all(sql!("SELECT name, endpoint, region, access_key FROM buckets")).await?;
    let settings = |(name, endpoint, region, access_key): (String, _, _, _)| {
        (
            name,
            (
                BucketSettings { endpoint, region, access_key, ..BucketSettings::default() },
                caller.admin.then_some(true),
            ),
        )
    };
    let mut all: BTreeMap<_, _> = rows.into_iter().map(settings).collect();
    let text = "SELECT bucket, grp, name, may_write FROM bucket_grants CROSS JOIN groups WHERE id = grp ORDER BY name";
    for (bucket, group, name, may_write) in conn.all::<(String, GroupId, String, bool)>(sql!(text)).await? {
        let Some((settings, own)) = all.get_mut(&bucket) else { continue };
        if may_write { &mut settings.write } else { &mut settings.read }.push(name);
        *own = (*own).max(caller.groups.contains(&group).then_some(may_write));
    }
    let info = |(name, (settings, own)): (_, (_, Option<bool>))| {
        Some(BucketInfo { name, may_write: own?, settings: caller.admin.then_some(settings) })
    };
    Ok(all.into_iter().filter_map(info).collect())
}

/// Registers a bucket, in place of any of that name.
pub async fn store(tx: &mut Tx, name: &str, keys: BucketKeys, read: &[String], write: &[String]) -> Result<()> {
    Bucket::check(name, &keys)?;
    if read.len() + write.len() > MAX_GRANTS {
        return Err(Reason::TooLarge.because(format_args!("a bucket can be granted to {MAX_GRANTS} groups at most")));
    }
    remove(tx, name).await?;
    let row = (name.to_owned(), keys.endpoint, keys.region, keys.access_key, keys.secret_key.0);
    tx.run(sql!("INSERT INTO buckets VALUES ($1, $2, $3, $4, $5)", row)).await?;
    for (group, may_write) in write.iter().map(|it| (it, true)).chain(read.iter().map(|it| (it, false))) {
        let row = (name.to_owned(), groups::named(tx, group).await?, may_write);
        tx.run(sql!("INSERT INTO bucket_grants VALUES ($1, $2, $3) ON CONFLICT DO NOTHING", row)).await?;
    }
    Ok(())
}

/// Forgets a bucket, with its keys and grants.
pub async fn remove(tx: &mut Tx, name: &str) -> Result<()> {
    for text in ["DELETE FROM bucket_grants WHERE bucket = $1", "DELETE FROM buckets WHERE name = $1"] {
        tx.run(sql!(text, name.to_owned())).await?;
    }
    Ok(())
}

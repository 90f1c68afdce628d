//! Operations on the register of S3 buckets. None gives a secret back, or writes one to the audit log.

use wasmill_db::Conn;
use wasmill_model::{Act, BucketChange, BucketInfo, BucketKeys, Caller, NewBucket, Password, Reason};

use super::{mutate, words};
use crate::{Coordinator, Result, buckets};

/// In the audit log, in place of a secret.
const WITHHELD: &str = "(withheld)";

impl Coordinator {
    /// The buckets that the caller may read. Only an admin is told more than their names.
    pub async fn buckets(&self, caller: &Caller) -> Result<Vec<BucketInfo>> {
        buckets::describe(&mut *self.read_as(caller, Act::ReadFiles).await?, caller).await
    }

    /// Registers a bucket. Its server is not asked anything.
    pub async fn add_bucket(&self, caller: &Caller, bucket: NewBucket) -> Result<BucketInfo> {
        caller.require_admin("add buckets")?;
        let told = format!("added the bucket {}", words(&NewBucket { secret_key: withheld(), ..bucket.clone() }));
        let NewBucket { name, endpoint, region, access_key, secret_key, read, write } = bucket;
        let (endpoint, region) = (stated(endpoint), stated(region).unwrap_or(BucketKeys::DEFAULT_REGION.into()));
        let (caller, keys) =
            (&caller.confiding(), BucketKeys { endpoint, region, access_key, secret_key, session_token: None });
        mutate!(self, caller, Act::ChangeGrid, told, |tx| {
            if described(tx, caller, &name).await?.is_some() {
                return Err(Reason::Exists.because(format_args!("there is already a bucket called {name}")));
            }
            buckets::store(tx, &name, keys, &read, &write).await?;
            described(tx, caller, &name).await?.expect("it has just been stored")
        })
    }

    /// Changes a bucket's endpoint, keys or grants. Jobs and copies that lose their grant end at once.
    pub async fn change_bucket(&self, caller: &Caller, name: &str, change: BucketChange) -> Result<BucketInfo> {
        caller.require_admin("change buckets")?;
        let shown = BucketChange { secret_key: change.secret_key.as_ref().map(|_| withheld()), ..change.clone() };
        let told = format!("changed the bucket {name}: {}", serde_json::to_string(&shown).unwrap_or_default());
        let caller = &caller.confiding();
        let bucket = mutate!(self, caller, Act::ChangeGrid, told, |tx| {
            let old = buckets::keys(tx, name).await?;
            let grants = described(tx, caller, name).await?.and_then(|it| it.settings).unwrap_or_default();
            let keys = BucketKeys {
                endpoint: stated(change.endpoint.or(old.endpoint)),
                region: change.region.unwrap_or(old.region),
                access_key: change.access_key.unwrap_or(old.access_key),
                secret_key: change.secret_key.unwrap_or(old.secret_key),
                session_token: None,
            };
            // Whoever is now named as a reader is no longer a writer, unless named as that too.
            let read = change.read.clone().unwrap_or(grants.read);
            let is_demoted = |name: &String| change.read.iter().flatten().any(|reader| reader == name);
            let write = change.write.unwrap_or_else(|| grants.write.into_iter().filter(|it| !is_demoted(it)).collect());
            buckets::store(tx, name, keys, &read, &write).await?;
            described(tx, caller, name).await?.expect("it has just been stored")
        })?;
        self.rights_changed().await.map(|()| bucket)
    }

    /// Forgets a bucket and its keys, and ends the jobs and copies that use it. Its objects stay.
    pub async fn remove_bucket(&self, caller: &Caller, name: &str) -> Result<()> {
        caller.require_admin("remove buckets")?;
        let () = mutate!(self, caller, Act::ChangeGrid, format!("removed the bucket {name}"), |tx| {
            buckets::keys(tx, name).await?;
            buckets::remove(tx, name).await?
        })?;
        self.rights_changed().await
    }
}

async fn described(conn: &mut Conn, caller: &Caller, name: &str) -> Result<Option<BucketInfo>> {
    Ok(buckets::describe(conn, caller).await?.into_iter().find(|bucket| bucket.name == name))
}

fn stated(setting: Option<String>) -> Option<String> {
    setting.filter(|text| !text.is_empty())
}

fn withheld() -> Password {
    Password(WITHHELD.into())
}

//! Keeps one build of each interpreter among the grid's files, where only admins reach it. It is put there when a job
//! first needs it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;
use wasmill_accounts::users;
use wasmill_blocks::blocking;
use wasmill_catalog::{self as catalog, Existing, Target};
use wasmill_db::Conn;
use wasmill_job::Job;
use wasmill_model::{Caller, Entry, GridPath, Language, Reason, UserId};

use super::intake::{Intake, Stored, destination};
use super::whole;
use crate::jobs::plan::Interpreters;
use crate::{Coordinator, Result};

const FOLDER: &str = "/.interpreters";
/// A build that has failed is not tried again sooner, or any tenant could keep the coordinator at it.
const REST: Duration = Duration::from_secs(60);

/// Where a coordinator gets the interpreters that its grid lacks.
pub trait Workshop: Send + Sync {
    /// The name of the build that suits this release.
    fn name(&self, language: Language) -> String;

    /// Finds or builds it on this machine, which may take a minute. The error is for the operator's eyes.
    fn obtain(&self, language: Language) -> Result<PathBuf, String>;
}

/// A workshop, and a turn to use it for each language.
pub struct Supplier(Arc<dyn Workshop>, [Arc<Mutex<LastFailure>>; Language::ALL.len()]);

type LastFailure = Option<(Instant, String)>;

impl Supplier {
    pub fn new(workshop: Arc<dyn Workshop>) -> Supplier {
        Supplier(workshop, Default::default())
    }
}

impl Coordinator {
    /// Makes sure that the grid has what runs the job's scripts.
    pub(super) async fn provide_interpreters(self: &Arc<Self>, caller: &Caller, job: &Job) -> Result<()> {
        for language in job.languages() {
            let is_there = async || {
                Ok::<_, wasmill_model::Problem>(self.interpreter(&mut self.db.read().await?, language).await?.is_some())
            };
            if is_there().await? {
                continue;
            }
            let mut turn = self.supplier.1[language as usize].clone().lock_owned().await;
            if !is_there().await? {
                let (grid, is_admin) = (self.clone(), caller.admin);
                whole(async move { grid.obtain_interpreter(language, &mut turn, is_admin).await }).await?;
            }
        }
        Ok(())
    }

    async fn obtain_interpreter(
        self: &Arc<Self>,
        language: Language,
        last: &mut LastFailure,
        is_admin: bool,
    ) -> Result<()> {
        last.take_if(|(at, _)| at.elapsed() >= REST);
        let workshop = self.supplier.0.clone();
        let (_, cause) = match last {
            Some(failure) => failure,
            None => match blocking(move || workshop.obtain(language)).await {
                Ok(built) => return self.store_interpreter(language, built).await,
                Err(cause) => {
                    tracing::error!("the {language} interpreter could not be built: {cause}");
                    last.insert((Instant::now(), cause))
                }
            },
        };
        let cause = if is_admin { cause.as_str() } else { "its admin will find the cause in its log" };
        Err(Reason::Conflict
            .because(format_args!("the grid has no {language} interpreter, and could not build one: {cause}")))
    }

    pub(super) async fn interpreters(&self, conn: &mut Conn, job: &Job) -> Result<Interpreters> {
        let mut found = Vec::new();
        for language in job.languages() {
            let gone = || Reason::Unavailable.because(format_args!("the {language} interpreter has just been removed"));
            found.push((language, self.interpreter(conn, language).await?.ok_or_else(gone)?));
        }
        Ok(found)
    }

    /// If an admin has opened the root to all, a file of that name may be a tenant's.
    async fn interpreter(&self, conn: &mut Conn, language: Language) -> Result<Option<Entry>> {
        let keeper = keeper(conn).await?;
        match catalog::readable(conn, &keeper, &self.interpreter_path(language)?).await {
            Ok(file) => Ok(Some(file).filter(|file| file.owner == keeper.name && file.hash.is_some())),
            Err(catalog::Error::NotFound(_)) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    async fn store_interpreter(self: &Arc<Self>, language: Language, built: PathBuf) -> Result<()> {
        let unreadable = |error| Reason::Internal.because(format_args!("the {language} interpreter: {error}"));
        let mut content = tokio::fs::File::open(built).await.map_err(unreadable)?;
        let (path, mut conn) = (self.interpreter_path(language)?, self.db.read().await?);
        let keeper = keeper(&mut conn).await?;
        let prospect = catalog::prospect(&mut conn, &keeper, &path, Target::File(Existing::Replace), 0).await?;
        drop(conn);
        let intake =
            Intake { to: destination(&keeper, prospect.replicas), stage: None, len: None, room: prospect.room };
        let no_room = |_| Reason::Full.because(format_args!("the root's quota has no room for {path}"));
        let stored = self.take_in(&intake, Stored::default(), &mut content).await?.map_err(no_room)?;
        let mut tx = self.db.write().await?;
        self.vouch_for(&mut tx, &stored).await?;
        catalog::create(&mut tx, &keeper, vec![(path, Some(stored.content()))], Existing::Replace).await?;
        Ok(tx.commit().await?)
    }

    fn interpreter_path(&self, language: Language) -> Result<GridPath> {
        Ok(format!("{FOLDER}/{}", self.supplier.0.name(language)).parse()?)
    }
}

/// Whoever owns the root.
async fn keeper(conn: &mut Conn) -> Result<Caller> {
    let name = catalog::stat(conn, &Caller::grid_as(UserId::default(), ""), &GridPath::root()).await?.owner;
    Ok(Caller::grid_as(users::named(conn, &name).await?.id, &name))
}

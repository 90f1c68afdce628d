//! Takes a job from local modules to its end.

use std::fs::File;
use std::path::Path;
use std::process::Command;

use ureq::http::Method;
use wasmill_job::{Job, JobId, JobInfo, JobState, Limit, TaskLog, Why};
use wasmill_model::GridPath;

use crate::client::new_key;
use crate::names::paged;
use crate::trees::hash_of;
use crate::{Client, Error, JobsQuery, Result, WaitQuery};

/// By then a job has been given anything that it is owed.
const TELL_WHY_SECONDS: f64 = 2.0;
/// The longest that one request waits. It is shorter than proxies let a connection be silent.
const WAIT_SECONDS: f64 = 30.0;

/// How often to hear of a running job. Its end is heard at once either way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// Five times a second, as for a progress bar.
    Brisk,
    /// Ever more seldom, from every 2 s to every 30 s.
    Idle,
}

impl Pace {
    /// How long the next request waits, for a job that is so many seconds old.
    pub fn seconds(self, age: f64) -> f64 {
        match self {
            Pace::Brisk => 0.2,
            Pace::Idle => age.clamp(TELL_WHY_SECONDS, WAIT_SECONDS),
        }
    }
}

impl Client {
    /// Uploads a job's local modules and side files, and submits it.
    pub fn start(&self, job: Job) -> Result<JobInfo> {
        self.start_once(job, &new_key())
    }

    /// Starts it likewise, unless that was done with this key within a day. Then it returns that job, as it stands now.
    pub fn start_once(&self, mut job: Job, key: &str) -> Result<JobInfo> {
        self.put_programs(&mut job, &mut |_, _| {})?;
        self.change_once(key, Method::POST, ("jobs", None), &WaitQuery::default(), &job)
    }

    /// The jobs that fit a query, newest first, with each page fetched when it is needed.
    pub fn all_jobs(&self, query: JobsQuery) -> impl Iterator<Item = Result<JobInfo>> {
        paged(move |after| {
            let page = self.jobs(&JobsQuery { after: after.or(query.after), ..query.clone() })?;
            Ok((page.next, page.items))
        })
    }

    /// What a job's finished tasks have logged. The log of one that failed is in the job's `failure`.
    pub fn all_logs(&self, job: JobId) -> impl Iterator<Item = Result<TaskLog>> {
        paged(move |after| self.logs(job, after).map(|page| (page.next, page.items)))
    }

    /// Waits for a job's end. One that failed or was killed is [`Error::Job`].
    pub fn wait(&self, job: JobInfo) -> Result<JobInfo> {
        self.follow(job, Pace::Idle, |_, _| {})
    }

    /// Waits likewise, and shows `watch` the running job, with each new limit that keeps it from beginning.
    /// It rides out a restart of the coordinator, as the job does.
    pub fn follow(
        &self,
        mut job: JobInfo,
        pace: Pace,
        mut watch: impl FnMut(&JobInfo, Option<&Why>),
    ) -> Result<JobInfo> {
        let mut told = Limit::Nothing;
        while job.state == JobState::Running {
            let is_held = job.progress.as_ref().is_some_and(|it| it.done == 0) && job.seconds() >= TELL_WHY_SECONDS;
            let why = is_held.then(|| self.why(job.id)).transpose()?;
            let why = why.filter(|it| std::mem::replace(&mut told, it.limit) != it.limit && it.limit != Limit::Nothing);
            watch(&job, why.as_ref());
            job = self.job(job.id, pace.seconds(job.seconds()))?;
        }
        if job.state == JobState::Succeeded { Ok(job) } else { Err(Error::Job(Box::new(job))) }
    }

    /// Uploads the modules and side files that are not written `grid:PATH`, and has the job name their copies.
    /// `progress` is told how far the one that is being sent has come, and its length.
    pub fn put_programs(&self, job: &mut Job, progress: &mut dyn FnMut(u64, u64)) -> Result<()> {
        for path in job.programs_mut().filter(|path| !path.as_os_str().as_encoded_bytes().starts_with(b"grid:")) {
            *path = self.put_program(path, progress).map_err(|error| error.about(path))?.as_str().into();
        }
        Ok(())
    }

    /// Puts one under its hash in the user's home, unless it is there already.
    fn put_program(&self, local: &Path, progress: &mut dyn FnMut(u64, u64)) -> Result<GridPath> {
        let refuse = |why| Error::unfit(local, why);
        if !local.is_file() {
            return Err(refuse(
                "it is not a local file; write grid:PATH for one on the grid, and pack a folder for --archive",
            ));
        }
        let name = local.file_name().unwrap_or_default().to_str().ok_or_else(|| refuse("its name is not UTF-8"))?;
        let hash = hash_of(local)?.to_hex();
        let path = self.path(&format!(".modules/{}/{name}", &hash[..16]))?;
        if self.find(&path)?.is_none_or(|there| there.hash.as_deref() != Some(&hash)) {
            let file = File::open(local).map_err(Error::Local)?;
            let len = file.metadata().map_err(Error::Local)?.len();
            self.put_file(&file, &path, true, &mut |at| progress(at, len))?;
        }
        Ok(path)
    }
}

/// Packs a Python script with its own modules and its `requirements.txt` in `zip`, which a job can name as its module.
/// It runs `wasmill bundle`, which must be on the `PATH`.
pub fn bundle(script: impl AsRef<Path>, zip: impl AsRef<Path>) -> Result<()> {
    let (script, mut output) = (script.as_ref(), std::ffi::OsString::from("--output="));
    output.push(zip.as_ref());
    let ran = Command::new("wasmill").arg("bundle").arg(output).arg("--").arg(script).output();
    let ran =
        ran.map_err(|cause| Error::unfit(script, &format!("a bundle needs the program wasmill on the PATH: {cause}")))?;
    let said = String::from_utf8_lossy(&ran.stderr);
    if ran.status.success() { Ok(()) } else { Err(Error::unfit(script, said.trim().trim_start_matches("error: "))) }
}

//! Looks at what a job names on S3, before it is planned. While S3 is waited for, nothing is held that other work needs.

use std::collections::HashMap;
use std::time::Duration;

use wasmill_files::s3::{self, Hidden, S3Path};
use wasmill_job::Job;
use wasmill_model::{Act, Caller, Reason, Secret};

use crate::buckets::{self, Use};
use crate::gate::Held;
use crate::jobs::plan::{MAX_INPUT_NAMES, MAX_PATHS, Survey};
use crate::{Coordinator, Result};

/// Its submitter is waiting, and a client gives up after 150 s of silence.
const LONGEST_SURVEY: Duration = Duration::from_secs(120);

impl Coordinator {
    pub(super) async fn survey_buckets(&self, caller: &Caller, job: &Job) -> Result<Survey> {
        let mut survey = Survey::default();
        let mut inputs = Vec::new();
        for (input, path) in (0..).zip(job.input.iter().take(MAX_PATHS)) {
            inputs.extend(S3Path::of(path)?.map(|path| (input, path)));
        }
        if let Some(path) = job.output.as_deref().map(S3Path::of).transpose()?.flatten() {
            // A request that is sent again must not be kept out by what it claimed the first time.
            let same = |key: &str| caller.secret.derive(format!("output {key}").as_bytes());
            let id = caller.retry.as_ref().map_or_else(Secret::random, |retry| same(&retry.key));
            survey.output = Some(s3::Output::new(path, job.overwrite, id.hash())?);
        }
        let output = survey.output.as_ref().map(|output| &output.path);
        survey.buckets.extend(inputs.iter().map(|(_, path)| (path.bucket().to_owned(), Use::Read)));
        survey.buckets.extend(output.map(|path| (path.bucket().to_owned(), Use::Write)));
        if survey.buckets.is_empty() {
            return Ok(survey);
        }

        let (_pass, mut opened) = (self.gate.hold(caller, Held::Listing).await?, HashMap::new());
        let mut conn = self.read_as(caller, Act::ChangeJobs).await?;
        for (name, &wanted) in &survey.buckets {
            opened.insert(name.as_str(), buckets::open(&mut conn, caller, name, wanted).await?);
        }
        drop(conn);
        let look = async {
            let mut room = MAX_INPUT_NAMES;
            for (input, path) in &inputs {
                let found = opened[path.bucket()].find(path, Hidden::Skip, room).await?;
                (room, survey.hidden) = (room.saturating_sub(found.files.len()), survey.hidden + found.hidden);
                survey.inputs.insert(*input, found.into_input(*input, path, output)?);
            }
            match &survey.output {
                Some(output) => output.check(&opened[output.path.bucket()]).await,
                None => Ok(()),
            }
        };
        tokio::time::timeout(LONGEST_SURVEY, look).await.map_err(|_| {
            Reason::TooLarge.because("S3 did not list the job's inputs within two minutes; name narrower prefixes")
        })??;
        Ok(survey)
    }
}

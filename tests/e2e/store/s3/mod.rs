//! S3, against a real server.

mod copies;
mod faults;
mod grants;
mod jobs;
mod relay;
mod seaweed;

use std::collections::BTreeMap;
use std::process::Command;

use relay::Relay;
use seaweed::{ACCESS_KEY, Bucket, SECRET_KEY};

use super::cluster::{Cluster, Database, local_tree};
use crate::site::Site;

/// A grid, and a bucket that it reaches through a relay.
struct Rig {
    grid: Cluster,
    bucket: Bucket,
    relay: Relay,
}

impl Rig {
    fn new() -> Rig {
        Rig::on(Cluster::up(Database::Sqlite, "--cores 2"))
    }

    fn on(grid: Cluster) -> Rig {
        let (bucket, relay) = (Bucket::new(), Relay::start());
        let words = format!("admin bucket add {} --endpoint {} --access-key {ACCESS_KEY}", bucket.name, relay.url);
        assert_eq!(grid.typing(&words, &format!("{SECRET_KEY}\n")), (true, String::new()));
        Rig { grid, bucket, relay }
    }

    #[track_caller]
    fn set(&self, flags: &str) {
        self.grid.ok(&format!("admin bucket set {} {flags}", self.bucket.name));
    }

    #[track_caller]
    fn submit(&self, words: &str) -> String {
        self.grid.submit(&self.bucket.words(words))
    }

    /// Runs a job that must succeed, and describes it.
    #[track_caller]
    fn finish(&self, words: &str) -> serde_json::Value {
        self.grid.json(&format!("job wait {}", self.submit(words)))
    }

    /// Returns why a job did not become one.
    #[track_caller]
    fn refusal(&self, words: &str) -> String {
        self.grid.submit_in_vain(&self.bucket.words(&format!("{words} --detach --retry-for 0s")))
    }

    #[track_caller]
    fn assert_leaves_nothing(&self, prefix: &str) {
        assert_eq!((self.bucket.keys(prefix), self.bucket.has_uploads()), (Vec::new(), false));
    }
}

/// `wasmill run`, with the bucket's keys as its user's own.
fn run(site: &Site, bucket: &Bucket, words: &str) -> Command {
    let mut command = site.command(&bucket.words(words));
    std::env::vars().filter(|(name, _)| name.starts_with("AWS_")).for_each(|(name, _)| _ = command.env_remove(name));
    command.env("AWS_ENDPOINT_URL", format!("http://{}", seaweed::address()));
    command.env("AWS_ACCESS_KEY_ID", ACCESS_KEY).env("AWS_SECRET_ACCESS_KEY", SECRET_KEY);
    command
}

/// The files of a local folder, as [`Bucket::tree`] gives those of a prefix.
fn files(site: &Site, folder: &str) -> BTreeMap<String, Vec<u8>> {
    let all = local_tree(&site.path(folder)).into_iter();
    all.filter_map(|(path, content)| Some((path.to_str()?.into(), content?))).collect()
}

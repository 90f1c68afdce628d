//! `wasmill admin bucket`. A secret is never an argument, which other users of the machine could see.

use std::path::PathBuf;

use anyhow::Context;
use clap::{Args, Subcommand};
use wasmill_api::Client;
use wasmill_model::{BucketChange, BucketInfo, NewBucket, Password};

use crate::login::ask_password;
use crate::show::{Out, or_dash};

const SECRET_VARIABLE: &str = "WASMILL_SECRET_KEY";
const SECRET_HELP: &str = "The secret key comes from --secret-key-file or WASMILL_SECRET_KEY, or else is asked for or read from standard input.";

#[derive(Subcommand)]
pub enum Buckets {
    /// Register a bucket, and grant it to users and groups
    #[command(after_help = SECRET_HELP, mut_arg("access_key", |it| it.required(true)))]
    Add(Settings),
    /// Change a bucket's endpoint, keys or grants. What is left out stays
    #[command(after_help = SECRET_HELP)]
    Set(Settings),
    /// List the buckets. Every user may list their own
    Ls,
    /// Forget a bucket and its keys, and end the jobs that use it. Its objects stay
    #[command(alias = "remove")]
    Rm { name: String },
}

#[derive(Args)]
pub struct Settings {
    /// As its server knows it
    name: String,
    /// The server's address, without the bucket's name [default: AWS]
    #[arg(long, value_name = "URL")]
    endpoint: Option<String>,
    /// What requests are signed for [default: us-east-1]
    #[arg(long, value_name = "NAME")]
    region: Option<String>,
    /// The id of the key that the grid is to use
    #[arg(long, value_name = "ID")]
    access_key: Option<String>,
    /// A file that holds its secret
    #[arg(long, value_name = "FILE")]
    secret_key_file: Option<PathBuf>,
    /// All the users and groups that may only read it, with commas between; '' for none
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    read: Option<Vec<String>>,
    /// All those that may read and write it
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    write: Option<Vec<String>>,
}

impl Buckets {
    pub fn run(self, client: &Client, out: &Out) -> anyhow::Result<()> {
        match self {
            Buckets::Add(settings) => {
                let (name, BucketChange { endpoint, region, access_key, secret_key, read, write }) = settings.read()?;
                let (access_key, secret_key) = access_key.zip(secret_key).context("a bucket needs an --access-key")?;
                let (read, write) = (read.unwrap_or_default(), write.unwrap_or_default());
                out.quiet(&client.add_bucket(&NewBucket {
                    name,
                    endpoint,
                    region,
                    access_key,
                    secret_key,
                    read,
                    write,
                })?)
            }
            Buckets::Set(settings) => {
                let (name, change) = settings.read()?;
                out.quiet(&client.change_bucket(&name, &change)?)
            }
            Buckets::Ls => {
                let all = client.buckets()?;
                let is_admin = all.iter().any(|bucket| bucket.settings.is_some());
                out.table(&all, if is_admin { "NAME ENDPOINT REGION KEY READ WRITE" } else { "NAME MAY" }, &[], cells)
            }
            Buckets::Rm { name } => out.done(client.remove_bucket(&name)),
        }
    }
}

impl Settings {
    fn read(self) -> anyhow::Result<(String, BucketChange)> {
        let Settings { name, endpoint, region, access_key, secret_key_file, read, write } = self;
        let secret = match (secret_key_file, std::env::var(SECRET_VARIABLE)) {
            (Some(path), _) => Some(std::fs::read_to_string(&path).with_context(|| path.display().to_string())?),
            _ if access_key.is_none() => None,
            (None, Ok(secret)) => Some(secret),
            (None, Err(_)) => Some(ask_password("Secret key: ")?.0),
        };
        let secret_key = secret.map(|secret| Password(secret.trim_start_matches('\u{feff}').trim().into()));
        let named = |names: Vec<String>| names.into_iter().filter(|name| !name.is_empty()).collect();
        let name = name.trim_start_matches("s3://").trim_end_matches('/').into();
        Ok((
            name,
            BucketChange { endpoint, region, access_key, secret_key, read: read.map(named), write: write.map(named) },
        ))
    }
}

fn cells(BucketInfo { name, may_write, settings }: &BucketInfo) -> Vec<String> {
    let Some(it) = settings else { return vec![name.clone(), if *may_write { "read, write" } else { "read" }.into()] };
    let [read, write] = [&it.read, &it.write].map(|names| or_dash(Some(names.join(",")).filter(|it| !it.is_empty())));
    vec![
        name.clone(),
        it.endpoint.clone().unwrap_or("AWS".into()),
        it.region.clone(),
        it.access_key.clone(),
        read,
        write,
    ]
}

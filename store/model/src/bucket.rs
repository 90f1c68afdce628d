//! The S3 buckets that an admin has registered, as REST takes and gives them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Created, Password, Reason};

/// Where a bucket is, and the keys that open it. It goes to nodes, and never to a user or an executor.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BucketKeys {
    /// The server's URL, without the bucket's name. With none it is AWS.
    pub endpoint: Option<String>,
    /// What requests are signed for.
    pub region: String,
    /// Names the secret.
    pub access_key: String,
    /// Signs requests.
    pub secret_key: Password,
    /// Comes with temporary keys.
    pub session_token: Option<Password>,
}

/// A bucket to register.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewBucket {
    /// As its server knows it, and as `s3://NAME/` names it.
    pub name: String,
    /// The server's URL, without the bucket's name, if it is not AWS.
    pub endpoint: Option<String>,
    /// `us-east-1` unless it says otherwise.
    pub region: Option<String>,
    /// The id of the key.
    pub access_key: String,
    /// It cannot be read back.
    pub secret_key: Password,
    /// The users and groups that may read it.
    #[serde(default)]
    pub read: Vec<String>,
    /// Those that may read and write it.
    #[serde(default)]
    pub write: Vec<String>,
}

/// What to change about a bucket. What is left out stays.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct BucketChange {
    /// Empty for AWS.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<String>,
    /// What requests are signed for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    /// The id of the key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub access_key: Option<String>,
    /// It cannot be read back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_key: Option<Password>,
    /// All the users and groups that may only read it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read: Option<Vec<String>>,
    /// All those that may read and write it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub write: Option<Vec<String>>,
}

/// A bucket that the caller may read.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct BucketInfo {
    /// As `s3://NAME/` names it.
    pub name: String,
    /// Whether the caller may also write it.
    pub may_write: bool,
    /// Only an admin is told.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settings: Option<BucketSettings>,
}

/// All that is registered of a bucket, but for its secret.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct BucketSettings {
    /// The server's URL, if it is not AWS.
    pub endpoint: Option<String>,
    /// What requests are signed for.
    pub region: String,
    /// The id of the key.
    pub access_key: String,
    /// The users and groups that may only read it.
    pub read: Vec<String>,
    /// Those that may read and write it.
    pub write: Vec<String>,
}

/// A copy between a bucket and the grid.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct BucketCopy {
    /// A file, a folder or a glob.
    pub from: String,
    /// The name of the copy. If it ends with `/`, one file is copied into it.
    pub to: String,
    /// Replace files on the grid that differ. It is refused for a bucket.
    #[serde(default)]
    pub overwrite: bool,
}

/// How such a copy stands.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum Copying {
    /// It goes on.
    Running {
        /// How many bytes it has dealt with.
        bytes: u64,
        /// Of how many, or 0 while that is not known.
        total: u64,
    },
    /// All has been copied.
    Done(Created),
    /// It has stopped. The files that it had copied stay.
    Failed {
        /// What a program decides by.
        reason: Reason,
        /// What a person reads.
        detail: String,
    },
}

impl BucketKeys {
    /// What servers that have no regions expect.
    pub const DEFAULT_REGION: &str = "us-east-1";
}

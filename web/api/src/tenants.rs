//! What the routes for accounts, queues and usage take.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use wasmill_job::UsageRow;
use wasmill_model::{AuditKind, NewToken, Password};

/// A name and a password, or else a code.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SignIn {
    /// The user's name.
    pub user: Option<String>,
    /// The user's password.
    pub password: Option<Password>,
    /// From a sign-in link, or from single sign-on.
    pub code: Option<String>,
}

/// A password to set.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PasswordChange {
    /// Null takes it away.
    #[serde(deserialize_with = "Option::deserialize")]
    #[schema(required)]
    pub password: Option<Password>,
    /// Users who change their own must give it, unless they signed in by a link.
    pub current: Option<Password>,
}

/// A way to sign in once.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Link {
    /// For a browser, and for `wasmill login`.
    pub url: String,
    /// Its `token` is the `code` for `POST /api/v1/sessions`.
    #[serde(flatten)]
    pub code: NewToken,
}

/// How to remove a user.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RemoveUserQuery {
    /// Also erase the user's files, jobs, logs and compiled modules.
    pub purge: bool,
}

/// How to change the queues.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct EditQuery {
    /// Only check the change, and say what it would do.
    pub dry_run: bool,
    /// Refuse it unless the policy still has this version.
    pub version: Option<u64>,
}

/// Which usage.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct UsageQuery {
    /// The first day, as 2030-01-31, in UTC: the first of the month unless it says otherwise.
    pub from: Option<String>,
    /// The last day: today unless it says otherwise.
    pub to: Option<String>,
    /// Only that of this user, or of the users in this group.
    pub user: Option<String>,
    /// Only that in this queue and beneath it.
    pub queue: Option<String>,
    /// Any of `day`, `user` and `queue`, with commas between: `user` unless it says otherwise.
    pub by: Option<String>,
    /// `json` or `csv`.
    pub format: Option<String>,
}

/// Which lines of the audit log.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AuditQuery {
    /// Only what this user did.
    pub user: Option<String>,
    /// Only those of this kind.
    pub kind: Option<AuditKind>,
    /// The `next` of the page before.
    pub after: Option<u64>,
}

/// A report as CSV. Its only texts are names, which start with a letter or a digit, so no cell is a formula.
pub fn usage_csv(rows: &[UsageRow]) -> Vec<u8> {
    let mut table = csv::WriterBuilder::new().has_headers(false).from_writer(Vec::new());
    let head = ["day", "user", "queue", "fuel", "core_seconds", "memory_gib_seconds", "stored_bytes"];
    table
        .write_record(head)
        .and_then(|()| rows.iter().try_for_each(|row| table.serialize(row)))
        .expect("rows are flat");
    table.into_inner().expect("it is only memory")
}

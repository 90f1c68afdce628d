//! Accounts, tokens and the audit log, as users see them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_with::rust::double_option;
use utoipa::ToSchema;

use crate::{Budget, Problem, Quota, Reason, Scope, Timestamp, TokenId};

const MAX_NAME_BYTES: usize = 64;

/// An account.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct User {
    /// The user's home is `/home/NAME`.
    pub name: String,
    /// Whether the user runs the grid, and may read and change everything in it.
    pub admin: bool,
    /// Every user is also in a group of the user's own name.
    pub groups: Vec<String>,
    /// Whether the user is shut out.
    pub disabled: bool,
    /// Whether the user can sign in with a password.
    pub has_password: bool,
    /// Who the user is at the single sign-on provider, if anyone.
    pub subject: Option<String>,
    /// That of the user's home.
    pub quota: Quota,
    /// What the home holds.
    pub home_bytes: u64,
    /// The fuel that the user may burn in all queues: the user's own budget, or else the largest that a group gives.
    #[schema(value_type = Option<String>)]
    pub budget: Option<Budget>,
}

/// An account to make.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewUser {
    /// Lower-case letters, digits, `.`, `_` and `-`.
    pub name: String,
    /// Whether the user runs the grid.
    #[serde(default)]
    pub admin: bool,
    /// Those that are new are made. A provisioning token's own group need not be named.
    #[serde(default)]
    pub groups: Vec<String>,
    /// Without one the user needs a token, or a link.
    pub password: Option<Password>,
    /// Of the home, if not the groups' default.
    pub quota: Option<Quota>,
    /// Such as `5T/day`, if not the groups' default.
    #[schema(value_type = Option<String>)]
    pub budget: Option<Budget>,
}

/// What to change about an account. What is left out stays.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct UserChange {
    /// Whether the user runs the grid.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub admin: Option<bool>,
    /// True ends the user's access and jobs at once. The tokens work again when it is false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disabled: Option<bool>,
    /// Links the account to this subject of the single sign-on provider. Null unlinks it.
    #[serde(with = "double_option", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub subject: Option<Option<String>>,
    /// Of the home. Null goes back to the groups' default.
    #[serde(with = "double_option", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Quota>)]
    pub quota: Option<Option<Quota>>,
    /// Such as `5T/day`. Null goes back to the groups' default.
    #[serde(with = "double_option", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub budget: Option<Option<Budget>>,
}

/// A password, which appears in no log.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[schema(value_type = String, format = Password)]
pub struct Password(pub String);

/// Users who share files, queues and defaults.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Group {
    /// Spelled as a user's name is.
    pub name: String,
    /// The users' names.
    #[serde(default)]
    pub members: Vec<String>,
    /// For the home of each member who has no other.
    #[serde(default)]
    pub quota: Quota,
    /// For each member who has no other, such as `5T/day`.
    #[schema(value_type = Option<String>)]
    pub budget: Option<Budget>,
}

/// What to change about a group's defaults. What is left out stays.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GroupChange {
    /// A limit that it leaves out is lifted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quota: Option<Quota>,
    /// Null lifts it.
    #[serde(with = "double_option", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub budget: Option<Option<Budget>>,
}

/// An API token to make.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TokenRequest {
    /// Whom it is for, if not the caller.
    pub user: Option<String>,
    /// How long it lasts, if not until it is revoked.
    #[schema(minimum = 1)]
    pub seconds: Option<u64>,
    /// `all`, `jobs`, `files`, `read`, or from an admin `provision:GROUP`.
    #[schema(value_type = String)]
    pub scope: Scope,
    /// To remember it by.
    pub note: String,
}

/// An API token or a session, without its secret.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TokenInfo {
    /// What to revoke it by.
    pub id: TokenId,
    /// Whom it acts as.
    pub user: String,
    /// What it is good for.
    #[schema(value_type = String)]
    pub scope: Scope,
    /// What it is remembered by, or how its session began.
    pub note: String,
    /// When it was made.
    #[schema(value_type = String, format = DateTime)]
    pub created: Timestamp,
    /// When it stops working, if ever.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires: Option<Timestamp>,
}

/// A token that has just been made. The grid keeps only its hash.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct NewToken {
    /// The secret itself.
    pub token: String,
    /// What to revoke it by.
    pub id: TokenId,
    /// When it stops working, if ever.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires: Option<Timestamp>,
}

/// One line of the audit log.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AuditEntry {
    /// Later ones have greater ones.
    pub id: u64,
    /// When.
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    /// What sort of thing.
    pub kind: AuditKind,
    /// Who, as far as that is known.
    pub user: Option<String>,
    /// From where.
    pub address: Option<String>,
    /// What.
    pub detail: String,
}

/// What the audit log records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum AuditKind {
    /// Someone began a session.
    SignIn,
    /// A sign-in or a request was refused.
    Refusal,
    /// An admin changed something, or anyone changed an account, a token or a queue.
    Change,
}

/// Refuses what could not name a user, a group, a queue or a node group.
pub fn check_name(name: &str) -> Result<(), Problem> {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    if name.len() <= MAX_NAME_BYTES
        && name.starts_with(is_plain)
        && name.chars().all(|c| is_plain(c) || "._-".contains(c))
    {
        return Ok(());
    }
    Err(Reason::Invalid.because(format_args!(
        "{name:.80?} cannot be a name: use up to {MAX_NAME_BYTES} lower-case letters and digits, with `.`, `_` or `-` after the first"
    )))
}

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Password")
    }
}

impl fmt::Display for AuditKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for AuditKind {
    type Err = serde::de::value::Error;

    fn from_str(text: &str) -> Result<AuditKind, Self::Err> {
        AuditKind::deserialize(serde::de::value::StrDeserializer::new(&text.to_lowercase()))
    }
}

//! Who is asking, and accounts as users see them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{GroupId, Hash, Problem, Reason, Secret, Timestamp, TokenId, UserId};

/// The user behind one request. Every operation takes one, and decides by it.
#[derive(Clone, Debug)]
pub struct Caller {
    /// Who it is.
    pub user: UserId,
    /// The user's name.
    pub name: String,
    /// Whether permissions do not bind the user.
    pub admin: bool,
    /// The user's groups.
    pub groups: Vec<GroupId>,
    /// What the request proved itself with.
    pub secret: Secret,
    /// Present if the request may be one that was made before.
    pub retry: Option<Retry>,
}

/// Makes a mutation take effect once, however often it is sent.
#[derive(Clone, Debug)]
pub struct Retry {
    /// The caller's name for the request.
    pub key: String,
    /// Of what it asks, so that a key used for something else is noticed.
    pub digest: Hash,
}

/// An account.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct User {
    /// Lower-case letters, digits, `.`, `_` and `-`. The user's home is `/home/NAME`.
    pub name: String,
    /// Whether the user runs the grid, and may read and change everything in it.
    #[serde(default)]
    pub admin: bool,
    /// Every user is also in a group of the user's own name.
    #[serde(default)]
    pub groups: Vec<String>,
}

/// Users who share files.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Group {
    /// Spelled as a user's name is.
    pub name: String,
    /// The users' names.
    #[serde(default)]
    pub members: Vec<String>,
}

/// An API token, without its secret.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TokenInfo {
    /// What to revoke it by.
    pub id: TokenId,
    /// Whom it acts as.
    pub user: String,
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

impl Caller {
    /// The same, for a request whose body has this digest. A key that comes again with another body is a mistake,
    /// and that body must not be dropped in silence.
    pub fn sending(&self, body: Hash) -> Caller {
        let retry =
            self.retry.clone().map(|retry| Retry { digest: crate::pieces::prefix(retry.digest, [body]), ..retry });
        Caller { retry, ..self.clone() }
    }

    /// Refuses all but admins. `action` completes "only an admin may".
    pub fn require_admin(&self, action: &str) -> Result<(), Problem> {
        if self.admin { Ok(()) } else { Err(Reason::Forbidden.because(format_args!("only an admin may {action}"))) }
    }
}

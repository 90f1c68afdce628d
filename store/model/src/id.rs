//! Numbers that name things. All but nodes and epochs come from one counter, so no two are alike.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident($number:ty);)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
        pub struct $name(pub $number);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}

ids! {
    /// Names a node within one grid.
    NodeId(u32);
    /// One coordinator's time as leader. A later leader has a greater one.
    Epoch(u64);
    /// Names a user, the group of the same name, and the user's trash.
    UserId(u64);
    /// Names a group.
    GroupId(u64);
    /// Names an API token. It is no secret.
    TokenId(u64);
    /// Names a file or a folder through renames and appends. A file that replaces it has another.
    EntryId(u64);
    /// Names a job, and the input that it holds. The next number names the output that it holds.
    JobId(u64);
    /// Names a block in the catalog. Nodes know it by its hash.
    BlockId(u64);
    /// Names one writing of a block to one node, so that a late order cannot delete a later one.
    Generation(u64);
}

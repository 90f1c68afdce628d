//! Files and folders, as users see them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

use crate::{EntryId, GridPath, Size, Timestamp};

/// More would only slow writes.
pub const MAX_REPLICAS: u8 = 16;

/// A file or a folder.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Entry {
    /// Where it is.
    pub path: GridPath,
    /// Which of the two it is.
    pub kind: Kind,
    /// Stays the same through renames and appends.
    pub id: EntryId,
    /// A file's length, or that of all the files beneath a folder, in bytes. Nothing is told of what is in a folder
    /// that the caller may not list.
    pub size: u64,
    /// When it, or anything beneath it, was last written.
    #[schema(value_type = String, format = DateTime)]
    pub modified: Timestamp,
    /// A user's name.
    pub owner: String,
    /// A group's name.
    pub group: String,
    /// Who may do what with it.
    pub mode: Mode,
    /// How many replicas its data is to have, if there are so many nodes.
    pub replicas: u8,
    /// The BLAKE3 hash of a file's content, in hex. It is not given to those who may not read the file, and an append ends it.
    pub hash: Option<String>,
    /// How many files are beneath a folder.
    pub files: Option<u64>,
    /// How many folders are beneath a folder.
    pub folders: Option<u64>,
    /// A folder's own quota.
    pub quota: Option<Quota>,
}

/// What an entry is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// It holds bytes.
    File,
    /// It holds names.
    Folder,
}

/// Permissions as on Unix, in octal: read, write and search for the owner, the group and others, and the sticky bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String", into = "String")]
#[schema(value_type = String, pattern = "^[01]?[0-7]{3}$", example = "0640")]
pub struct Mode(pub u16);

/// The most that may be beneath a folder.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Quota {
    /// The files' lengths, before compression and replicas. It may be given with a unit, as `"10GiB"`.
    #[serde(default, deserialize_with = "with_unit")]
    pub bytes: Option<u64>,
    /// Files and folders.
    pub names: Option<u64>,
}

/// A quota, and what counts against it. A home's includes its owner's trash.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct QuotaUse {
    /// The folder.
    pub path: GridPath,
    /// Its limits.
    pub quota: Quota,
    /// The bytes used.
    pub bytes: u64,
    /// The names used.
    pub names: u64,
}

/// Part of a listing: by the bytes of the names, with what is beneath a folder right after it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Page {
    /// A page of a glob may be empty and still not be the last.
    pub entries: Vec<Entry>,
    /// Folders that would have been looked into, had the caller the right.
    pub denied: Vec<GridPath>,
    /// Pass it as `after` for the next page. The last page has none.
    pub next: Option<String>,
}

/// What to change about an entry. What is left out stays.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Change {
    /// As `chmod` takes it: `750`, or `g+rX,o-rwx`.
    pub mode: Option<String>,
    /// Only an admin may give an entry away.
    pub owner: Option<String>,
    /// One of the caller's groups.
    pub group: Option<String>,
    /// For all that is beneath a folder, now and later. With 0 it follows the folder above again.
    pub replicas: Option<u8>,
    /// Changes the mode, owner and group of all that is beneath it too.
    pub recursive: bool,
}

/// What an archive added.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Created {
    /// Files that were written.
    pub files: u64,
    /// Their bytes.
    pub bytes: u64,
    /// Files that were there already, with the same content.
    pub unchanged: u64,
}

/// A file or a folder in the caller's trash.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Trashed {
    /// Tells it from others that had the same path.
    pub id: EntryId,
    /// Where it was.
    pub path: GridPath,
    /// What it is.
    pub kind: Kind,
    /// Its bytes.
    pub size: u64,
    /// When it was removed.
    #[schema(value_type = String, format = DateTime)]
    pub removed: Timestamp,
}

/// What is stored of an upload that broke off.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Unfinished {
    /// The size of each piece.
    pub piece_bytes: u64,
    /// The BLAKE3 chaining value of each of the file's first pieces, in hex.
    pub pieces: Vec<String>,
}

impl std::ops::AddAssign for Created {
    fn add_assign(&mut self, other: Created) {
        self.files += other.files;
        self.bytes += other.bytes;
        self.unchanged += other.unchanged;
    }
}

impl Mode {
    /// In such a folder only an entry's owner may remove it, and new entries are private.
    pub const STICKY: u16 = 0o1000;

    /// This mode after a change as `chmod` takes it. `X` is search, for folders only.
    pub fn changed(self, change: &str, kind: Kind) -> Result<Mode, String> {
        if change.starts_with(|c: char| c.is_ascii_digit()) {
            return change.parse();
        }
        let clause = |mode: u16, clause: &str| -> Option<u16> {
            let (who, rest) = clause.split_at(clause.find(['+', '-', '='])?);
            let bits = |letters: &str, table: &[(char, u16)]| -> Option<u16> {
                letters.chars().try_fold(0_u16, |all, letter| Some(all | table.iter().find(|it| it.0 == letter)?.1))
            };
            let search = if kind == Kind::Folder { 0o111 } else { 0 };
            let who = bits(who, &[('u', 0o700), ('g', 0o070), ('o', 0o1007), ('a', 0o1777)])?;
            let what = bits(&rest[1..], &[('r', 0o444), ('w', 0o222), ('x', 0o111), ('X', search), ('t', 0o1000)])?;
            // There is no umask, so `+w` alone would let everyone write.
            let who: u16 = if who == 0 { 0o1700 } else { who };
            Some(match &rest[..1] {
                "+" => mode | (who & what),
                "-" => mode & !(who & what),
                _ => (mode & !(who & 0o777)) | (who & what),
            })
        };
        change.split(',').try_fold(self.0, clause).map(Mode).ok_or_else(|| not_a_mode(change))
    }
}

fn with_unit<'de, D: Deserializer<'de>>(from: D) -> Result<Option<u64>, D::Error> {
    Ok(Option::<Size>::deserialize(from)?.map(|size| size.0))
}

fn not_a_mode(text: &str) -> String {
    format!("{text:?} is not a mode; write it as 750, 1777 or g+rX,o-rwx")
}

impl FromStr for Mode {
    type Err = String;

    fn from_str(text: &str) -> Result<Mode, String> {
        u16::from_str_radix(text, 8).ok().filter(|&mode| mode <= 0o1777).map(Mode).ok_or_else(|| not_a_mode(text))
    }
}

impl TryFrom<String> for Mode {
    type Error = String;

    fn try_from(text: String) -> Result<Mode, String> {
        text.parse()
    }
}

impl From<Mode> for String {
    fn from(mode: Mode) -> String {
        format!("{:04o}", mode.0)
    }
}

/// As `ls -l` shows it.
impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let letter = |(at, letter): (usize, char)| match (
            self.0 & (0o400_u16 >> at) != 0,
            at == 8 && self.0 & Mode::STICKY != 0,
        ) {
            (true, true) => 't',
            (false, true) => 'T',
            (true, false) => letter,
            (false, false) => '-',
        };
        f.pad(&"rwxrwxrwx".chars().enumerate().map(letter).collect::<String>())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn modes_change_as_chmod_changes_them() {
        let check =
            |from, change, kind, to: &str| assert_eq!(Mode(from).changed(change, kind).unwrap().to_string(), to);
        check(0o600, "0644", Kind::File, "rw-r--r--");
        check(0o600, "g+rX", Kind::File, "rw-r-----");
        check(0o700, "g+rX", Kind::Folder, "rwxr-x---");
        check(0o777, "go-w,o=", Kind::Folder, "rwxr-x---");
        check(0o777, "+t", Kind::Folder, "rwxrwxrwt");
        check(0o400, "+w", Kind::File, "rw-------");
        for bad in ["", "888", "2755", "rwx", "z+r", "u+q", "u+r,"] {
            assert!(Mode(0).changed(bad, Kind::File).is_err(), "{bad}");
        }
    }
}

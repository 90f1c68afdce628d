//! How values go into a statement and come out of a row. Both databases get only numbers, text and bytes.

use sqlx::any::{AnyArguments, AnyRow};
use sqlx::{Arguments, Row as _};
use wasmill_model::{
    AuditKind, BlockId, Budget, EntryId, Epoch, Generation, GridPath, GroupId, Hash, JobId, Mode, NodeId, Role, Scope,
    Secret, Timestamp, TokenId, UserId,
};

use crate::{Error, Result};

/// The values of a statement's `$1`, `$2` and so on.
#[derive(Default)]
pub struct Values(pub(crate) AnyArguments);

/// The columns of a row that have not been taken yet.
pub struct Row(pub(crate) AnyRow, pub(crate) usize);

/// A string in a `TEXT` column, which `LIKE` can search. It can hold no zero byte.
pub struct Text(pub String);

/// What fills one column.
pub trait Column: Sized {
    /// What the database holds in its place.
    type Stored: for<'a> sqlx::Encode<'a, sqlx::Any> + for<'a> sqlx::Decode<'a, sqlx::Any> + sqlx::Type<sqlx::Any>;

    /// Into the database.
    fn store(&self) -> Self::Stored;

    /// Out of it.
    fn load(stored: Self::Stored) -> Option<Self>;
}

/// What fills one or more columns in a row.
pub trait Tuple: Sized {
    /// Adds its columns.
    fn put(&self, values: &mut Values);

    /// Takes its columns.
    fn take(row: &mut Row) -> Result<Self>;
}

impl Values {
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }
}

impl<T: Column> Tuple for T {
    fn put(&self, values: &mut Values) {
        values.0.add(self.store()).expect("integers, text and bytes always encode");
    }

    fn take(row: &mut Row) -> Result<T> {
        row.1 += 1;
        T::load(row.0.try_get(row.1 - 1)?).ok_or(Error::Value)
    }
}

/// Lets a struct stand for the columns of its fields, in this order.
#[macro_export]
macro_rules! columns {
    ($name:ident { $($field:ident),* $(,)? }) => {
        impl $crate::Tuple for $name {
            fn put(&self, values: &mut $crate::Values) {
                $($crate::Tuple::put(&self.$field, values);)*
            }

            fn take(row: &mut $crate::Row) -> $crate::Result<$name> {
                Ok($name { $($field: $crate::Tuple::take(row)?),* })
            }
        }
    };
}

macro_rules! tuples {
    ($(($($name:ident $at:tt),*))*) => {$(
        impl<$($name: Tuple),*> Tuple for ($($name,)*) {
            fn put(&self, values: &mut Values) {
                $(self.$at.put(values);)*
            }

            fn take(row: &mut Row) -> Result<Self> {
                Ok(($($name::take(row)?,)*))
            }
        }
    )*};
}

tuples!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4));

impl<T: Column> Column for Option<T>
where
    Option<T::Stored>: for<'a> sqlx::Encode<'a, sqlx::Any>,
{
    type Stored = Option<T::Stored>;

    fn store(&self) -> Self::Stored {
        self.as_ref().map(T::store)
    }

    fn load(stored: Self::Stored) -> Option<Self> {
        stored.map_or(Some(None), |stored| T::load(stored).map(Some))
    }
}

macro_rules! stored {
    ($($name:ty as $stored:ty: |$value:ident| $store:expr, $load:expr;)*) => {$(
        impl Column for $name {
            type Stored = $stored;

            fn store(&self) -> $stored {
                let $value = self;
                $store
            }

            fn load($value: $stored) -> Option<$name> {
                $load
            }
        }
    )*};
}

macro_rules! numbers {
    ($($name:ident),*) => {
        stored! { $($name as i64: |it| it.0.store(), Column::load(it).map($name);)* }
    };
}

numbers!(BlockId, EntryId, Epoch, Generation, GroupId, JobId, Mode, NodeId, TokenId, UserId);

stored! {
    i64 as i64: |it| *it, Some(it);
    u64 as i64: |it| i64::try_from(*it).unwrap_or(i64::MAX), it.try_into().ok();
    u32 as i64: |it| i64::from(*it), it.try_into().ok();
    u16 as i64: |it| i64::from(*it), it.try_into().ok();
    u8 as i64: |it| i64::from(*it), it.try_into().ok();
    f64 as f64: |it| *it, Some(it);
    Text as String: |it| it.0.replace('\0', " "), Some(Text(it));
    bool as i64: |it| i64::from(*it), Some(it != 0);
    Timestamp as i64: |it| it.as_microsecond(), Timestamp::from_microsecond(it).ok();
    Role as String: |it| it.to_string(), it.parse().ok();
    Vec<u8> as Vec<u8>: |it| it.clone(), Some(it);
    Hash as Vec<u8>: |it| it.as_bytes().to_vec(), Hash::from_slice(&it).ok();
    Secret as Vec<u8>: |it| it.0.to_vec(), it.try_into().ok().map(Secret);
    // As bytes, so that both databases order text alike and take any of it.
    String as Vec<u8>: |it| it.as_bytes().to_vec(), String::from_utf8(it).ok();
    AuditKind as Vec<u8>: |it| it.to_string().into(), String::load(it)?.parse().ok();
    Budget as Vec<u8>: |it| it.to_string().into(), String::load(it)?.parse().ok();
    Scope as Vec<u8>: |it| it.to_string().into(), String::load(it)?.parse().ok();
    GridPath as Vec<u8>: |it| it.as_str().as_bytes().to_vec(), String::load(it)?.parse().ok();
}

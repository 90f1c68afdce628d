//! Statements, and a connection that reads with them.

use std::borrow::Cow;
use std::fmt::Write;

use sqlx::any::AnyArguments;
use sqlx::pool::PoolConnection;
use sqlx::query::Query;
use sqlx::{Any, AssertSqlSafe};

use crate::{Result, Row, Tuple, Values};

/// SQLite finds a parameter's name by a linear search, so long lists cost more than several short ones.
const MAX_LIST: usize = 256;

/// A statement and its values. Its text is fixed in the program, so no user's text can become SQL.
pub struct Sql {
    text: Cow<'static, str>,
    values: Values,
}

/// A statement from its text and the values of `$1`, `$2` and so on.
#[macro_export]
macro_rules! sql {
    ($text:expr $(, $value:expr)* $(,)?) => {
        $crate::Sql::new($text)$(.with(&$value))*
    };
}

/// Reads from the database.
pub struct Conn(pub(crate) PoolConnection<Any>);

impl Sql {
    /// With no values yet.
    pub fn new(text: &'static str) -> Sql {
        Sql { text: text.into(), values: Values::default() }
    }

    /// With these next.
    pub fn with(mut self, value: &impl Tuple) -> Sql {
        value.put(&mut self.values);
        self
    }

    /// Puts these in place of the `..` in its text: each in brackets, if they are `rows`.
    pub(crate) fn fill<'a, T: Tuple + 'a>(
        mut self,
        items: impl Iterator<Item = &'a T>,
        rows: bool,
        numbered: bool,
    ) -> Sql {
        let (open, close) = if rows { ("(", "),") } else { ("", ",") };
        let mut list = String::new();
        for item in items {
            let first = self.values.len();
            item.put(&mut self.values);
            list += open;
            for at in first..self.values.len() {
                _ = if numbered { write!(list, "${},", at + 1) } else { write!(list, "?,") };
            }
            list.pop();
            list += close;
        }
        list.pop();
        Sql { text: self.text.replace("..", &list).into(), ..self }
    }

    /// The statement for each stretch of `keys`. Their lengths are powers of two, so that few are ever prepared.
    pub(crate) fn among<K: Tuple>(statement: impl Fn() -> Sql, keys: &[K]) -> impl Iterator<Item = Sql> {
        keys.chunks(MAX_LIST)
            .map(move |keys| statement().fill(keys.iter().cycle().take(keys.len().next_power_of_two()), false, true))
    }

    pub(crate) fn query(self) -> Query<'static, Any, AnyArguments> {
        sqlx::query_with(AssertSqlSafe(self.text), self.values.0)
    }
}

impl Conn {
    /// Every row.
    pub async fn all<T: Tuple>(&mut self, sql: Sql) -> Result<Vec<T>> {
        sql.query().fetch_all(&mut *self.0).await?.into_iter().map(|row| T::take(&mut Row(row, 0))).collect()
    }

    /// The first row, if there is one.
    pub async fn first<T: Tuple>(&mut self, sql: Sql) -> Result<Option<T>> {
        Ok(self.all(sql).await?.into_iter().next())
    }

    /// The row that there must be.
    pub async fn one<T: Tuple>(&mut self, sql: Sql) -> Result<T> {
        Ok(self.first(sql).await?.ok_or(sqlx::Error::RowNotFound)?)
    }

    /// Every row of a statement with `IN (..)`, for any number of keys.
    pub async fn all_among<T: Tuple, K: Tuple>(&mut self, statement: impl Fn() -> Sql, keys: &[K]) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        for sql in Sql::among(statement, keys).collect::<Vec<_>>() {
            rows.append(&mut self.all(sql).await?);
        }
        Ok(rows)
    }
}

//! Prints what a grid answered: as JSON, or as lines and tables for people.

use std::io::{self, BufWriter, ErrorKind, Write};

use jiff::tz::TimeZone;
use serde::Serialize;
use wasmill_job::Listed;
use wasmill_model::Timestamp;

use crate::report::printable;

/// Standard output was closed by its reader.
#[derive(Debug, thiserror::Error)]
#[error("the output was closed")]
pub struct Closed;

/// A failure whose facts have been printed as the command's result.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Reported(pub String);

pub struct Out {
    pub json: bool,
}

/// A list that is printed as it arrives.
pub struct Rows {
    json: bool,
    is_empty: bool,
    /// The widest that each column has been so far.
    widths: Vec<usize>,
    /// The columns of numbers.
    right: &'static [usize],
}

impl Out {
    pub fn new(json: bool) -> Out {
        Out { json }
    }

    /// Nothing is printed for empty text.
    pub fn one<T: Serialize>(&self, value: &T, text: impl FnOnce(&T) -> String) -> anyhow::Result<()> {
        let text = if self.json { serde_json::to_string_pretty(value)? } else { printable(&text(value)) };
        if text.is_empty() { Ok(()) } else { writeln!(io::stdout(), "{text}").map_err(closed) }
    }

    /// For a change that needs no words when it succeeds.
    pub fn quiet<T: Serialize>(&self, value: &T) -> anyhow::Result<()> {
        self.one(value, |_| String::new())
    }

    /// For one that has no result either.
    pub fn done(&self, outcome: Result<(), wasmill_api::Error>) -> anyhow::Result<()> {
        outcome?;
        self.quiet(&serde_json::Map::new())
    }

    pub fn rows(&self, right: &'static [usize]) -> Rows {
        Rows { json: self.json, is_empty: true, widths: Vec::new(), right }
    }

    /// `head` is the columns' titles, with spaces between.
    pub fn table<T: Serialize>(
        &self,
        values: &[T],
        head: &str,
        right: &'static [usize],
        cells: impl Fn(&T) -> Vec<String>,
    ) -> anyhow::Result<()> {
        if self.json {
            return self.one(&values, |_| String::new());
        }
        let head = head.split(' ').map(String::from).collect();
        self.rows(right).print(std::iter::once(head).chain(values.iter().map(cells)).collect())
    }
}

impl Rows {
    pub fn add<T: Serialize>(&mut self, values: &[T], cells: impl Fn(&T) -> Vec<String>) -> anyhow::Result<()> {
        if !self.json {
            return self.print(values.iter().map(cells).collect());
        }
        let mut text = Vec::new();
        for value in values {
            text.extend(if std::mem::take(&mut self.is_empty) { b"[\n" } else { b",\n" });
            serde_json::to_writer(&mut text, value)?;
        }
        io::stdout().write_all(&text).map_err(closed)
    }

    pub fn end(self) -> anyhow::Result<()> {
        if self.json {
            writeln!(io::stdout(), "{}", if self.is_empty { "[]" } else { "\n]" }).map_err(closed)
        } else {
            Ok(())
        }
    }

    fn print(&mut self, rows: Vec<Vec<String>>) -> anyhow::Result<()> {
        for row in &rows {
            self.widths.resize(self.widths.len().max(row.len()), 0);
            self.widths.iter_mut().zip(row).for_each(|(width, cell)| *width = cell.chars().count().max(*width));
        }
        let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
        let mut print = || {
            for row in &rows {
                for (column, (cell, &width)) in row.iter().zip(&self.widths).enumerate() {
                    let (cell, gap) = (one_line(cell), if column + 1 == row.len() { "\n" } else { "  " });
                    match (self.right.contains(&column), gap) {
                        (true, _) => write!(out, "{cell:>width$}{gap}")?,
                        (false, "\n") => write!(out, "{cell}{gap}")?,
                        (false, _) => write!(out, "{cell:width$}{gap}")?,
                    }
                }
            }
            out.flush()
        };
        print().map_err(closed)
    }
}

/// A name cannot pass for a second row.
pub fn one_line(text: &str) -> String {
    printable(text).replace('\n', "\\n")
}

pub fn closed(error: io::Error) -> anyhow::Error {
    if error.kind() == ErrorKind::BrokenPipe { Closed.into() } else { error.into() }
}

/// In this machine's zone, to the minute.
pub fn time(at: Timestamp) -> String {
    static ZONE: std::sync::LazyLock<TimeZone> = std::sync::LazyLock::new(TimeZone::system);
    ZONE.to_datetime(at).strftime("%Y-%m-%d %H:%M").to_string()
}

pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

/// The first items of a list that comes in pages.
pub fn gather<T>(
    most: usize,
    page: impl Fn(Option<u64>) -> Result<Listed<T>, wasmill_api::Error>,
) -> anyhow::Result<Vec<T>> {
    let mut all = page(None)?;
    while all.next.is_some() && all.items.len() < most {
        let Listed { mut items, next } = page(all.next)?;
        all.items.append(&mut items);
        all.next = next;
    }
    all.items.truncate(most);
    Ok(all.items)
}

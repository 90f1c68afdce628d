//! Takes a key and a value apart into a row's cells, and gives each its column.

use std::borrow::Cow;
use std::collections::HashMap;

use wasmill_abi::tagged::{Reader, Token};
use wasmill_abi::{Field, Kind, Malformed};
use wasmill_model::counted;
use wasmill_model::format::{ColumnType, OutputFormat, Writing};

use crate::Error;

/// One field of a record.
#[derive(Clone)]
pub struct Cell<'a> {
    pub name: Cow<'a, [u8]>,
    pub field: Field<'a>,
    pub kind: Option<&'a ColumnType>,
    /// Whether the record gave it no name, and is in its key or its value.
    unnamed: Option<usize>,
}

/// The names of an output's columns: those of `--schema`, or else of its first record. JSON needs none.
pub struct Layout {
    columns: Option<Columns>,
}

struct Columns {
    names: Vec<Vec<u8>>,
    /// By each name as it is, and in lower case.
    places: HashMap<Vec<u8>, usize>,
}

/// As many as `--schema` can name.
const MAX_CELLS: usize = 10_000;
const HALVES: [&str; 2] = ["key", "value"];

impl Layout {
    pub fn new(writing: &Writing) -> Layout {
        Layout {
            columns: writing.schema.as_ref().map(|schema| schema.0.iter().map(|it| it.name.clone().into()).collect()),
        }
    }

    /// Fills `cells` with a record's fields, in the order of the columns.
    pub fn arrange<'a>(
        &mut self,
        writing: &'a Writing,
        pair: [Field<'a>; 2],
        cells: &mut Vec<Cell<'a>>,
    ) -> Result<(), Error> {
        cells.clear();
        pair.into_iter().enumerate().try_for_each(|(half, field)| take_apart(field, half, cells))?;
        let declared = writing.schema.as_ref().map_or(&[][..], |schema| &schema.0);
        if writing.from_lines || cells.len() < declared.len() && cells.iter().all(|cell| cell.unnamed.is_some()) {
            split_at_tabs(cells);
        }
        if cells.len() > MAX_CELLS {
            return Err(Error::Unwritable("wrote a record of more than 10,000 fields".into()));
        }
        if declared.is_empty() {
            name_by_position(cells);
            if self.columns.is_none() {
                refuse_twins(cells)?;
                let has_header = matches!(writing.format, OutputFormat::Csv | OutputFormat::Tsv);
                self.columns = has_header.then(|| cells.iter().map(|cell| cell.name.to_vec()).collect());
            }
        }
        let Some(columns @ Columns { names, .. }) = &self.columns else { return Ok(()) };
        let is_in_place = |(cell, name): (&Cell, &Vec<u8>)| cell.unnamed.is_some() || *cell.name == name[..];
        if cells.len() != names.len() || !cells.iter().zip(names.iter()).all(is_in_place) {
            *cells = rearrange(cells, columns, !declared.is_empty())?;
        }
        for (cell, column) in cells.iter_mut().zip(declared) {
            (cell.name, cell.kind) = (column.name.as_bytes().into(), column.kind.as_ref());
        }
        Ok(())
    }
}

impl FromIterator<Vec<u8>> for Columns {
    fn from_iter<I: IntoIterator<Item = Vec<u8>>>(names: I) -> Columns {
        let names = Vec::from_iter(names);
        let in_lower_case = names.iter().map(|name| name.to_ascii_lowercase()).zip(0..);
        Columns { places: in_lower_case.chain(names.iter().cloned().zip(0..)).collect(), names }
    }
}

/// A tuple gives a cell for each of its items, and an object one for each of its fields.
fn take_apart<'a>(field: Field<'a>, half: usize, cells: &mut Vec<Cell<'a>>) -> Result<(), Malformed> {
    let unnamed = |field| Cell { name: Cow::Borrowed(&[]), field, kind: None, unnamed: Some(half) };
    let mut rest = Reader::new(field.bytes);
    match (field.kind, (field.kind == Kind::Tagged).then(|| rest.token()).transpose()?) {
        (Kind::Absent, _) => {}
        (Kind::Sorted, _) => {
            <[_; 2]>::from(field.split_sorted()?).into_iter().try_for_each(|it| take_apart(it, half, cells))?
        }
        (_, Some(Token::List)) => {
            while !rest.ends() && cells.len() <= MAX_CELLS {
                cells.push(unnamed(rest.item()?));
            }
        }
        (_, Some(Token::Object)) => {
            while !rest.ends() && cells.len() <= MAX_CELLS {
                cells.push(Cell { name: rest.name()?, field: rest.item()?, kind: None, unnamed: None });
            }
        }
        _ => cells.push(unnamed(field)),
    }
    Ok(())
}

fn split_at_tabs(cells: &mut Vec<Cell>) {
    let is_line =
        |cell: &Cell| cell.unnamed.is_some() && cell.field.kind == Kind::Bytes && cell.field.bytes.contains(&b'\t');
    let Some(first) = cells.iter().position(is_line) else { return };
    for cell in cells.split_off(first) {
        let pieces =
            cell.field.bytes.split(|&byte| byte == b'\t').map(|it| Cell { field: Field::bytes(it), ..cell.clone() });
        if is_line(&cell) {
            cells.extend(pieces.take((MAX_CELLS + 1).saturating_sub(cells.len())))
        } else {
            cells.push(cell.clone())
        }
    }
}

/// `key` and `value`, with numbers after them if they have several items.
fn name_by_position(cells: &mut [Cell]) {
    for (half, word) in HALVES.into_iter().enumerate() {
        let is_alone = cells.iter().filter(|cell| cell.unnamed == Some(half)).count() == 1;
        for (number, cell) in (1..).zip(cells.iter_mut().filter(|cell| cell.unnamed == Some(half))) {
            cell.name = if is_alone { word.as_bytes().into() } else { format!("{word}_{number}").into_bytes().into() };
            cell.unnamed = None;
        }
    }
}

fn refuse_twins(cells: &[Cell]) -> Result<(), Error> {
    let mut names = Vec::from_iter(cells.iter().map(|cell| &cell.name));
    names.sort_unstable();
    names.windows(2).find(|pair| pair[0] == pair[1]).map_or(Ok(()), |pair| Err(twice(pair[0])))
}

/// A field with a name goes to the column of that name, and one with none to the column at its place.
fn rearrange<'a>(
    cells: &[Cell<'a>],
    Columns { names, places }: &Columns,
    is_declared: bool,
) -> Result<Vec<Cell<'a>>, Error> {
    let columns = || {
        let (count, names) = (counted(names.len() as u64, "column"), list(names.iter().map(|name| &name[..])));
        match is_declared {
            true => format!("--schema has {count}: {names}"),
            false => format!("its first record made {count}: {names}; name them all with --schema"),
        }
    };
    let misfit = || Error::Unwritable(format!("wrote {}, and {}", describe(cells), columns()));
    if !cells.is_empty() && cells.iter().all(|cell| cell.unnamed.is_some()) {
        return Err(misfit());
    }
    let mut placed = vec![None; names.len()];
    for (at, cell) in cells.iter().enumerate() {
        let by_name = || places.get(&*cell.name).or_else(|| places.get(&cell.name.to_ascii_lowercase())).copied();
        let column = cell.unnamed.map(|_| at).or_else(by_name);
        let homeless = || {
            Error::Unwritable(format!(
                "wrote a field {} that no column takes, and {}",
                list([&*cell.name].into_iter()),
                columns()
            ))
        };
        let column = Some(column.ok_or_else(homeless)?).filter(|&column| column < names.len()).ok_or_else(misfit)?;
        if placed[column].replace(cell.clone()).is_some() {
            return Err(twice(&names[column]));
        }
    }
    let null = |name: &Vec<u8>| Cell { name: name.clone().into(), field: Field::ABSENT, kind: None, unnamed: None };
    Ok(placed.into_iter().zip(names).map(|(cell, name)| cell.unwrap_or_else(|| null(name))).collect())
}

fn twice(name: &[u8]) -> Error {
    Error::Unwritable(format!("wrote a record with two fields for the column {}", list([name].into_iter())))
}

/// A record, for a message.
pub fn describe(cells: &[Cell]) -> String {
    let count = counted(cells.len() as u64, "field");
    match list(cells.iter().filter(|cell| cell.unnamed.is_none()).map(|cell| &*cell.name)) {
        names if names.is_empty() => format!("a record of {count}"),
        names => format!("a record of {count} ({names})"),
    }
}

fn list<'a>(names: impl Iterator<Item = &'a [u8]>) -> String {
    Vec::from_iter(names.take(50).map(|name| wasmill_abi::text::excerpt(Field::bytes(name)))).join(", ")
}

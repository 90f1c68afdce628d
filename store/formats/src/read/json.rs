//! JSON Lines: an object on each line.

use std::collections::BTreeSet;

use jiter::{Jiter, JiterError, Peek};
use wasmill_abi::tagged::Token;
use wasmill_abi::{Span, partition};

use super::table::{Column, Columns, Table};

/// Leaves a job room to wrap what it has read, within the ABI's own limit.
pub const MAX_DEPTH: u32 = 100;

/// Turns one file's lines into rows.
pub struct Json {
    /// Those that were asked for; or if none were, the partitions that follow each object's own fields.
    columns: Columns,
    is_chosen: bool,
    constants: Vec<Span>,
    cells: Vec<Span>,
    names: Vec<Span>,
    /// Where the last row's names are among the table's spans, and how many it had.
    last_names: (usize, usize),
}

/// Why a line is no object.
pub enum Refusal {
    Syntax(JiterError),
    TooDeep,
    NoObject,
}

impl From<JiterError> for Refusal {
    fn from(error: JiterError) -> Refusal {
        Refusal::Syntax(error)
    }
}

impl Json {
    pub fn new(wanted: &[String], path: &[u8]) -> Json {
        let partition = |name: &String| partition::find(path, name.as_bytes()).flatten().map(Into::into);
        let columns = match wanted {
            [] => Columns::all(&[""; 0], path),
            _ => Columns {
                names: wanted.iter().map(|name| name.clone().into()).collect(),
                sources: wanted.iter().map(partition).map(Column::Partition).collect(),
            },
        };
        let (constants, cells, names, last_names) = Default::default();
        Json { columns, is_chosen: !wanted.is_empty(), constants, cells, names, last_names }
    }

    pub fn start(&mut self, table: &mut Table) {
        table.start(&[]);
        (self.constants, self.last_names) = (table.name(&self.columns), (0, 0));
    }

    /// Adds a line's object, unless the line is blank. Returns whether it did.
    #[inline(always)]
    pub fn push(&mut self, line: &[u8], table: &mut Table) -> Result<bool, String> {
        if line.trim_ascii_start().is_empty() {
            return Ok(false);
        }
        let mut parser = Jiter::new(line).with_allow_inf_nan();
        let pushed = match parser.peek() {
            Ok(Peek::Object) if self.is_chosen => self.push_chosen(&mut parser, table),
            Ok(Peek::Object) => self.push_all(&mut parser, table),
            _ => Err(Refusal::NoObject),
        };
        pushed.map(|()| true).map_err(|refusal| refusal.explain(line))
    }

    #[inline(always)]
    fn push_chosen(&mut self, parser: &mut Jiter, table: &mut Table) -> Result<(), Refusal> {
        self.cells.clone_from(&self.constants);
        let mut next = parser.known_object()?;
        while let Some(name) = next {
            match self.columns.names.iter().position(|wanted| is_same(wanted, name.as_bytes())) {
                Some(column) => self.cells[column] = cell(parser, table)?,
                None => parser.next_skip()?,
            }
            next = parser.next_key()?;
        }
        parser.finish()?;
        table.add_row(table.spans.len(), 0, self.cells.len(), true);
        table.spans.extend(self.cells.iter().map(|cell| cell.encode()));
        Ok(())
    }

    /// Most rows have the names of the one before, and share them.
    fn push_all(&mut self, parser: &mut Jiter, table: &mut Table) -> Result<(), Refusal> {
        self.cells.clear();
        self.names.clear();
        let (mut next, (first, count)) = (parser.known_object()?, self.last_names);
        let text = |table: &Table, span: Span, name: &[u8]| is_same(table.batch().field(span).bytes, name);
        while let Some(name) = next {
            let earlier = table.spans[first..first + count].get(self.names.len()).map(Span::decode);
            let earlier = earlier.filter(|&span| text(table, span, name.as_bytes()));
            self.names.push(earlier.unwrap_or_else(|| table.text(name.as_bytes())));
            self.cells.push(cell(parser, table)?);
            next = parser.next_key()?;
        }
        parser.finish()?;
        for (index, key) in self.columns.names.iter().enumerate() {
            if !self.names.iter().any(|&name| text(table, name, key)) {
                self.names.push(Span::decode(&table.spans[index]));
                self.cells.push(self.constants[index]);
            }
        }
        if !table.spans[first..first + count].iter().map(Span::decode).eq(self.names.iter().copied()) {
            self.drop_overridden(table);
            self.last_names = (table.spans.len(), self.names.len());
            table.spans.extend(self.names.iter().map(|name| name.encode()));
        }
        table.add_row(table.spans.len(), self.last_names.0, self.cells.len(), true);
        table.spans.extend(self.cells.iter().map(|cell| cell.encode()));
        Ok(())
    }

    /// Of fields with one name, only the last stays.
    fn drop_overridden(&mut self, table: &Table) {
        let mut order = Vec::from_iter(self.names.iter().map(|&name| table.batch().field(name).bytes).zip(0..));
        order.sort_unstable();
        let overridden: BTreeSet<usize> =
            order.windows(2).filter(|pair| pair[0].0 == pair[1].0).map(|pair| pair[0].1).collect();
        for spans in [&mut self.names, &mut self.cells].into_iter().filter(|_| !overridden.is_empty()) {
            *spans = (0..).zip(&*spans).filter(|(at, _)| !overridden.contains(at)).map(|(_, span)| *span).collect();
        }
    }
}

/// Names are too short to be worth a call to `memcmp`.
#[inline(always)]
fn is_same(one: &[u8], other: &[u8]) -> bool {
    one.len() == other.len() && one.iter().zip(other).all(|(a, b)| a == b)
}

/// Appends all of a line, which opens with `{`, as a tagged object.
pub fn push_object(line: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
    let mut parser = Jiter::new(line).with_allow_inf_nan();
    let mut push = || {
        push_value(parser.peek()?, &mut parser, 0, out)?;
        Ok(parser.finish()?)
    };
    push().map_err(|refusal: Refusal| refusal.explain(line))
}

#[inline(always)]
fn cell(parser: &mut Jiter, table: &mut Table) -> Result<Span, Refusal> {
    let (kind, start) = (parser.peek()?, table.bytes.len());
    match kind {
        Peek::String => return Ok(table.text(parser.known_str()?.as_bytes())),
        _ if kind.is_num() => push_number(parser.known_number_bytes(kind)?, &mut table.bytes),
        _ => push_value(kind, parser, 1, &mut table.bytes)?,
    }
    Ok(table.tagged_since(start))
}

fn push_value(kind: Peek, parser: &mut Jiter, depth: u32, out: &mut Vec<u8>) -> Result<(), Refusal> {
    match kind {
        _ if depth > MAX_DEPTH => return Err(Refusal::TooDeep),
        Peek::Null => parser.known_null().map(|()| Token::Null)?.push(out),
        Peek::True | Peek::False => Token::Bool(parser.known_bool(kind)?).push(out),
        Peek::String => Token::Bytes(parser.known_str()?.as_bytes()).push(out),
        Peek::Array => {
            Token::List.push(out);
            let mut next = parser.known_array()?;
            while let Some(kind) = next {
                push_value(kind, parser, depth + 1, out)?;
                next = parser.array_step()?;
            }
            Token::End.push(out);
        }
        Peek::Object => {
            Token::Object.push(out);
            let mut next = parser.known_object()?;
            while let Some(name) = next {
                Token::Bytes(name.as_bytes()).push(out);
                push_value(parser.peek()?, parser, depth + 1, out)?;
                next = parser.next_key()?;
            }
            Token::End.push(out);
        }
        _ => push_number(parser.known_number_bytes(kind)?, out),
    }
    Ok(())
}

/// A number that would lose whole digits stays text.
#[inline(always)]
fn push_number(text: &[u8], out: &mut Vec<u8>) {
    if text.len() < 20 && text.iter().all(u8::is_ascii_digit) {
        return Token::Unsigned(text.iter().fold(0, |sum, digit| 10 * sum + u64::from(digit - b'0'))).push(out);
    }
    let number = str::from_utf8(text).unwrap_or_default();
    let token = match number.bytes().all(|byte| byte == b'-' || byte.is_ascii_digit()) {
        true => number.parse().map(Token::Unsigned).or_else(|_| number.parse().map(Token::Negative)).ok(),
        false => number.parse().map(Token::Float).ok(),
    };
    token.unwrap_or(Token::Bytes(text)).push(out);
}

impl Refusal {
    #[cold]
    fn explain(self, line: &[u8]) -> String {
        const FORM: &str = "JSON Lines has one whole object on each line";
        match self {
            _ if line.contains(&0) => super::MAYBE_UTF16.into(),
            Refusal::NoObject if line.trim_ascii_start().starts_with(b"[") => {
                format!("it opens an array, and {FORM}; `jq -c '.[]'` converts it")
            }
            Refusal::NoObject => format!("it is not an object, and {FORM}"),
            Refusal::TooDeep => format!("it is nested more than {MAX_DEPTH} deep"),
            Refusal::Syntax(error) if error.index >= line.len() => {
                format!("it ends before its object does, and {FORM}")
            }
            Refusal::Syntax(error) => format!("it is not JSON: {} at its byte {}", error.error_type, error.index + 1),
        }
    }
}

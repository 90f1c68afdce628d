//! An input file as an executor reads it: from the pack, from a descriptor, or a window at a time from its node.

use std::cell::RefCell;
use std::fs::File;
use std::io;
use std::rc::Rc;

use wasmill_blocks::{Piece, expand};
use wasmill_formats::ReadAt;

use crate::protocol::{Answer, Channel, Need, Packed, Request};

pub struct InputFile {
    channel: Rc<Channel>,
    pack: Rc<File>,
    /// One of the task's splits of this file.
    split: usize,
    packed: Vec<Packed>,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    whole: Option<File>,
    /// The window's pieces, each with where it starts in the file and in `stored`.
    pieces: Vec<(u64, usize, Piece)>,
    stored: Vec<u8>,
    /// One of them, expanded, and where that starts in the file.
    plain: (u64, Vec<u8>),
}

impl InputFile {
    pub fn new(channel: Rc<Channel>, pack: Rc<File>, split: usize, packed: Vec<Packed>) -> InputFile {
        InputFile { channel, pack, split, packed, state: RefCell::default() }
    }

    /// Fills the start of `buffer`, or else gets nearer to being able to. Returns how much.
    fn read_some(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let state = &mut *self.state.borrow_mut();
        if let Some(file) = &state.whole {
            return file.read_exact_at(buffer, offset).map(|()| buffer.len());
        }
        if let Some(plain) = offset
            .checked_sub(state.plain.0)
            .and_then(|skip| state.plain.1.get(skip as usize..))
            .filter(|it| !it.is_empty())
        {
            let len = plain.len().min(buffer.len());
            buffer[..len].copy_from_slice(&plain[..len]);
            return Ok(len);
        }
        let next = self.packed.get(self.packed.partition_point(|packed| packed.range.end <= offset));
        if let Some(Packed { range, at }) = next.filter(|packed| packed.range.contains(&offset)) {
            let len = buffer.len().min((range.end - offset) as usize);
            return self.pack.read_exact_at(&mut buffer[..len], at + offset - range.start).map(|()| len);
        }
        match state.pieces.iter().find(|(start, _, piece)| (*start..start + u64::from(piece.len)).contains(&offset)) {
            Some(&(start, at, piece)) => {
                state.plain.0 = start;
                state.plain.1.clear();
                let stored = &state.stored[at..][..piece.stored as usize];
                expand(stored, piece.len as usize, &mut state.plain.1).ok_or(io::ErrorKind::InvalidData)?;
            }
            None => self.ask(state, offset, buffer.len() as u64)?,
        }
        Ok(0)
    }

    fn ask(&self, state: &mut State, offset: u64, len: u64) -> io::Result<()> {
        self.channel.send(&Request::Need(Need::Input { split: self.split, range: offset..offset + len }), &[])?;
        let (answer, mut files) = self.channel.receive()?;
        let Answer::Window { at, pieces } = answer else {
            state.whole = Some(files.pop().ok_or_else(|| io::Error::other("its executor has too many files open"))?);
            return Ok(());
        };
        let (mut start, mut end) = (offset, 0);
        state.pieces.clear();
        for piece in pieces {
            state.pieces.push((start, end, piece));
            (start, end) = (start + u64::from(piece.len), end + piece.stored as usize);
        }
        state.stored.resize(end, 0);
        self.pack.read_exact_at(&mut state.stored, at)
    }
}

impl ReadAt for InputFile {
    fn read_exact_at(&self, mut buffer: &mut [u8], mut offset: u64) -> io::Result<()> {
        while !buffer.is_empty() {
            let len = self.read_some(buffer, offset)?;
            (buffer, offset) = (&mut buffer[len..], offset + len as u64);
        }
        Ok(())
    }
}

//! The messages between a node and its executor, over a socket that can carry descriptors.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, SendAncillaryBuffer, SendAncillaryMessage};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wasmill_blocks::Piece;
use wasmill_engine::Purpose;
use wasmill_job::{Fault, Report, Task};
use wasmill_model::{Hash, Size};

/// Below Linux's limit of 253 in a message.
pub const MAX_FILES: usize = 128;
/// A report is mostly log and boundaries, so anything larger comes from a broken executor.
const MAX_FRAME_BYTES: u32 = 256 << 20;

/// What an executor may open by its path.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Access {
    Nothing,
    Read(Vec<PathBuf>),
    Write(PathBuf),
}

/// From the node. The first message is an [`Access`], and then one of these for each piece of work.
#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// With the module, and a file for its native code. Answered by a `Result<(), Fault>`.
    Compile { name: String, is_interpreter: bool },
    /// With the archive. Answered by a `Result<u64, Fault>` of the bytes unpacked.
    Unpack { name: String, into: PathBuf, limit: Size },
    /// With the pack of its small inputs. Answered by [`Request`]s.
    Run(Box<Assignment>),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub task: Task,
    pub side_files: PathBuf,
    /// For each run of splits of one file, what is in the pack of that file, in order.
    pub packed: Vec<Vec<Packed>>,
    pub parts_are_final: bool,
}

/// Some bytes of an input file, and where they start in the pack.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Packed {
    pub range: Range<u64>,
    pub at: u64,
}

/// What comes with the files that an executor needs.
#[derive(Debug, Serialize, Deserialize)]
pub enum Answer {
    Files,
    /// The part of each file that is meant.
    Ranges(Vec<Range<u64>>),
    /// In place of a file, its bytes from the offset that was asked for, at this place in the pack.
    Window {
        at: u64,
        pieces: Vec<Piece>,
    },
}

/// From an executor that is running a task.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Answered by an [`Answer`] and the files. If the node cannot, it ends the attempt.
    Need(Need),
    Advanced(u64),
    Burnt(u64),
    Done(Box<Result<Report, Fault>>),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Need {
    Module(Hash),
    Input {
        split: usize,
        range: Range<u64>,
    },
    Segments(usize),
    Create(Purpose),
    /// To drop all that it has written.
    Restart,
}

/// One end of the socket. A frame is its length and then a message.
pub struct Channel(pub UnixStream);

impl Channel {
    pub fn send(&self, message: &impl Serialize, files: &[&File]) -> io::Result<()> {
        let mut frame = postcard::to_extend(message, vec![0; 4]).map_err(io::Error::other)?;
        let len = frame.len() as u32 - 4;
        frame[..4].copy_from_slice(&len.to_le_bytes());
        let descriptors: Vec<_> = files.iter().map(|file| file.as_fd()).collect();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FILES))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !files.is_empty() {
            control.push(SendAncillaryMessage::ScmRights(&descriptors));
        }
        let flags = rustix::net::SendFlags::empty();
        let sent =
            rustix::io::retry_on_intr(|| rustix::net::sendmsg(&self.0, &[IoSlice::new(&frame)], &mut control, flags))?;
        (&self.0).write_all(&frame[sent..])
    }

    pub fn receive<T: DeserializeOwned>(&self) -> io::Result<(T, Vec<File>)> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FILES))];
        let (mut control, mut len) = (RecvAncillaryBuffer::new(&mut space), [0; 4]);
        let flags = rustix::net::RecvFlags::empty();
        let head = rustix::io::retry_on_intr(|| {
            rustix::net::recvmsg(&self.0, &mut [IoSliceMut::new(&mut len)], &mut control, flags)
        })?;
        let mut files = Vec::new();
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(descriptors) = message {
                files.extend(descriptors.map(File::from));
            }
        }
        (&self.0).read_exact(&mut len[head.bytes..])?;
        let len = u32::from_le_bytes(len);
        if len > MAX_FRAME_BYTES {
            return Err(io::Error::other(format!("a message of {len} bytes is too large")));
        }
        let mut frame = vec![0; len as usize];
        (&self.0).read_exact(&mut frame)?;
        Ok((postcard::from_bytes(&frame).map_err(io::Error::other)?, files))
    }
}

//! One request and its answer, on a stream of their own.
//!
//! A frame is the protocol's version (`u16`), the epoch (`u64`) and the lengths of the message and the payload
//! (`u32`s), all big-endian; then the message in postcard, and the payload. A refusal is the stream's error code.

use bytes::{Buf, BufMut, Bytes};
use quinn::{Connection, ReadError, ReadExactError, RecvStream, SendStream, VarInt, WriteError};
use serde::Serialize;
use serde::de::DeserializeOwned;
use wasmill_model::Epoch;

use crate::Error;
use crate::buffers::{self, PAGE_BYTES};

/// Raised whenever any message changes. Daemons of different versions refuse each other.
pub const PROTOCOL_VERSION: u16 = 1;
/// Messages hold ids and ranges, so anything larger comes from a broken peer.
pub const MAX_MESSAGE_BYTES: usize = 1 << 20;

const HEADER_BYTES: usize = 18;
const OVERSIZED: u32 = 1;
const MALFORMED: u32 = 2;
/// The refuser's own version is added to this.
const VERSION: u32 = 1 << 16;

/// What travels in either direction.
#[derive(Debug)]
pub struct Frame<M> {
    /// The latest epoch that the sender knows of.
    pub epoch: Epoch,
    /// What it says.
    pub message: M,
    /// Bulk data, if the message comes with any.
    pub payload: Bytes,
}

/// The way back to whoever sent a request.
pub struct Responder(SendStream);

/// Sends a request, and waits for an answer with no more than `max_payload` bytes beside its message.
pub async fn call<Q: Serialize, A: DeserializeOwned>(
    connection: &Connection,
    request: Frame<Q>,
    max_payload: usize,
) -> Result<Frame<A>, Error> {
    let (send, mut recv) = connection.open_bi().await?;
    write(send, request).await?;
    read(&mut recv, MAX_MESSAGE_BYTES, max_payload).await
}

/// Reads the request on a stream that was accepted, or tells its sender why not.
pub async fn receive<Q: DeserializeOwned>(
    (mut send, mut recv): (SendStream, RecvStream),
    max_message: usize,
    max_payload: usize,
) -> Result<(Frame<Q>, Responder), Error> {
    match read(&mut recv, max_message, max_payload).await {
        Ok(request) => Ok((request, Responder(send))),
        Err(error) => {
            let code = match error {
                Error::Oversized => OVERSIZED,
                Error::Version(_) => VERSION + u32::from(PROTOCOL_VERSION),
                _ => MALFORMED,
            };
            _ = (recv.stop(code.into()), send.reset(code.into()));
            Err(error)
        }
    }
}

impl Responder {
    /// Answers. A caller that has gone will ask again.
    pub async fn send<A: Serialize>(self, answer: Frame<A>) {
        _ = write(self.0, answer).await;
    }
}

async fn write<M: Serialize>(mut stream: SendStream, frame: Frame<M>) -> Result<(), Error> {
    let message = postcard::to_stdvec(&frame.message).map_err(|_| Error::Malformed)?;
    let mut head = Vec::with_capacity(HEADER_BYTES + message.len());
    head.put_u16(PROTOCOL_VERSION);
    head.put_u64(frame.epoch.0);
    for len in [message.len(), frame.payload.len()] {
        head.put_u32(len.try_into().map_err(|_| Error::Oversized)?);
    }
    head.extend(message);
    // Dropping the stream ends it.
    stream.write_all_chunks(&mut [head.into(), frame.payload]).await.map_err(|error| match error {
        WriteError::Stopped(code) => refusal(code),
        WriteError::ConnectionLost(error) => error.into(),
        other => Error::Lost(other.to_string()),
    })
}

async fn read<M: DeserializeOwned>(
    stream: &mut RecvStream,
    max_message: usize,
    max_payload: usize,
) -> Result<Frame<M>, Error> {
    let mut header = [0; HEADER_BYTES];
    stream.read_exact(&mut header).await.map_err(|error| match error {
        ReadExactError::ReadError(error) => failure(error),
        ReadExactError::FinishedEarly(_) => Error::Malformed,
    })?;
    let mut header = &header[..];
    let (version, epoch) = (header.get_u16(), Epoch(header.get_u64()));
    let (message_len, payload_len) = (header.get_u32() as usize, header.get_u32() as usize);
    if version != PROTOCOL_VERSION {
        return Err(Error::Version(version));
    }
    if message_len > max_message || payload_len > max_payload {
        return Err(Error::Oversized);
    }
    let (mut bytes, mut chunks) = (buffers::take(PAGE_BYTES + message_len + payload_len), [const { Bytes::new() }; 32]);
    let payload = (bytes.as_ptr().addr() + message_len).next_multiple_of(PAGE_BYTES) - bytes.as_ptr().addr();
    let len = payload + payload_len;
    bytes.resize(payload - message_len, 0);
    while let Some(count) = stream.read_chunks(&mut chunks).await.map_err(failure)? {
        for chunk in chunks[..count].iter_mut().map(std::mem::take) {
            if bytes.len() + chunk.len() > len {
                return Err(Error::Malformed);
            }
            bytes.extend_from_slice(&chunk);
        }
    }
    if bytes.len() < len {
        return Err(Error::Malformed);
    }
    let message = postcard::from_bytes(&bytes[payload - message_len..payload]).map_err(|_| Error::Malformed)?;
    Ok(Frame { epoch, message, payload: buffers::share(bytes).slice(payload..) })
}

fn failure(error: ReadError) -> Error {
    match error {
        ReadError::Reset(code) => refusal(code),
        ReadError::ConnectionLost(error) => error.into(),
        other => Error::Lost(other.to_string()),
    }
}

fn refusal(code: VarInt) -> Error {
    match u32::try_from(code.into_inner()) {
        Ok(OVERSIZED) => Error::Oversized,
        Ok(code @ VERSION..) => Error::Version(code as u16),
        _ => Error::Malformed,
    }
}

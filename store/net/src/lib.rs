//! QUIC with mutual TLS under a grid's own authority. Carries messages without knowing what they mean.

mod authority;
pub mod buffers;
mod endpoint;
mod exchange;

use std::io;

pub use authority::{Authority, Identity, Key, Name};
pub use endpoint::{Endpoint, bind, is_from, resolve, transport};
pub use exchange::{Frame, MAX_MESSAGE_BYTES, PROTOCOL_VERSION, Responder, call, receive};
pub use quinn::{Connection, Incoming};

/// Why an exchange failed.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("a key or a certificate is unusable: {0}")]
    Certificate(String),
    #[error("the two sides do not accept each other's certificates: {0}")]
    Untrusted(String),
    #[error("the connection failed: {0}")]
    Lost(String),
    #[error("there was no answer in time")]
    Timeout,
    #[error("the other side speaks version {0} of the protocol, and this one version {PROTOCOL_VERSION}")]
    Version(u16),
    #[error("a frame was refused, because it was larger than any that is allowed")]
    Oversized,
    #[error("a frame was refused, because it made no sense")]
    Malformed,
}

impl From<quinn::ConnectionError> for Error {
    fn from(error: quinn::ConnectionError) -> Error {
        let code = match &error {
            quinn::ConnectionError::TransportError(error) => error.code.into(),
            quinn::ConnectionError::ConnectionClosed(close) => close.error_code.into(),
            _ => 0_u64,
        };
        // QUIC keeps these codes for the alerts of TLS.
        if (0x100..0x200).contains(&code) {
            Error::Untrusted(error.to_string())
        } else {
            Error::Lost(error.to_string())
        }
    }
}

fn unusable(error: impl ToString) -> Error {
    Error::Certificate(error.to_string())
}

//! Secrets, and how they are written for people to pass on.

use std::fmt;
use std::str::FromStr;

use data_encoding::BASE64URL_NOPAD;
use serde::{Deserialize, Serialize};

use crate::Hash;

/// 256 bits that nobody can guess. They appear in no log.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Secret(pub [u8; 32]);

/// Signs a user in, and tells the user's client which grid to trust.
#[derive(Clone, Debug)]
pub struct ApiToken {
    /// What the grid checks.
    pub secret: Secret,
    /// From [`ApiToken::pin`].
    pub pin: [u8; 16],
}

/// All that a new node needs.
#[derive(Clone, Debug)]
pub struct JoinToken {
    /// What the grid checks.
    pub secret: Secret,
    /// The coordinator's host and port.
    pub address: String,
    /// The certificate of the grid's authority, the only one that the node will trust.
    pub authority: Vec<u8>,
}

impl Secret {
    /// A new one.
    pub fn random() -> Secret {
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes).expect("the system has randomness");
        Secret(bytes)
    }

    /// Another, from which this one cannot be learned.
    pub fn derive(&self, purpose: &[u8]) -> Secret {
        Secret(blake3::keyed_hash(&self.0, purpose).into())
    }

    /// What is stored in its place.
    pub fn hash(&self) -> Hash {
        blake3::hash(&self.0)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret")
    }
}

impl ApiToken {
    /// Stands for the certificate of a grid's authority.
    pub fn pin(authority: &[u8]) -> [u8; 16] {
        std::array::from_fn(|at| blake3::hash(authority).as_bytes()[at])
    }
}

/// The number is the version of the format.
const API_PREFIX: &str = "wm1_";
const JOIN_PREFIX: &str = "wmjoin1_";

/// Returns the secret, and what follows it.
fn decode(text: &str, prefix: &str) -> Option<(Secret, Vec<u8>)> {
    let bytes = BASE64URL_NOPAD.decode(text.trim().strip_prefix(prefix)?.as_bytes()).ok()?;
    bytes.split_first_chunk().map(|(secret, rest)| (Secret(*secret), rest.to_vec()))
}

impl fmt::Display for ApiToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{API_PREFIX}{}", BASE64URL_NOPAD.encode(&[&self.secret.0[..], &self.pin].concat()))
    }
}

impl FromStr for ApiToken {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<ApiToken, Self::Err> {
        let token =
            decode(text, API_PREFIX).and_then(|(secret, pin)| Some(ApiToken { secret, pin: pin.try_into().ok()? }));
        token.ok_or("that is not a whole API token; `wasmill admin token create` makes one")
    }
}

impl fmt::Display for JoinToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut bytes = [&self.secret.0[..], self.address.as_bytes(), &[0], &self.authority].concat();
        // So that a token cut short in copying is told from that of another grid.
        bytes.extend(ApiToken::pin(&self.authority).first_chunk::<4>().into_iter().flatten());
        write!(f, "{JOIN_PREFIX}{}", BASE64URL_NOPAD.encode(&bytes))
    }
}

impl FromStr for JoinToken {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<JoinToken, Self::Err> {
        let token = decode(text, JOIN_PREFIX).and_then(|(secret, rest)| {
            let (address, rest) = rest.split_at(rest.iter().position(|&byte| byte == 0)?);
            let (authority, check) = rest[1..].split_last_chunk::<4>()?;
            let address = String::from_utf8(address.to_vec()).ok()?;
            ApiToken::pin(authority).starts_with(check).then(|| JoinToken {
                secret,
                address,
                authority: authority.to_vec(),
            })
        });
        token.ok_or("that is not a whole join token; `wasmill admin join-token` makes one")
    }
}

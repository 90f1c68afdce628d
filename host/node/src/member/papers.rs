//! The file that makes a node the one it is: `wmn1`, and then [`Papers`] in postcard.

use std::io::ErrorKind;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use wasmill_model::{Epoch, NodeId, Secret};
use wasmill_net::{Identity, Key};

use super::{Config, Error};

const MAGIC: &[u8] = b"wmn1";

#[derive(Clone, Serialize, Deserialize)]
pub struct Papers {
    #[serde(skip)]
    pub path: PathBuf,
    /// It never leaves this machine, and is saved before it is first used, so that a join can be repeated.
    pub key: Key,
    pub secret: Secret,
    pub authority: Vec<u8>,
    pub coordinator: String,
    /// That of the latest leader that it has followed.
    pub epoch: Epoch,
    pub enrolment: Option<Enrolment>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Enrolment {
    pub node: NodeId,
    pub certificate: Vec<u8>,
    pub certified: i64,
}

impl Papers {
    pub fn open(config: &Config) -> Result<Papers, Error> {
        let path = config.dir.join("identity");
        let saved = match std::fs::read(&path) {
            Ok(bytes) => {
                let parsed = bytes.strip_prefix(MAGIC).and_then(|bytes| postcard::from_bytes::<Papers>(bytes).ok());
                Some(parsed.ok_or_else(|| Error::Format(path.clone()))?)
            }
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(Error::Io(path.display().to_string(), error)),
        };
        let mut papers = match (saved, &config.token) {
            (Some(saved), token) if token.as_ref().is_none_or(|token| token.authority == saved.authority) => {
                Papers { path, ..saved }
            }
            (Some(Papers { enrolment: Some(_), .. }), _) => return Err(Error::OtherGrid(config.dir.clone())),
            (_, None) => return Err(Error::NoToken),
            (_, Some(token)) => Papers {
                path,
                key: Key::generate()?,
                secret: Secret::random(),
                authority: token.authority.clone(),
                coordinator: String::new(),
                epoch: Epoch::default(),
                enrolment: None,
            },
        };
        let address = config.coordinator.as_ref().or(config.token.as_ref().map(|token| &token.address));
        if let Some(address) = address.filter(|&address| *address != papers.coordinator) {
            papers.coordinator = address.clone();
            papers.save()?;
        }
        Ok(papers)
    }

    pub fn save(&self) -> Result<(), Error> {
        let bytes = postcard::to_extend(self, MAGIC.to_vec()).expect("papers are plain data");
        wasmill_files::replace(&self.path, &bytes).map_err(|error| Error::Io(self.path.display().to_string(), error))
    }

    pub fn identity(&self) -> Option<(NodeId, Identity)> {
        let Enrolment { node, certificate, .. } = self.enrolment.clone()?;
        Some((node, Identity { key: self.key.clone(), certificate, authority: self.authority.clone() }))
    }
}

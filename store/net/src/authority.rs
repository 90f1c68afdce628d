//! Keys, and the certificates that a grid issues for them.

use std::fmt;
use std::time::Duration;

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PKCS_ECDSA_P256_SHA256, PublicKeyData, SerialNumber, SignatureAlgorithm,
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer};
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;
use wasmill_model::{NodeId, Secret};

use crate::{Error, unusable};

/// Tokens pin the authority, so it must outlast the grid.
const AUTHORITY_LIFETIME: Duration = Duration::from_secs(100 * 365 * 86_400);
/// Certificates are dated back, for machines whose clocks are slow.
const CLOCK_SKEW: Duration = Duration::from_secs(86_400);

/// A private key on the curve P-256, which browsers also accept, in PKCS #8.
#[derive(Clone, Serialize, Deserialize)]
pub struct Key(pub Vec<u8>);

/// Whom a certificate is for.
#[derive(Clone, Copy, Debug)]
pub enum Name {
    /// The leader.
    Coordinator,
    /// One node.
    Node(NodeId),
}

/// What one side of a connection shows and trusts. Certificates are in DER.
#[derive(Clone, Serialize, Deserialize)]
pub struct Identity {
    /// Its private key.
    pub key: Key,
    /// Its certificate.
    pub certificate: Vec<u8>,
    /// The authority's.
    pub authority: Vec<u8>,
}

/// Issues a grid's certificates.
pub struct Authority {
    /// Its private key.
    pub key: Key,
    /// Its own certificate, in DER.
    pub certificate: Vec<u8>,
}

/// A point on the curve. A node has no say in anything else in its certificate.
struct PublicKey<'a>(&'a [u8]);

impl Key {
    /// A new one.
    pub fn generate() -> Result<Key, Error> {
        Ok(Key(KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).map_err(unusable)?.serialize_der()))
    }

    /// What a certificate is asked for with.
    pub fn public(&self) -> Result<Vec<u8>, Error> {
        Ok(self.pair()?.public_key_raw().to_vec())
    }

    fn pair(&self) -> Result<KeyPair, Error> {
        KeyPair::try_from(&self.0[..]).map_err(unusable)
    }
}

impl Identity {
    /// As rustls takes them.
    pub fn chain_and_key(&self) -> (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>) {
        (vec![self.certificate.clone().into()], PrivatePkcs8KeyDer::from(self.key.0.clone()).into())
    }
}

impl Authority {
    /// That of a new grid.
    pub fn generate() -> Result<Authority, Error> {
        let key = Key::generate()?;
        let certificate = own_params(&key)?.self_signed(&key.pair()?).map_err(unusable)?.der().to_vec();
        Ok(Authority { key, certificate })
    }

    /// Its certificate, as other programs take one.
    pub fn pem(&self) -> String {
        pem::encode_config(
            &pem::Pem::new("CERTIFICATE", self.certificate.clone()),
            pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF),
        )
    }

    /// The certificate in such a text.
    pub fn from_pem(text: &[u8]) -> Result<Vec<u8>, Error> {
        Ok(pem::parse(text).map_err(unusable)?.into_contents())
    }

    /// A certificate that names these hosts and can sign nothing.
    pub fn certify(&self, public_key: &[u8], hosts: Vec<String>, lifetime: Duration) -> Result<Vec<u8>, Error> {
        if !matches!(public_key, [4, point @ ..] if point.len() == 64) {
            return Err(unusable("the public key is not one of P-256"));
        }
        let mut params = params("Wasmill".into(), hosts, lifetime)?;
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        let issuer = Issuer::new(own_params(&self.key)?, self.key.pair()?);
        Ok(params.signed_by(&PublicKey(public_key), &issuer).map_err(unusable)?.der().to_vec())
    }

    /// A new key with such a certificate.
    pub fn identity(&self, hosts: Vec<String>, lifetime: Duration) -> Result<Identity, Error> {
        let key = Key::generate()?;
        let certificate = self.certify(&key.public()?, hosts, lifetime)?;
        Ok(Identity { key, certificate, authority: self.certificate.clone() })
    }
}

/// The name comes from the key, so that two grids' authorities are never taken for each other.
fn own_params(key: &Key) -> Result<CertificateParams, Error> {
    let name = format!("Wasmill grid {}", &blake3::hash(&key.public()?).to_hex()[..16]);
    let mut params = params(name, Vec::new(), AUTHORITY_LIFETIME)?;
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    Ok(params)
}

fn params(name: String, hosts: Vec<String>, lifetime: Duration) -> Result<CertificateParams, Error> {
    let mut params = CertificateParams::new(hosts).map_err(unusable)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params.serial_number = Some(SerialNumber::from_slice(&Secret::random().0[..16]));
    let now = OffsetDateTime::now_utc();
    (params.not_before, params.not_after) = (now - CLOCK_SKEW, now + lifetime.min(AUTHORITY_LIFETIME));
    Ok(params)
}

impl PublicKeyData for PublicKey<'_> {
    fn der_bytes(&self) -> &[u8] {
        self.0
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        &PKCS_ECDSA_P256_SHA256
    }
}

/// Under `.invalid`, which no real host's name is.
impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Name::Coordinator => f.write_str("coordinator.wasmill.invalid"),
            Name::Node(node) => write!(f, "node-{node}.wasmill.invalid"),
        }
    }
}

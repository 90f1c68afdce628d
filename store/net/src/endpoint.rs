//! One UDP socket, on which a daemon both accepts and makes connections.

use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use aws_lc_rs::hmac;
use quinn::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use quinn::{ClientConfig, Connection, EndpointConfig, MtuDiscoveryConfig, ServerConfig, TransportConfig};
use quinn_proto::HashedConnectionIdGenerator;
use rustls::RootCertStore;
use rustls::crypto::{CryptoProvider, aws_lc_rs::cipher_suite};
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use wasmill_model::Secret;

use crate::{Error, Identity, Name, unusable};

const ALPN: &[u8] = b"wasmill";
/// quinn hands the kernel ten packets at once, and they must fit in 64 KiB.
const MAX_PACKET_BYTES: u16 = 6500;
/// A silent peer is given up after this. It is pinged every second.
const IDLE: Duration = Duration::from_secs(8);
/// Enough for 100 Gbit/s within a data centre, and with [`STREAMS`] it bounds what a peer can make us hold.
const WINDOW_BYTES: u32 = 2 << 20;
const STREAMS: u32 = 64;

/// Accepts and makes a daemon's connections.
pub struct Endpoint {
    quic: quinn::Endpoint,
    client: Mutex<ClientConfig>,
}

/// A socket with buffers as large as the system allows.
pub fn bind(address: SocketAddr) -> io::Result<UdpSocket> {
    let socket = UdpSocket::bind(address)?;
    let options = socket2::SockRef::from(&socket);
    // Smaller ones only cost speed.
    _ = options.set_recv_buffer_size(16 << 20);
    _ = options.set_send_buffer_size(16 << 20);
    Ok(socket)
}

/// The addresses of a host and port, with those of IPv4 first.
pub async fn resolve(address: &str) -> io::Result<Vec<SocketAddr>> {
    let mut found: Vec<_> = tokio::net::lookup_host(address).await?.collect();
    found.sort_by_key(SocketAddr::is_ipv6);
    Ok(found)
}

/// Whether the other side showed the certificate of `name`.
pub fn is_from(connection: &Connection, name: Name) -> bool {
    let check = || {
        let chain = connection.peer_identity()?.downcast::<Vec<CertificateDer>>().ok()?;
        let certificate = ParsedCertificate::try_from(chain.first()?).ok()?;
        rustls::client::verify_server_name(&certificate, &ServerName::try_from(name.to_string()).ok()?).ok()
    };
    check().is_some()
}

/// The settings of every connection.
pub fn transport() -> Arc<TransportConfig> {
    let (mut transport, mut discovery) = (TransportConfig::default(), MtuDiscoveryConfig::default());
    discovery.upper_bound(MAX_PACKET_BYTES);
    transport
        .mtu_discovery_config(Some(discovery))
        .initial_rtt(Duration::from_millis(30))
        .keep_alive_interval(Some(Duration::from_secs(1)))
        .max_idle_timeout(IDLE.try_into().ok())
        .stream_receive_window(WINDOW_BYTES.into())
        .max_concurrent_bidi_streams(STREAMS.into())
        .max_concurrent_uni_streams(0_u8.into())
        .datagram_receive_buffer_size(None)
        // One block after another, so that the first can be synced while the next arrives.
        .send_fairness(false);
    Arc::new(transport)
}

impl Endpoint {
    /// Trusts `authority` alone, and accepts nothing until it has an identity.
    ///
    /// With the same `secret` as before a restart, it can tell old connections at once that they are over.
    pub fn new(socket: UdpSocket, authority: &[u8], secret: Secret) -> Result<Endpoint, Error> {
        let mut config = EndpointConfig::new(Arc::new(hmac::Key::new(hmac::HMAC_SHA256, &secret.derive(b"reset").0)));
        let ids = u64::from_le_bytes(std::array::from_fn(|at| secret.derive(b"ids").0[at]));
        config.cid_generator(move || Box::new(HashedConnectionIdGenerator::from_key(ids)));
        config.max_udp_payload_size(MAX_PACKET_BYTES).map_err(io::Error::other)?;
        let quic = quinn::Endpoint::new(config, None, socket, Arc::new(quinn::TokioRuntime))?;
        Ok(Endpoint { quic, client: Mutex::new(client(authority, None)?) })
    }

    /// Shows `identity` on new connections. With `strangers`, it accepts those that show no certificate too.
    pub fn identify(&self, identity: &Identity, strangers: bool) -> Result<(), Error> {
        let verifier = WebPkiClientVerifier::builder_with_provider(roots(&identity.authority)?, provider());
        let verifier = if strangers { verifier.allow_unauthenticated() } else { verifier };
        let (chain, key) = identity.chain_and_key();
        let mut tls = rustls::ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&rustls::version::TLS13])
            .map_err(unusable)?
            .with_client_cert_verifier(verifier.build().map_err(unusable)?)
            .with_single_cert(chain, key)
            .map_err(unusable)?;
        tls.alpn_protocols = vec![ALPN.into()];
        // A resumed session would outlive its certificate.
        tls.send_tls13_tickets = 0;
        let mut server = ServerConfig::with_crypto(Arc::new(QuicServerConfig::try_from(tls).map_err(unusable)?));
        server.transport_config(transport());
        self.quic.set_server_config(Some(server));
        *self.client.lock().expect("no holder panics") = client(&identity.authority, Some(identity))?;
        Ok(())
    }

    /// Connects to `address`, which must prove to be `name`.
    pub async fn connect(&self, address: &str, name: Name) -> Result<Connection, Error> {
        let own = self.address()?;
        let found = resolve(address).await?.into_iter().find(|found| own.is_ipv6() || found.is_ipv4());
        let found = found.ok_or_else(|| Error::Lost(format!("{address} cannot be reached from {own}")))?;
        let config = self.client.lock().expect("no holder panics").clone();
        let connecting = self.quic.connect_with(config, found, &name.to_string());
        Ok(connecting.map_err(|error| Error::Lost(error.to_string()))?.await?)
    }

    /// The next attempt to connect. Awaiting that shakes hands.
    pub async fn accept(&self) -> Option<quinn::Incoming> {
        self.quic.accept().await
    }

    /// Where it listens.
    pub fn address(&self) -> io::Result<SocketAddr> {
        self.quic.local_addr()
    }

    /// Tells the other sides that it is going, so that they need not wait to find out.
    pub async fn close(&self) {
        self.quic.close(0_u8.into(), b"stopping");
        _ = tokio::time::timeout(Duration::from_millis(200), self.quic.wait_idle()).await;
    }
}

fn client(authority: &[u8], identity: Option<&Identity>) -> Result<ClientConfig, Error> {
    let builder = rustls::ClientConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&rustls::version::TLS13])
        .map_err(unusable)?
        .with_root_certificates(roots(authority)?);
    let mut tls = match identity.map(Identity::chain_and_key) {
        Some((chain, key)) => builder.with_client_auth_cert(chain, key).map_err(unusable)?,
        None => builder.with_no_client_auth(),
    };
    tls.alpn_protocols = vec![ALPN.into()];
    let mut config = ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls).map_err(unusable)?));
    config.transport_config(transport());
    Ok(config)
}

fn roots(authority: &[u8]) -> Result<Arc<RootCertStore>, Error> {
    let mut roots = RootCertStore::empty();
    roots.add(authority.into()).map_err(unusable)?;
    Ok(Arc::new(roots))
}

fn provider() -> Arc<CryptoProvider> {
    let cipher_suites = vec![cipher_suite::TLS13_AES_128_GCM_SHA256];
    Arc::new(CryptoProvider { cipher_suites, ..rustls::crypto::aws_lc_rs::default_provider() })
}

//! Serves the routes on a socket, over TLS or in plain.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use wasmill_coordinator::Coordinator;

use crate::guard::Door;
use crate::routes::router;

/// A client that takes longer over a request's head, or is idle for longer, is hung up on.
const HEAD_TIMEOUT: Duration = Duration::from_secs(30);
/// Also the most that is read from a socket at once.
const MAX_HEAD_BYTES: usize = 256 << 10;
/// The operator's files are read again this often, so a renewal needs no restart.
const RELOAD: Duration = Duration::from_secs(60);

/// Where the certificate for HTTPS comes from.
pub enum Tls {
    /// The grid's authority issues one for these hosts, and renews it.
    Own(Vec<String>),
    /// The operator's, in PEM.
    Files {
        /// The chain.
        certificate: PathBuf,
        /// Its key.
        key: PathBuf,
    },
}

/// Fails at once if the certificate is unusable. What it returns serves for as long as it is awaited.
pub async fn serve(
    grid: Arc<Coordinator>,
    listener: TcpListener,
    tls: Option<Tls>,
    is_proxied: bool,
) -> io::Result<BoxFuture<'static, io::Result<()>>> {
    listener.set_nonblocking(true)?;
    let mut server = axum_server::from_tcp(listener)?.first_request_timeout(HEAD_TIMEOUT);
    server.http_builder().http1().header_read_timeout(HEAD_TIMEOUT).max_buf_size(MAX_HEAD_BYTES);
    let service = router(Door { grid: grid.clone(), is_proxied }).into_make_service_with_connect_info::<SocketAddr>();
    let Some(tls) = tls else { return Ok(server.acceptor(NoDelayAcceptor::new()).serve(service).boxed()) };
    let config = load(&grid, &tls).await?;
    let acceptor = RustlsAcceptor::new(config.clone()).acceptor(NoDelayAcceptor::new());
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(RELOAD.min(grid.certificate_lifetime() / 3)).await;
            match load(&grid, &tls).await {
                Ok(renewed) => config.reload_from_config(renewed.get_inner()),
                Err(error) => tracing::error!("going on with the certificate from before: {error}"),
            }
        }
    });
    Ok(server.acceptor(acceptor).serve(service).boxed())
}

async fn load(grid: &Coordinator, tls: &Tls) -> io::Result<RustlsConfig> {
    match tls {
        Tls::Own(hosts) => {
            let identity = grid.identity(hosts.clone()).map_err(io::Error::other)?;
            RustlsConfig::from_der(vec![identity.certificate], identity.key.0).await
        }
        Tls::Files { certificate, key } => RustlsConfig::from_pem_file(certificate, key).await.map_err(|error| {
            io::Error::other(format!("cannot use {} with {}: {error}", certificate.display(), key.display()))
        }),
    }
}

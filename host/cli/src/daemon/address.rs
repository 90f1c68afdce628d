//! Where others reach a daemon, as operators write it.

use std::net::{IpAddr, Ipv6Addr};
use std::str::FromStr;

use ureq::http::Uri;

/// Unless an operator names another.
pub const PORT: u16 = 7420;

/// `HOST`, `HOST:PORT` or a URL.
#[derive(Clone, Debug)]
pub struct Address {
    /// In brackets, if it is one of IPv6.
    pub host: String,
    /// That of a URL is for HTTP alone, and is not here.
    pub port: Option<u16>,
    pub url: Option<String>,
}

impl Address {
    pub fn with_port(&self, default: u16) -> String {
        format!("{}:{}", self.host, self.port.unwrap_or(default))
    }
}

impl From<IpAddr> for Address {
    fn from(ip: IpAddr) -> Address {
        Address { host: if ip.is_ipv6() { format!("[{ip}]") } else { ip.to_string() }, port: None, url: None }
    }
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Address, Self::Err> {
        if let Ok(ip) = text.parse::<Ipv6Addr>() {
            return Ok(IpAddr::from(ip).into());
        }
        let parse = || {
            let uri: Uri = text.parse().ok().filter(|_| text.len() < 1024)?;
            let (host, url) = (uri.host()?.to_owned(), uri.scheme().map(|_| text.trim_end_matches('/').to_owned()));
            let is_whole = uri.port().is_some() || uri.authority()?.as_str() == host;
            is_whole.then(|| Address { host, port: uri.port_u16().filter(|_| url.is_none()), url })
        };
        parse().ok_or("expected a host, a host and a port, or a URL")
    }
}

//! The pooled HTTP clients: one for each way out, so that no connection passes from a trusted use to another.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::Duration;

use hyper_util::client::proxy::matcher::Matcher;
use reqwest::Client;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::{Host, Url};

use super::address::{Forbidden, Reach};
use crate::config::Network;
use crate::error::{error, root_cause};
use crate::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Node closes an idle connection after 5 s, and a request sent at that moment is lost. A TLS
/// connection costs more to make, and the servers that speak it keep one longer.
const IDLE_PLAIN: Duration = Duration::from_secs(4);
const IDLE_TLS: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Way {
    Direct(Reach),
    Proxy,
}

pub(crate) struct Clients {
    network: Arc<Network>,
    /// `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY`.
    proxies: LazyLock<Matcher>,
    /// By way and by whether TLS is needed: loading the root certificates takes longer than a skill's call.
    made: Mutex<HashMap<(Way, bool), Client>>,
}

impl Clients {
    pub fn new(network: Network) -> Self {
        Self { network: Arc::new(network), proxies: LazyLock::new(Matcher::from_system), made: Mutex::default() }
    }

    /// Checks the address that a URL holds, if it holds one: no resolver is asked about such a URL.
    pub(super) fn check(&self, reach: Reach, url: &Url) -> Result<Option<IpAddr>> {
        let address = match url.host() {
            Some(Host::Ipv4(address)) => Some(IpAddr::from(address)),
            Some(Host::Ipv6(address)) => Some(IpAddr::from(address)),
            _ => None,
        };
        if let Some(address) = address {
            reach.check(address, &self.network.allow_addresses).map_err(|forbidden| denial(url, &forbidden))?;
        }
        Ok(address)
    }

    pub(super) fn choose(&self, reach: Reach, url: &Url) -> Result<Client> {
        let address = self.check(reach, url)?;
        let is_local = address.map_or(url.domain() == Some("localhost"), |address| address.is_loopback());
        // A proxy hides the address that a name leads to.
        let may_use_proxy = !is_local && (reach != Reach::PublicWeb || self.network.public_web_via_proxy);
        let proxied = may_use_proxy && url.as_str().parse().is_ok_and(|uri| self.proxies.intercept(&uri).is_some());
        let key = if proxied { (Way::Proxy, true) } else { (Way::Direct(reach), url.scheme() == "https") };

        let mut made = self.made.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(client) = made.get(&key) {
            return Ok(client.clone());
        }
        let client = self.make(key.0, key.1).map_err(|cause| {
            error!(
                NotConfigured,
                "cannot set up TLS: {}; install CA certificates, or set SSL_CERT_FILE",
                root_cause(&cause)
            )
        })?;
        Ok(made.entry(key).or_insert(client).clone())
    }

    fn make(&self, way: Way, tls: bool) -> reqwest::Result<Client> {
        crate::tls::install_provider();
        let builder = Client::builder()
            .user_agent(concat!("chatdock/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(if tls { IDLE_TLS } else { IDLE_PLAIN });
        let builder = if tls { builder } else { builder.tls_certs_only([]) };
        match way {
            Way::Proxy => builder,
            Way::Direct(reach) => builder.no_proxy().dns_resolver(Guard { reach, network: Arc::clone(&self.network) }),
        }
        .build()
    }
}

/// Checks the very addresses that will be connected to, so a name cannot change its answer after the check.
struct Guard {
    reach: Reach,
    network: Arc<Network>,
}

impl Resolve for Guard {
    fn resolve(&self, name: Name) -> Resolving {
        let (reach, network) = (self.reach, Arc::clone(&self.network));
        Box::pin(async move {
            let (mut permitted, mut refusal) = (Vec::new(), None);
            for address in tokio::net::lookup_host((name.as_str(), 0)).await? {
                match reach.check(address.ip(), &network.allow_addresses) {
                    Ok(()) => permitted.push(address),
                    Err(forbidden) => refusal = refusal.or(Some(forbidden)),
                }
            }
            match refusal {
                Some(forbidden) if permitted.is_empty() => Err(forbidden.into()),
                _ => Ok(Box::new(permitted.into_iter()) as Addrs),
            }
        })
    }
}

/// Words a failed request. `peer` names the other side, as the URL may hold a secret.
pub(super) fn failure(peer: &str, url: &Url, error: &reqwest::Error) -> Error {
    let cause = root_cause(error);
    if let Some(forbidden) = cause.downcast_ref() {
        denial(url, forbidden)
    } else if cause.is::<reqwest::Error>() {
        // Its own message quotes the URL.
        error!(Unavailable, "the request to {peer} failed")
    } else if error.is_connect() {
        error!(Unavailable, "cannot connect to {peer}: {cause}")
    } else {
        error!(Unavailable, "the exchange with {peer} broke off: {cause}")
    }
}

fn denial(url: &Url, forbidden: &Forbidden) -> Error {
    error!(Denied, "a request to {} is refused: {forbidden}", url.host_str().unwrap_or_default())
}

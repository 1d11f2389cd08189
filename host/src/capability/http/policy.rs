//! Decides, from the manifest alone, whether a URL may be asked for and as what.

use http::Method;
use url::Url;

use super::address::Reach;
use crate::capability::{Grants, Service};
use crate::manifest::{ServiceGrant, check_path};
use crate::text;

pub(super) enum Target<'a> {
    Service(ServiceTarget<'a>),
    Web(Reach),
}

pub(super) struct ServiceTarget<'a> {
    pub service: &'a Service,
    pub grant: &'a ServiceGrant,
    /// Which of its providers, from 0. There may be none such.
    pub provider: usize,
    /// Below the provider's URL.
    pub path: &'a str,
}

/// The error is the reason for a denial.
pub(super) fn target<'a>(grants: &'a Grants, method: &Method, url: &'a Url) -> Result<Target<'a>, String> {
    let manifest = &grants.manifest;
    if !matches!(url.scheme(), "http" | "https") {
        return Err("only http and https URLs can be fetched".to_owned());
    }
    if let Some(name) = service_name(url) {
        let numbered =
            name.split_once('.').and_then(|(place, name)| Some((place.parse::<usize>().ok()?.checked_sub(1)?, name)));
        let (provider, name) = numbered.unwrap_or((0, name));
        return service(grants, name, provider, method, url.path());
    }

    // A redirect, or an attachment, may name a service by its real URL.
    let by_real_url = grants.services.values().find_map(|known| {
        let mut paths =
            known.providers.iter().enumerate().filter_map(|(index, provider)| Some((index, provider.path_of(url)?)));
        paths.find_map(|(provider, path)| service(grants, &known.name, provider, method, path).ok())
    });
    if let Some(target) = by_real_url {
        return Ok(target);
    }
    if let Some(host) = manifest.hosts.iter().find(|host| host.matches(url)) {
        return Ok(Target::Web(if host.is_address() { Reach::Anywhere } else { Reach::ListedHost }));
    }
    match (manifest.public_web, method) {
        (true, &Method::GET | &Method::HEAD) => Ok(Target::Web(Reach::PublicWeb)),
        (true, _) => {
            Err("the public web is open to GET and HEAD only; list the host under `hosts` in its manifest".to_owned())
        }
        (false, _) => Err(format!("the hosts in its manifest are: {}", text::list(&manifest.hosts))),
    }
}

/// What stands before `.service` in a URL that names a service.
pub(super) fn service_name(url: &Url) -> Option<&str> {
    url.domain()?.strip_suffix(".service")
}

fn service<'a>(
    grants: &'a Grants,
    name: &str,
    provider: usize,
    method: &Method,
    path: &'a str,
) -> Result<Target<'a>, String> {
    let Some((grant, service)) = grants.manifest.services.get(name).zip(grants.services.get(name)) else {
        return Err(format!("the services in its manifest are: {}", text::list(grants.services.keys())));
    };
    check_path(path)?;
    if !grant.allows(method, path) {
        return Err(format!("the routes in its manifest are: {}", text::list(&grant.routes)));
    }
    Ok(Target::Service(ServiceTarget { service, grant, provider, path }))
}

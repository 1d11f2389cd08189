//! Fetches a plugin's file. The operator typed the URL, so no address rule applies.

use std::time::Duration;

use crate::error::{bail, error};
use crate::{PluginFile, Result, config, tls};

const SILENCE: Duration = Duration::from_secs(30);

/// No error quotes the URL, which may hold a token.
pub(super) async fn plugin(url: &str) -> Result<PluginFile> {
    let url = config::service_url(url).map_err(|cause| error!(InvalidPlugin, "{cause}"))?;
    let host = url.host_str().unwrap_or_default().to_owned();
    let failed = |cause: reqwest::Error| {
        let cause = cause.without_url();
        error!(Unavailable, "cannot download the plugin from {host}: {}", crate::error::root_cause(&cause))
    };

    tls::install_provider();
    let client = reqwest::Client::builder().connect_timeout(SILENCE).read_timeout(SILENCE).build().map_err(failed)?;
    let mut response = client.get(url).send().await.map_err(failed)?;
    if !response.status().is_success() {
        bail!(Unavailable, "{host} answered HTTP {} in place of the plugin; check the URL", response.status());
    }
    let mut wasm = Vec::new();
    while wasm.len() as u64 <= PluginFile::MAX_BYTES
        && let Some(chunk) = response.chunk().await.map_err(failed)?
    {
        wasm.extend_from_slice(&chunk);
    }
    PluginFile::from_bytes(wasm).map_err(|error| error.context(format_args!("the file from {host}")))
}

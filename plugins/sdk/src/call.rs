//! Facts about the running call.

use std::time::Duration;

use serde::de::DeserializeOwned;

use crate::bindings::call;
use crate::{Error, ErrorKind, Result};

/// The running call: who it is for, its settings, its deadline and its log.
#[derive(Debug)]
pub struct Call(pub(crate) ());

/// One configured provider of a service.
#[derive(Debug)]
pub struct Provider<S> {
    /// Where to send its requests, without a trailing slash: `http://vision.service`.
    pub url: String,
    /// Its non-secret settings, such as the model's name.
    pub settings: S,
}

impl Call {
    /// The chat that this call acts for. Fails when the platform named none.
    pub fn conversation(&self) -> Result<String> {
        call::conversation().ok_or_else(|| missing("conversation"))
    }

    /// Who wrote the message that led to this call. Fails when the platform named nobody.
    pub fn sender(&self) -> Result<String> {
        call::sender().ok_or_else(|| missing("sender"))
    }

    /// The manifest's `[settings]`, with the operator's values in place of the defaults.
    pub fn settings<S: DeserializeOwned>(&self) -> Result<S> {
        read_settings(&call::settings(), "this plugin")
    }

    /// The providers that the operator configured for `service`, in order of preference.
    pub fn providers<S: DeserializeOwned>(&self, service: &str) -> Result<Vec<Provider<S>>> {
        let provider = |(place, json): (u32, String)| {
            let url = match place {
                1 => format!("http://{service}.service"),
                _ => format!("http://{place}.{service}.service"),
            };
            Ok(Provider { url, settings: read_settings(&json, &format!("services.{service}"))? })
        };
        (1..).zip(call::providers(service)).map(provider).collect()
    }

    /// How long until the host stops this call.
    pub fn time_left(&self) -> Duration {
        Duration::from_millis(call::time_left_ms())
    }

    /// Waits as a busy service asks, if as long again would then be left. Says whether it did.
    pub fn wait_to_retry(&self, delay: Duration) -> bool {
        let fits = delay < self.time_left() / 2;
        if fits {
            self.log(format!("the service is busy; trying again in {delay:?}"));
            std::thread::sleep(delay);
        }
        fits
    }

    /// Honours the `delay` that a service names with an `unavailable` error, before a resolver returns that error and
    /// the host calls it again. If the delay does not fit, the error becomes `timeout`, which the host does not retry.
    pub fn delay_retry(&self, error: Error, delay: Option<Duration>) -> Error {
        match delay {
            Some(delay) if error.kind() == ErrorKind::Unavailable && !self.wait_to_retry(delay) => {
                Error::new(ErrorKind::Timeout, format!("{error}; a wait of {delay:?} does not fit in the time left"))
            }
            _ => error,
        }
    }

    /// Keeps a describer's answer out of the cache: for one that lacks a part which a later try may get.
    pub fn skip_cache(&self) {
        call::skip_cache();
    }

    /// Adds a line to the trace that `--trace` shows.
    pub fn log(&self, message: impl AsRef<str>) {
        call::log(message.as_ref());
    }
}

fn missing(what: &str) -> Error {
    let message =
        format!("this call has no {what}; name it with --{what}, in the HTTP API's `context`, or in MCP's `_meta`");
    Error::new(ErrorKind::NotConfigured, message)
}

fn read_settings<S: DeserializeOwned>(json: &str, owner: &str) -> Result<S> {
    crate::args::parse(json)
        .map_err(|cause| Error::new(ErrorKind::NotConfigured, format!("the settings of {owner} are wrong: {cause}")))
}

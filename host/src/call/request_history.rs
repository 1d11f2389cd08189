//! What the requests for one attempt at an attachment have shown.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::Blob;

/// A clone shares the record, which the limit on requests bounds.
#[derive(Clone, Default)]
pub(crate) struct RequestHistory(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    urls: Vec<String>,
    is_service_reachable: bool,
    retry_after: Duration,
    /// Each masked body, with the body as it was received.
    masked_bodies: Vec<(Blob, Blob)>,
}

impl RequestHistory {
    /// Records the start of a request.
    pub fn add_url(&self, url: &str) {
        let mut state = self.lock();
        state.urls.push(url.to_owned());
        state.is_service_reachable = false;
    }

    pub fn has_url(&self, url: &str) -> bool {
        self.lock().urls.iter().any(|tried| tried == url)
    }

    pub fn set_service_reachable(&self) {
        self.lock().is_service_reachable = true;
    }

    /// Whether the last request went to a configured service, which accepted the connection.
    pub fn is_service_reachable(&self) -> bool {
        self.lock().is_service_reachable
    }

    pub fn set_retry_after(&self, delay: Duration) {
        self.lock().retry_after = delay;
    }

    /// The delay that the server of a failed download requested.
    pub fn get_retry_after(&self) -> Duration {
        self.lock().retry_after
    }

    pub fn add_masked_body(&self, masked: &Blob, original: Blob) {
        self.lock().masked_bodies.push((masked.clone(), original));
    }

    /// The body as it was received, if `blob` is its masked copy.
    pub fn get_original_body(&self, blob: &Blob) -> Option<Blob> {
        let state = self.lock();
        // Clones of a blob share their bytes, so the address identifies it.
        let found = state.masked_bodies.iter().find(|(masked, _)| std::ptr::eq(masked.head(), blob.head()));
        found.map(|(_, original)| original.clone())
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

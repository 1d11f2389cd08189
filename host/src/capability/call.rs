//! The `call` capability: context, settings, deadline and log.

use std::time::Instant;

use super::Session;
use super::bindings::wit;
use crate::manifest::ContextKey;

impl wit::call::Host for Session {
    fn conversation(&mut self) -> Option<String> {
        self.access.call.options.context.get(ContextKey::Conversation).map(str::to_owned)
    }

    fn sender(&mut self) -> Option<String> {
        self.access.call.options.context.get(ContextKey::Sender).map(str::to_owned)
    }

    fn settings(&mut self) -> String {
        self.access.grants.settings.clone()
    }

    fn providers(&mut self, service: String) -> Vec<String> {
        let providers = self.access.grants.services.get(&service).into_iter().flat_map(|service| &service.providers);
        providers.map(|provider| provider.settings.clone()).collect()
    }

    fn time_left_ms(&mut self) -> u64 {
        self.access.call.deadline.saturating_duration_since(Instant::now()).as_millis() as u64
    }

    fn skip_cache(&mut self) {
        self.skips_cache = true;
    }

    fn log(&mut self, message: String) {
        self.access.call.log(&message);
    }
}

//! The known services. A manifest may use one, but cannot say anew where it lives or where its secret goes.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::capability::Service;
use crate::error::error;
use crate::manifest::Definition;
use crate::{Config, Error, Manifest, Result};

/// Each definition, and the service or what is wrong with its configuration.
#[derive(Clone, Default)]
pub(super) struct Services(BTreeMap<String, (Definition, Result<Arc<Service>>)>);

impl Services {
    /// The first definition of a name stands.
    pub fn define(&mut self, name: &str, definition: &Definition, config: &Config) {
        if !self.0.contains_key(name) {
            let service = Service::new(name, definition.clone(), config).map(Arc::new);
            self.0.insert(name.to_owned(), (definition.clone(), service));
        }
    }

    pub fn definition(&self, name: &str) -> Option<&Definition> {
        self.0.get(name).map(|(definition, _)| definition)
    }

    /// The service, unless it is unknown or misconfigured.
    pub fn get(&self, name: &str) -> Option<&Service> {
        self.0.get(name)?.1.as_deref().ok()
    }

    /// Each service that the manifest names: the known one, else one as the manifest defines it.
    pub fn of(&self, manifest: &Manifest, config: &Config) -> Result<BTreeMap<String, Arc<Service>>> {
        let mut services = BTreeMap::new();
        for (name, grant) in &manifest.services {
            if let Some(key) = self.definition(name).and_then(|known| grant.definition.find_conflict(known)) {
                return Err(conflict_error(name, key, None));
            }
            let service = match self.0.get(name) {
                Some((_, service)) => service.clone()?,
                None => Arc::new(Service::new(name, grant.definition.clone(), config)?),
            };
            services.insert(name.clone(), service);
        }
        Ok(services)
    }
}

/// The error for a manifest whose `key` conflicts with the definition of `service`, which the plugin `user` uses.
pub(super) fn conflict_error(service: &str, key: &str, user: Option<&str>) -> Error {
    let user = user.map(|user| format!(", which plugin {user} uses")).unwrap_or_default();
    error!(
        InvalidPlugin,
        "the manifest redefines the known service {service}{user}: its `{key}` differs; leave that key out, or give the service another name. If the plugin was built for a newer chatdock, upgrade chatdock"
    )
}

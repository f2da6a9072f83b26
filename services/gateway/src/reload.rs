//! What the gateway works out from its configuration, worked out again for each new one.

use std::sync::Arc;

use skillgate_config::{Commit, Config};

use crate::{Gateway, error::StartError, runner::tenants_variables};

impl Gateway {
    /// A configuration that would not have let the gateway start is refused whole.
    pub(crate) fn follow_reloads(&self) {
        let (credentials, workspaces) = (Arc::clone(&self.credentials), self.workspaces.clone());
        let (recipes, runner) = (self.hosting.recipes.clone(), Arc::clone(&self.runner));
        let prepare = move |config: &Config| -> Result<Commit, StartError> {
            runner.admit(config)?;
            let (adopt_workspaces, adopt_recipes) = (workspaces.prepare(config)?, recipes.prepare(config)?);
            let (accepted, credentials) = (credentials.prepare(config)?, Arc::clone(&credentials));
            let (variables, runner) = (tenants_variables(config), Arc::clone(&runner));
            Ok(Box::new(move || {
                runner.withhold(variables);
                adopt_workspaces();
                adopt_recipes();
                // Last, so that nobody is let in before their workspace is known.
                credentials.adopt(accepted);
            }))
        };
        self.hub.live.follow(move |config| prepare(config).map_err(|error| error.to_string()));
    }
}

//! The agents that can be run, which a reload replaces.

use std::{collections::BTreeMap, sync::Arc};

use arc_swap::ArcSwap;
use skillgate_config::Config;

use super::{Hosted, launch::Recipe};
use crate::error::{Error, StartError};

/// By name, for those that have a command.
type ByName = BTreeMap<String, Arc<Recipe>>;

#[derive(Clone, Default)]
pub struct Recipes(Arc<ArcSwap<ByName>>);

impl Recipes {
    pub fn new(config: &Config) -> Result<Self, StartError> {
        let recipes = Self::default();
        recipes.prepare(config)?();
        Ok(recipes)
    }

    /// Reads the agents' profiles, and returns what puts them in force.
    pub fn prepare(&self, config: &Config) -> Result<impl FnOnce() + use<>, StartError> {
        let runnable = config.agents.iter().filter(|(_, agent)| !agent.command.is_empty());
        let recipes = runnable.map(|(name, agent)| Ok((name.clone(), Arc::new(Recipe::new(agent)?))));
        let (recipes, current) = (recipes.collect::<Result<_, StartError>>()?, Arc::clone(&self.0));
        Ok(move || current.store(Arc::new(recipes)))
    }

    pub fn all(&self) -> Arc<ByName> {
        self.0.load_full()
    }
}

impl Hosted {
    /// How to start the session's next process. Its calls are read by the profile that it began with, so that stays.
    pub(super) fn next_recipe(&self) -> Result<Arc<Recipe>, Error> {
        self.seat
            .session
            .workspace
            .iter()
            .try_for_each(|it| self.gateway.workspaces.confirm(self.seat.who.tenant(), it))?;
        let now = self.gateway.recipe_of(&self.seat.session)?;
        Ok(if now.profile.name == self.recipe.profile.name { now } else { Arc::clone(&self.recipe) })
    }
}

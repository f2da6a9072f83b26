//! The tools that a session may see: its toolsets' and those that it declared.

use std::collections::{HashMap, HashSet, hash_map::Entry};

use futures::future::join_all;
use rmcp::model::Tool;
use skillgate_proto::policy::v1::{self as proto, Session};
use skillgate_wire::Fault;

use super::{Toolsets, names};
use crate::auth::Authenticated;

#[derive(Default)]
pub struct Listing {
    pub served: Vec<Served>,
    pub declared: Vec<proto::Tool>,
    /// The toolsets that are down, each with the reason.
    pub unavailable: Vec<(String, String)>,
    /// Name clashes, and failures not yet reported.
    pub warnings: Vec<String>,
}

pub struct Served {
    pub toolset: String,
    /// Under the name that rules use.
    pub facts: proto::Tool,
    /// Under the name that MCP clients see.
    pub tool: Tool,
}

pub fn facts(toolset: &str, tool: &Tool) -> proto::Tool {
    proto::Tool {
        name: names::full(toolset, tool),
        read_only: names::is_read_only(tool),
        ..proto::Tool::default()
    }
}

impl Toolsets {
    /// Starts the session's toolsets, and goes on without those that fail.
    pub async fn list(&self, who: &Authenticated, session: &Session) -> Result<Listing, Fault> {
        let offers = join_all(
            self.instances(who.tenant(), session)
                .iter()
                .map(|instance| instance.offer()),
        )
        .await;
        let all = || {
            offers
                .iter()
                .flat_map(|offer| offer.tools.iter().map(move |tool| (offer, tool)))
        };
        let offered: Vec<_> = all()
            .map(|(offer, tool)| facts(&offer.instance.name, tool))
            .collect();
        let offered_names: HashSet<_> = offered.iter().map(|tool| tool.name.clone()).collect();
        let visible = self
            .context
            .core
            .upstream
            .visible_tools(who, &session.id, offered)
            .await?;
        let (visible, declared): (Vec<_>, _) = visible
            .into_iter()
            .partition(|tool| offered_names.contains(&tool.name));
        let mut visible: HashMap<_, _> = visible
            .into_iter()
            .map(|tool| (tool.name.clone(), tool))
            .collect();

        let mut listing = Listing {
            declared,
            ..Listing::default()
        };
        let mut winners = HashMap::new();
        for (offer, tool) in all() {
            let toolset = &offer.instance.name;
            let Some(facts) = visible.remove(&names::full(toolset, tool)) else {
                continue;
            };
            match winners.entry(names::listed(toolset, tool)) {
                Entry::Occupied(winner) => {
                    let name = winner.key();
                    let winner = winner.get();
                    let clash = format!(
                        "`{name}` is the tool of `{winner}`, which hides that of `{toolset}`"
                    );
                    self.log_clash_once(who.tenant(), session, &clash);
                    listing.warnings.push(clash);
                }
                Entry::Vacant(free) => {
                    let mut tool = tool.clone();
                    tool.name = free.key().clone().into();
                    free.insert(toolset);
                    if offer.connection.is_ok() {
                        listing.served.push(Served {
                            toolset: toolset.clone(),
                            facts,
                            tool,
                        });
                    }
                }
            }
        }
        for offer in &offers {
            let (Err(failure), toolset) = (&offer.connection, &offer.instance.name) else {
                continue;
            };
            if offer.instance.take_new_outage() {
                listing
                    .warnings
                    .push(format!("the toolset `{toolset}` is unavailable: {failure}"));
            }
            listing
                .unavailable
                .push((toolset.clone(), failure.to_string()));
        }
        Ok(listing)
    }
}

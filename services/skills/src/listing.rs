//! A session's skills, each with what invoking it now would withhold.

use skillgate_config::BroadGrants;
use skillgate_manifest::Listed;
use skillgate_proto::{
    policy::v1::{Mode, Withheld},
    skills::v1::{ListSkillsResponse, Skill},
};
use skillgate_wire::Result;

use crate::{Skills, catalog::Authorized, listing_of};

impl Skills {
    pub(crate) async fn list(&self, authorized: &Authorized) -> Result<ListSkillsResponse> {
        let config = self.config();
        let approved = match config.skills.broad_grants {
            BroadGrants::Approve => Some(self.all_approved(authorized).await?),
            _ => None,
        };
        let is_auto = authorized.session.mode() == Mode::Auto;
        let root = authorized.workspace.root.clone();
        let annotate = move |(described, Listed { skill, trusted, .. }): (&mut Skill, &Listed)| {
            described.awaits_approval = !trusted;
            // An invalid or a broad grant has a warning, so most skills need no second parse.
            if skill.warnings.is_empty() && !skill.fork {
                return;
            }
            let is_held = approved.iter().any(|all| !all.contains(&skill.digest));
            for (entry, rule) in skill.grants(&root, config.skills.fork_grants) {
                let reason = match rule {
                    Err(reason) => reason,
                    Ok(rule) if !rule.is_broad() => continue,
                    Ok(_) if config.skills.broad_grants == BroadGrants::Never => {
                        "it is broad, and `skills.broad_grants` is `never`".to_owned()
                    }
                    Ok(_) if is_held => {
                        described.awaits_approval = true;
                        "it is broad, and waits for an admin to approve the digest".to_owned()
                    }
                    Ok(_) if is_auto => "it is broad, and the session is in `auto` mode".to_owned(),
                    Ok(_) => continue,
                };
                let rule = entry.to_owned();
                described.withheld_tools.push(Withheld { rule, reason });
            }
        };
        self.with_catalog(authorized, move |catalog| {
            let mut listing = listing_of(catalog);
            let described = listing.skills.iter_mut().chain(&mut listing.shadowed);
            let listed = catalog.skills.iter().chain(&catalog.shadowed_skills);
            described.zip(listed).for_each(annotate);
            Ok(listing)
        })
        .await
    }
}

//! What `serve` prints once it listens.

use std::net::SocketAddr;

use skillgate_config::Config;
use skillgate_proto::skills::v1::ListSkillsResponse;

use crate::terminal::visible;

/// Further skills and refusals are only counted.
const MAX_LISTED: usize = 20;

pub struct Banner {
    pub text: String,
}

impl Banner {
    pub fn new(what: &str, address: SocketAddr, config: &Config) -> Self {
        let file = config
            .file
            .as_ref()
            .map_or_else(|| "none".to_owned(), |file| file.display().to_string());
        let text = format!(
            "{what} listening on {}://{address}\n",
            super::scheme(config)
        );
        let mut banner = Self { text };
        banner.row("config", file);
        banner
    }

    pub fn row(&mut self, label: &str, text: impl ToString) {
        self.text += &format!("  {label:<10} {}\n", visible(&text.to_string()));
    }

    /// Names a feature that is turned off.
    pub fn off(&mut self, feature: &str) {
        self.row("off", feature);
    }

    pub fn skills(&mut self, found: &ListSkillsResponse) {
        let mut names: Vec<_> = found
            .skills
            .iter()
            .take(MAX_LISTED)
            .map(|skill| format!("{} ({})", skill.name, skill.level))
            .collect();
        if found.skills.len() > MAX_LISTED {
            names.push(format!("and {} more", found.skills.len() - MAX_LISTED));
        }
        if names.is_empty() {
            names.push("none".to_owned());
        }
        self.row("skills", names.join(", "));
        for refusal in found.refused.iter().take(MAX_LISTED) {
            self.row("refused", format!("{}: {}", refusal.path, refusal.reason));
        }
        if found.refused.len() > MAX_LISTED {
            let more = found.refused.len() - MAX_LISTED;
            self.row(
                "refused",
                format!("{more} more; see `skillgate skill list`"),
            );
        }
    }
}

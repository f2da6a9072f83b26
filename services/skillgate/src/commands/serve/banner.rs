//! What `serve` prints once it listens.

use std::{fmt, net::SocketAddr};

use skillgate_config::Config;
use skillgate_proto::skills::v1::ListSkillsResponse;

use crate::terminal::visible;

/// More than these are counted, not named.
const NAMED: usize = 20;

pub struct Banner {
    headline: String,
    rows: Vec<(&'static str, String)>,
}

impl Banner {
    pub fn new(what: &str, address: SocketAddr, config: &Config) -> Self {
        let file = config
            .file
            .as_ref()
            .map_or_else(|| "none".to_owned(), |file| file.display().to_string());
        let scheme = if config.tls.is_some() {
            "https"
        } else {
            "http"
        };
        Self {
            headline: format!("{what} listening on {scheme}://{address}"),
            rows: vec![("config", file)],
        }
    }

    pub fn row(&mut self, label: &'static str, text: impl ToString) {
        self.rows.push((label, text.to_string()));
    }

    pub fn skills(&mut self, found: &ListSkillsResponse) {
        let mut names: Vec<_> = found
            .skills
            .iter()
            .take(NAMED)
            .map(|skill| format!("{} ({})", skill.name, skill.level))
            .collect();
        if found.skills.len() > NAMED {
            names.push(format!("and {} more", found.skills.len() - NAMED));
        }
        self.row(
            "skills",
            if names.is_empty() {
                "none".to_owned()
            } else {
                names.join(", ")
            },
        );
        for refusal in found.refused.iter().take(NAMED) {
            self.row("refused", format!("{}: {}", refusal.path, refusal.reason));
        }
        if found.refused.len() > NAMED {
            self.row(
                "refused",
                format!(
                    "{} more; see `skillgate skill list`",
                    found.refused.len() - NAMED
                ),
            );
        }
    }
}

impl fmt::Display for Banner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.headline)?;
        self.rows
            .iter()
            .try_for_each(|(label, text)| writeln!(f, "  {label:<10} {}", visible(text)))
    }
}

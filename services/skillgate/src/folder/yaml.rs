//! A `skillgate.yaml`, as a hook that decides by itself reads it.

use std::{
    cell::OnceCell,
    path::{Path, PathBuf},
};

use skillgate_agents::hooks::SettingsFile;
use skillgate_config::Config;
use skillgate_engine::Source;

use crate::{failure::Result, in_process};

pub struct Yaml {
    pub path: PathBuf,
    pub text: String,
    /// False for a project's.
    pub is_own: bool,
    parsed: OnceCell<Config>,
}

impl Yaml {
    pub fn new(path: PathBuf, text: String, is_own: bool) -> Self {
        Self {
            path,
            text,
            is_own,
            parsed: OnceCell::new(),
        }
    }

    pub fn config(&self) -> Result<&Config> {
        if let Some(config) = self.parsed.get() {
            return Ok(config);
        }
        let mut config = Config::parse(&self.text, &self.path)?;
        in_process::enter_tenant(&mut config, None)?;
        Ok(self.parsed.get_or_init(|| config))
    }

    /// Whether `permissions` is plainly its only key. The session keeps the rules, so such a file
    /// need not be parsed again until it changes.
    pub fn has_only_rules(&self) -> bool {
        let is_content =
            |line: &&str| !line.trim().is_empty() && !line.trim_start().starts_with('#');
        let mut lines = self.text.split(['\n', '\r']).filter(is_content);
        lines
            .next()
            .is_none_or(|first| first.starts_with("permissions:"))
            && lines.all(|line| line.starts_with(' '))
    }

    /// Its own rules first, and then those of each settings file that it lists.
    pub fn rules(&self) -> Result<Vec<SettingsFile>> {
        let config = self.config()?;
        let named = |path: &Path| SettingsFile {
            path: path.to_string_lossy().into_owned(),
            ..SettingsFile::default()
        };
        let mut own = named(&self.path);
        own.additional_directories
            .clone_from(&config.additional_directories);
        let mut listed: Vec<_> = config.settings.iter().map(|path| named(path)).collect();
        for entry in &config.rules {
            let is_its_source = |it: &&mut SettingsFile| matches!(&entry.source, Source::Settings { file } if *file == it.path);
            let file = listed.iter_mut().find(is_its_source).unwrap_or(&mut own);
            file.list(entry.decision).push(entry.rule.text().to_owned());
        }
        Ok([own].into_iter().chain(listed).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_may_have_other_keys_is_parsed() {
        for (text, has_only_rules) in [
            ("", true),
            (
                "# Ours\r\npermissions:\r\n  deny: [a]\r\n\r\n# More\r\n",
                true,
            ),
            ("permissions: { deny: [a] }", true),
            ("permissions: {}\nallow_reads: false", false),
            ("permissions: {}\rallow_reads: false", false),
            ("  permissions: {}\n  allow_reads: false", false),
            ("{ permissions: {}, allow_reads: false }", false),
        ] {
            let yaml = Yaml::new("skillgate.yaml".into(), text.to_owned(), false);
            assert_eq!(yaml.has_only_rules(), has_only_rules, "{text:?}");
        }
    }
}

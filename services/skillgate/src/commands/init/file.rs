//! A settings file that is edited in place, so that its comments, order and layout stay.

use std::{
    fs, io,
    io::Write,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use skillgate_agents::{Agent, settings::MAX_SETTINGS_MIB};
use skillgate_text::read_text;

use crate::commands::Result;

const BYTE_ORDER_MARK: &str = "\u{feff}";

pub struct SettingsFile {
    /// What it is to hold.
    pub text: String,
    /// With links resolved, so that writing does not replace a link with a file.
    path: PathBuf,
    is_link: bool,
    before: String,
}

impl SettingsFile {
    pub fn read(path: &Path) -> Result<Self> {
        let is_link = path.is_symlink();
        let (path, before) = match path.symlink_metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                (path.to_owned(), String::new())
            }
            _ => (
                path.canonicalize()?,
                read_text(path, MAX_SETTINGS_MIB).map_err(|error| error.message)?,
            ),
        };
        Ok(Self {
            text: before.clone(),
            path,
            is_link,
            before,
        })
    }

    pub fn changed_text(&self) -> Option<String> {
        Some(self.text.clone()).filter(|text| *text != self.before)
    }

    /// Adds allow rules, after those that it has.
    pub fn allow(&mut self, agent: &Agent, rules: &[&str]) -> Result<()> {
        self.text = agent.edit_settings(&self.text, |root| {
            let list = || {
                let permissions = root
                    .object_value_or_create()?
                    .object_value_or_create("permissions")?;
                permissions.array_value_or_create("allow")
            };
            for &rule in rules {
                list()
                    .ok_or("`permissions.allow` is not a list")?
                    .append(rule.into());
            }
            Ok(())
        })?;
        Ok(())
    }

    /// Whether removing the file would lose no setting, comment or link. Some agents' files have a
    /// version whatever else they hold.
    pub fn holds_nothing(&self) -> bool {
        let members = serde_json::from_str::<serde_json::Map<_, _>>(&self.text);
        let is_version = |name: &String| name == "$version" || name == "version";
        let is_bare = members.is_ok_and(|members| members.keys().all(is_version));
        !self.is_link && (is_bare || self.text.is_empty())
    }

    /// Its folder goes too, if that is then empty.
    pub fn remove(&self) -> io::Result<()> {
        fs::remove_file(&self.path)?;
        if let Some(folder) = self.path.parent() {
            fs::remove_dir(folder).ok();
        }
        Ok(())
    }

    /// The file is replaced whole or not at all, as a running agent may read it at any time.
    pub fn write(&self, text: &str) -> io::Result<()> {
        let folder = self.path.parent().unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        let mut new = tempfile::Builder::new()
            .permissions(fs::Permissions::from_mode(0o666))
            .tempfile_in(folder)?;
        if let Ok(old) = fs::read(&self.path) {
            new.as_file()
                .set_permissions(fs::metadata(&self.path)?.permissions())?;
            if old.starts_with(BYTE_ORDER_MARK.as_bytes()) {
                new.write_all(BYTE_ORDER_MARK.as_bytes())?;
            }
        }
        new.write_all(text.as_bytes())?;
        new.as_file().sync_all()?;
        new.persist(&self.path)
            .map(drop)
            .map_err(|failure| failure.error)
    }
}

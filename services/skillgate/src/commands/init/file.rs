//! A settings file that is edited in place, so that its comments, order and layout stay.

use std::{
    fs, io,
    io::Write,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use jsonc_parser::{ParseOptions, cst::CstRootNode, parse_to_value};
use skillgate_agents::{Agent, settings::MAX_SETTINGS_MIB};
use skillgate_text::read_text;

use crate::commands::Result;

const BYTE_ORDER_MARK: &str = "\u{feff}";

pub struct SettingsFile {
    pub root: CstRootNode,
    /// With links resolved, so that writing does not replace a link with a file.
    path: PathBuf,
    before: String,
}

impl SettingsFile {
    /// Reads as strictly as the agent does: it would run with no hooks from a file that it cannot
    /// read.
    pub fn read(path: &Path, agent: &Agent) -> Result<Self> {
        let (path, before) = match path.symlink_metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                (path.to_owned(), String::new())
            }
            _ => (
                path.canonicalize()?,
                read_text(path, MAX_SETTINGS_MIB).map_err(|error| error.message)?,
            ),
        };
        let options = ParseOptions {
            allow_comments: agent.settings.allows_comments,
            allow_loose_object_property_names: false,
            allow_trailing_commas: false,
            allow_missing_commas: false,
            allow_single_quoted_strings: false,
            allow_hexadecimal_numbers: false,
            allow_unary_plus_numbers: false,
        };
        // The editable tree accepts comments whatever the options say, so the text is first parsed
        // as a value.
        let root =
            parse_to_value(&before, &options).and_then(|_| CstRootNode::parse(&before, &options));
        let root = root.map_err(|it| {
            format!(
                "{} cannot read it either: line {}: {}",
                agent.name,
                it.line_display(),
                it.kind()
            )
        })?;
        Ok(Self { root, path, before })
    }

    pub fn changed_text(&self) -> Option<String> {
        Some(self.root.to_string()).filter(|text| *text != self.before)
    }

    pub fn disables_hooks(&self) -> bool {
        let switch = || {
            self.root
                .object_value()?
                .get("disableAllHooks")?
                .value()?
                .as_boolean_lit()
        };
        switch().is_some_and(|switch| switch.value())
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

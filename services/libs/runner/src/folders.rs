//! Which tenant has which folder.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs, io,
    os::unix::fs::DirBuilderExt,
    path::Path,
};

use sha2::{Digest, Sha256};
use skillgate_config::Config;
use skillgate_wire::DEFAULT_TENANT;

use crate::StartError;

const MAX_PLAIN_BYTES: usize = 64;
const READABLE_CHARS: usize = 24;
const DIGEST_DIGITS: usize = 32;

#[derive(Default)]
pub struct TenantFolders {
    /// Of the tenants that have a `workspace`.
    roots: BTreeMap<String, String>,
    /// Where the others get a folder.
    common: Option<String>,
    /// A warning for each workspace that lies in another's.
    pub overlaps: BTreeSet<String>,
}

impl TenantFolders {
    pub fn new(config: &Config, of_default: &Path) -> Result<Self, StartError> {
        let configured = config
            .tenants
            .iter()
            .filter_map(|(name, tenant)| Some((name.as_str(), tenant.workspace.as_deref()?)));
        let wanted: BTreeMap<_, _> = [(DEFAULT_TENANT, of_default)]
            .into_iter()
            .chain(configured)
            .collect();
        let unusable = |path: &Path, cause| StartError::Workspace {
            path: path.to_owned(),
            cause,
        };
        let mut roots = BTreeMap::new();
        for (tenant, path) in wanted {
            roots.insert(
                tenant.to_owned(),
                real_folder(path).map_err(|cause| unusable(path, cause))?,
            );
        }
        let make = |path| {
            fs::create_dir_all(path)
                .and_then(|()| real_folder(path))
                .map_err(|cause| unusable(path, cause))
        };
        let common = config.tenant_workspaces.as_deref().map(make).transpose()?;

        let mut overlaps = overlaps(&roots);
        for ((tenant, root), common) in roots.iter().zip(common.iter().cycle()) {
            let root = Path::new(root);
            let common = Path::new(common);
            if common.starts_with(root) && tenant == DEFAULT_TENANT {
                overlaps.insert(overlap(tenant, "`tenant_workspaces`"));
            } else if common.starts_with(root)
                || root.starts_with(common) && !root.starts_with(common.join(folder_name(tenant)))
            {
                let cause = format!(
                    "it is the tenant `{tenant}`'s, but overlaps others' under `tenant_workspaces`"
                );
                return Err(unusable(root, io::Error::other(cause)));
            }
        }
        // Without tenants the sandbox may be off, so former tenants' sessions must not get a
        // folder.
        let common = common.filter(|_| config.has_tenants());
        Ok(Self {
            roots,
            common,
            overlaps,
        })
    }

    pub fn root(&self, tenant: &str) -> Option<io::Result<String>> {
        let made = || {
            self.common
                .as_ref()
                .map(|common| own_folder(&Path::new(common).join(folder_name(tenant))))
        };
        self.roots.get(tenant).cloned().map(Ok).or_else(made)
    }
}

pub fn real_folder(path: &Path) -> io::Result<String> {
    let real = path.canonicalize()?;
    if !real.is_dir() {
        return Err(io::ErrorKind::NotADirectory.into());
    }
    real.into_os_string()
        .into_string()
        .map_err(|_| io::Error::other("its path is not UTF-8"))
}

fn overlaps(roots: &BTreeMap<String, String>) -> BTreeSet<String> {
    let owners: HashMap<_, _> = roots
        .iter()
        .map(|(tenant, root)| (Path::new(root), tenant))
        .collect();
    let mut overlaps = BTreeSet::new();
    for (tenant, root) in roots {
        let others = Path::new(root)
            .ancestors()
            .filter_map(|folder| owners.get(folder))
            .filter(|it| **it != tenant);
        overlaps.extend(others.map(|other| overlap(other, &format!("that of `{tenant}`"))));
    }
    overlaps
}

fn overlap(outer: &str, inner: &str) -> String {
    format!(
        "the workspace of the tenant `{outer}` contains {inner}, so its hosted sessions can \
         reach those files"
    )
}

fn own_folder(path: &Path) -> io::Result<String> {
    match fs::DirBuilder::new().mode(0o700).create(path) {
        Err(cause) if cause.kind() != io::ErrorKind::AlreadyExists => return Err(cause),
        _ => {}
    }
    let real = real_folder(path)?;
    if Path::new(&real) == path {
        Ok(real)
    } else {
        Err(io::Error::other("a link is in its place"))
    }
}

/// A short path component, unique per tenant even on a disk that ignores case or Unicode forms.
pub fn folder_name(tenant: &str) -> String {
    let is_plain = |letter: char| matches!(letter, 'a'..='z' | '0'..='9' | '-' | '_' | '.');
    let starts_plainly = tenant.starts_with(|first: char| first.is_ascii_alphanumeric());
    if starts_plainly && tenant.len() <= MAX_PLAIN_BYTES && tenant.chars().all(is_plain) {
        return tenant.to_owned();
    }
    let readable = tenant
        .replace(|letter: char| !letter.is_ascii_alphanumeric(), "_")
        .to_ascii_lowercase();
    // No plain name has a `+`.
    format!(
        "{readable:.READABLE_CHARS$}+{:.DIGEST_DIGITS$}",
        hex::encode(Sha256::digest(tenant))
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folder_names_are_kept_from_release_to_release() {
        assert_eq!(folder_name("acme.example"), "acme.example");
        assert_eq!(folder_name("A"), "a+559aead08264d5795d3909718cdd05ab");
        assert_ne!(folder_name(&folder_name("A")), folder_name("A"));
    }

    #[test]
    fn overlapping_workspaces_are_warned_of_or_refused() {
        let folder = tempfile::tempdir().unwrap();
        for path in ["own", "a/b", "ab", "all/a", "all/b"] {
            fs::create_dir_all(folder.path().join(path)).unwrap();
        }
        for (of_default, yaml, warnings) in [
            (
                "own",
                "tenants: { a: { workspace: a }, b: { workspace: ab } }",
                Some(0),
            ),
            (
                "own",
                "tenants: { a: { workspace: a }, b: { workspace: a/b } }",
                Some(1),
            ),
            (
                "own",
                "tenants: { a: { workspace: a }, b: { workspace: a } }",
                Some(1),
            ),
            (
                ".",
                "tenants: { a: { workspace: a } }\ntenant_workspaces: all",
                Some(2),
            ),
            (
                "own",
                "tenants: { a: { workspace: all/a } }\ntenant_workspaces: all",
                Some(0),
            ),
            (
                "own",
                "tenants: { a: { workspace: all/b } }\ntenant_workspaces: all",
                None,
            ),
            (
                "own",
                "tenants: { a: { workspace: a } }\ntenant_workspaces: a/b",
                None,
            ),
            ("all/b", "tenant_workspaces: all", None),
        ] {
            let config = Config::parse(yaml, &folder.path().join("skillgate.yaml")).unwrap();
            let layout = TenantFolders::new(&config, &folder.path().join(of_default));
            assert_eq!(
                layout.ok().map(|layout| layout.overlaps.len()),
                warnings,
                "{yaml}"
            );
        }
    }
}

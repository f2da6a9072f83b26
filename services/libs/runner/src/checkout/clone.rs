//! Clones a repository and its submodules. Git follows neither a redirect nor a submodule by itself,
//! so that every address is first held to the tenant's sources.

use std::{
    collections::{HashMap, VecDeque},
    fs,
    path::{Path, PathBuf},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use skillgate_config::GitUrl;
use skillgate_proto::runner::v1::Checkout;
use skillgate_wire::{ErrorCode, Fault, Result};

use super::{
    Made, entries,
    git::{Git, Outcome},
    terms::not_a_source,
};
use crate::environment::NETWORK_SETTINGS;

const MAX_REDIRECTS: usize = 5;
const MAX_SUBMODULES: usize = 200;
/// The user that goes with a bare token. GitHub asks for this one, and GitLab takes any.
const TOKEN_USER: &str = "x-access-token";
/// Without one, git would refuse the agent's commits.
const AUTHOR: [&str; 2] = [
    "--config=user.name=Agent",
    "--config=user.email=agent@localhost",
];
const SUBMODULE_MODE: &str = "160000 commit ";
const SHA256_DIGITS: usize = 64;

pub struct Cloning<'a> {
    /// In the workspace.
    git: Git<'a>,
    checkout: &'a Checkout,
    base: PathBuf,
    warnings: Vec<String>,
}

/// A repository in the workspace.
struct Part {
    /// Empty, or a submodule's path with a final slash.
    prefix: String,
    url: GitUrl,
}

impl<'a> Cloning<'a> {
    pub fn new(git: Git<'a>, checkout: &'a Checkout, base: PathBuf) -> Self {
        Self {
            git,
            checkout,
            base,
            warnings: Vec::new(),
        }
    }

    pub async fn run(mut self) -> Result<Made> {
        let root = self.git.cwd.clone();
        let url = GitUrl::parse(&self.checkout.git).map_err(Fault::invalid)?;
        let url = self.clone_into(&root, url, &self.checkout.r#ref).await?;
        let head = self
            .git
            .run(&["rev-parse", "--verify", "HEAD"], &[])
            .await?;
        let format = match head.output.len() > SHA256_DIGITS {
            true => "--object-format=sha256",
            false => "--object-format=sha1",
        };
        let base = self.git.clone().path("GIT_DIR", &self.base);
        base.output(&["init", "--bare", "--template=", format], &[])
            .await?;
        let base = base.path("GIT_WORK_TREE", &root);

        let mut parts = VecDeque::new();
        match head.has_succeeded {
            true => parts.push_back(Part {
                prefix: String::new(),
                url,
            }),
            false => (self.warnings)
                .push("the default branch has no commit, so the workspace is empty; `ref` names another branch".into()),
        }
        let mut submodules = 0;
        while let Some(part) = parts.pop_front() {
            let git = self.git.in_folder(&root.join(&part.prefix));
            self.add_to_base(&git, &base, &part.prefix).await?;
            for (path, commit, written) in submodules_of(&git).await? {
                submodules += 1;
                Fault::check_limit("submodules", submodules, MAX_SUBMODULES)?;
                let path = format!("{}{path}", part.prefix);
                // The base holds a submodule's files as if they were the parent's.
                base.output(&["update-index", "--force-remove", "--", &path], &[])
                    .await?;
                match self
                    .clone_submodule(&root.join(&path), &part.url, &written, &commit)
                    .await
                {
                    Ok(url) => parts.push_back(Part {
                        prefix: format!("{path}/"),
                        url,
                    }),
                    Err(fault) => (self.warnings)
                        .push(format!("the submodule `{path}` is left empty: {fault}")),
                }
            }
        }
        Ok(Made {
            base_tree: base.line(&["write-tree"]).await?,
            commit: match head.has_succeeded {
                true => String::from_utf8_lossy(&head.output).trim().to_owned(),
                false => String::new(),
            },
            warnings: self.warnings,
        })
    }

    async fn add_to_base(&self, git: &Git<'_>, base: &Git<'_>, prefix: &str) -> Result<()> {
        let tree = git.line(&["rev-parse", "HEAD^{tree}"]).await?;
        let pack = self.base.join("objects/pack/pack").display().to_string();
        let packing = ["pack-objects", "--revs", "--quiet", "--window=0", &pack];
        git.output(&packing, format!("{tree}\n").as_bytes()).await?;
        let prefix = format!("--prefix={prefix}");
        base.output(&["read-tree", &prefix, &tree], &[])
            .await
            .map(drop)
    }

    async fn clone_submodule(
        &self,
        folder: &Path,
        parent: &GitUrl,
        written: &str,
        commit: &str,
    ) -> Result<GitUrl> {
        // A link among the parent's files must not lead the clone elsewhere.
        let is_empty = fs::read_dir(folder).is_ok_and(|mut it| it.next().is_none());
        if !is_empty || folder.canonicalize().ok().as_deref() != Some(folder) {
            return Err(Fault::invalid("its folder is a link, or has files"));
        }
        let url = parent.submodule(written).map_err(Fault::invalid)?;
        let cloned = self.clone_into(folder, url, commit).await;
        if cloned.is_err() {
            fs::remove_dir_all(folder)
                .and_then(|()| fs::create_dir(folder))
                .ok();
        }
        cloned
    }

    /// Returns the address at which the repository was found.
    async fn clone_into(&self, folder: &Path, mut url: GitUrl, reference: &str) -> Result<GitUrl> {
        for _ in 0..=MAX_REDIRECTS {
            if !url.is_among(&self.checkout.sources) {
                return Err(not_a_source(&url));
            }
            let remote = self.remote(&url).in_folder(folder);
            let address = url.to_string();
            let mut args = vec!["clone", "--quiet", "--template="];
            args.extend(AUTHOR);
            args.extend((!reference.is_empty()).then_some("--no-checkout"));
            args.extend(["--", &address, "."]);
            let cloned = remote.run(&args, &[]).await?;
            if cloned.has_succeeded {
                return self.check_out(&remote, &url, reference).await.map(|()| url);
            }
            let location = redirect_in(&cloned).ok_or_else(|| self.failure(&url, &cloned))?;
            url = url.redirected(location).map_err(|problem| {
                failed(format!(
                    "{url} redirects to what cannot be cloned: {problem}"
                ))
            })?;
        }
        Err(failed(format!(
            "{url} is the end of over {MAX_REDIRECTS} redirects"
        )))
    }

    async fn check_out(&self, remote: &Git<'_>, url: &GitUrl, reference: &str) -> Result<()> {
        let switch = async |to| {
            remote
                .run(&["checkout", "--quiet", "--force", to, "--"], &[])
                .await
        };
        if reference.is_empty() || switch(reference).await?.has_succeeded {
            return Ok(());
        }
        // A clone has only the branches and the tags, and so not `refs/pull/1/head`.
        let fetching = [
            "fetch",
            "--quiet",
            "--no-recurse-submodules",
            "origin",
            reference,
        ];
        let mut outcome = remote.run(&fetching, &[]).await?;
        if outcome.has_succeeded {
            outcome = switch("FETCH_HEAD").await?;
        }
        outcome
            .has_succeeded
            .then_some(())
            .ok_or_else(|| self.failure(url, &outcome))
    }

    /// Git, set up to reach this one server.
    fn remote(&self, url: &GitUrl) -> Git<'a> {
        // Git reads some of these only in lower case.
        let names = NETWORK_SETTINGS
            .into_iter()
            .flat_map(|it| [it.to_owned(), it.to_lowercase()]);
        let git = names.fold(self.git.clone(), Git::env);
        let mut git = git
            .set("http.followRedirects", "false")
            .env("GIT_ALLOW_PROTOCOL=https:http:git:file")
            // The trace shows where a redirect leads. Git leaves the credential out of it.
            .env("GIT_TRACE_CURL=1")
            .env("GIT_TRACE_CURL_NO_DATA=1")
            // The sandbox opens the port of each URL in the environment.
            .env(format!("GIT_SERVER={}", url.server()));
        git.repository = url.local_path();
        if git.repository.is_some() {
            // The operator has listed it, so it may belong to another user, as a mirror does.
            git = git.set(
                "remote.origin.uploadpack",
                "git -c 'safe.directory=*' upload-pack",
            );
        }
        match self.checkout.credentials.get(url.authority()) {
            Some(secret) => git.set(
                "http.extraHeader",
                &format!("Authorization: Basic {}", basic(secret)),
            ),
            None => git,
        }
    }

    fn failure(&self, url: &GitUrl, outcome: &Outcome) -> Fault {
        let mut complaint = self.git.for_tenants(outcome);
        let secret = self.checkout.credentials.get(url.authority());
        if complaint.starts_with("could not read Username") {
            complaint = match secret {
                Some(_) => "the server refuses the tenant's git credential".to_owned(),
                None => format!(
                    "it is private or does not exist, and the tenant has no git credential for `{}`",
                    url.authority()
                ),
            };
        }
        // The server writes a part of the complaint, and could repeat what it was sent.
        for secret in secret.iter().filter(|it| !it.is_empty()) {
            let token = secret.rsplit(':').next().unwrap_or(secret);
            complaint = complaint.replace(&basic(secret), "…").replace(token, "…");
        }
        failed(format!("cannot clone {url}: {complaint}"))
    }
}

fn failed(message: String) -> Fault {
    Fault::new(ErrorCode::CloneFailed, message)
}

fn basic(secret: &str) -> String {
    match secret.contains(':') {
        true => BASE64_STANDARD.encode(secret),
        false => BASE64_STANDARD.encode(format!("{TOKEN_USER}:{secret}")),
    }
}

fn redirect_in(outcome: &Outcome) -> Option<&str> {
    let received = outcome.errors.lines();
    let mut headers =
        received.filter_map(|it| it.split_once("<= Recv header: ")?.1.split_once(':'));
    let (_, location) = headers.find(|(name, _)| name.eq_ignore_ascii_case("location"))?;
    Some(location.trim())
}

/// The path, the commit and the address of each. The address is empty if `.gitmodules` has none.
async fn submodules_of(git: &Git<'_>) -> Result<Vec<(String, String, String)>> {
    let listing = git
        .output(&["ls-tree", "-r", "-d", "-z", "HEAD"], &[])
        .await?;
    let links = entries(&listing).filter_map(|entry| {
        str::from_utf8(entry)
            .ok()?
            .strip_prefix(SUBMODULE_MODE)?
            .split_once('\t')
    });
    let links: Vec<_> = links.collect();
    if links.is_empty() {
        return Ok(Vec::new());
    }
    let settings = git
        .run(
            &[
                "config",
                "--blob=HEAD:.gitmodules",
                "--no-includes",
                "--list",
                "-z",
            ],
            &[],
        )
        .await?;
    let settings: HashMap<_, _> = entries(&settings.output)
        .filter_map(|entry| str::from_utf8(entry).ok()?.split_once('\n'))
        .collect();
    let addresses: HashMap<_, _> = (settings.iter())
        .filter_map(|(key, path)| {
            Some((
                *path,
                *settings.get(&*format!("{}.url", key.strip_suffix(".path")?))?,
            ))
        })
        .collect();
    let describe = |(commit, path): (&str, &str)| {
        let address = addresses.get(path).copied().unwrap_or_default();
        (path.to_owned(), commit.to_owned(), address.to_owned())
    };
    Ok(links.into_iter().map(describe).collect())
}

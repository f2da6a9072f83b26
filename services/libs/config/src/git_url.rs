//! The addresses of repositories, and the patterns that say which may be cloned.

use std::fmt;

use url::Url;

const MAX_BYTES: usize = 2_048;
const SCHEMES: [&str; 4] = ["https", "http", "git", "file"];
const GIT_PORT: u16 = 9418;

/// An address in one spelling, so that git goes to the very place that was matched.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GitUrl(Url);

impl GitUrl {
    /// No error repeats the text, which may hold a password.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        Self::with_signs(text, "")
    }

    /// As [`Self::parse`], with `*` for any part of the path.
    pub fn pattern(text: &str) -> Result<Self, &'static str> {
        Self::with_signs(text, "*")
    }

    fn with_signs(text: &str, signs: &str) -> Result<Self, &'static str> {
        let text = text.trim();
        let parsed = match text.starts_with('/') {
            true => Url::parse(&format!("file://{text}")),
            false => Url::parse(text),
        };
        let url = parsed
            .ok()
            .filter(|url| SCHEMES.contains(&url.scheme()) && text.len() <= MAX_BYTES)
            .filter(|url| url.has_host() != (url.scheme() == "file"))
            .ok_or("write a URL such as https://github.com/acme/app; SSH is not supported")?;
        // Servers differ in how they read other signs, such as `%2f` or `;`.
        let is_plain = |sign: char| {
            sign.is_ascii_alphanumeric() || "/-._~+@".contains(sign) || signs.contains(sign)
        };
        if !url.username().is_empty() || url.password().is_some() {
            Err("leave the user and the password out; they belong under `hosting.credentials`")
        } else if url.host_str().is_some_and(|host| host.contains('*')) {
            Err("the host must be written out")
        } else if url.query().is_some() || url.fragment().is_some() {
            Err("it must have no `?` or `#`")
        } else if !url.path().replace("%20", "").chars().all(is_plain) {
            Err("its path may hold only letters, digits, spaces and `/-._~+@`")
        } else {
            Ok(Self(url))
        }
    }

    /// Where a redirect from this repository leads.
    pub fn redirected(&self, location: &str) -> Result<Self, &'static str> {
        let mut url = self
            .below("info/refs")
            .and_then(|asked| asked.join(location));
        let url = url.as_mut().map_err(|_| "it is no URL")?;
        url.set_query(None);
        let repository = url.as_str().strip_suffix("/info/refs");
        Self::parse(repository.ok_or("it is not a repository's address")?)
    }

    /// The address of a submodule, as `.gitmodules` writes it. One for SSH is taken as HTTPS.
    pub fn submodule(&self, written: &str) -> Result<Self, &'static str> {
        if written.starts_with("./") || written.starts_with("../") {
            return Self::parse(self.below(written).map_err(|_| "it is no URL")?.as_str());
        }
        match (
            written.strip_prefix("ssh://git@"),
            written.strip_prefix("git@"),
        ) {
            (Some(rest), _) => Self::parse(&format!("https://{rest}")),
            (_, Some(rest)) => Self::parse(&format!("https://{}", rest.replacen(':', "/", 1))),
            _ => Self::parse(written),
        }
    }

    fn below(&self, path: &str) -> Result<Url, url::ParseError> {
        Url::parse(&format!("{}/", self.0.as_str().trim_end_matches('/')))?.join(path)
    }

    /// A pattern that cannot be read allows nothing.
    pub fn is_among(&self, patterns: &[String]) -> bool {
        let mut patterns = patterns.iter().flat_map(|text| Self::pattern(text));
        patterns
            .any(|pattern| pattern.server() == self.server() && fits(&pattern.name(), &self.name()))
    }

    /// The scheme, the host and the port, with the port written out.
    pub fn server(&self) -> String {
        let port = self.0.port_or_known_default().unwrap_or(GIT_PORT);
        let host = self.0.host_str().unwrap_or_default().to_ascii_lowercase();
        format!("{}://{host}:{port}", self.0.scheme())
    }

    /// The host, with the port if that is not the usual one. Credentials are listed under this.
    pub fn authority(&self) -> &str {
        self.0.authority()
    }

    pub fn local_path(&self) -> Option<std::path::PathBuf> {
        (self.0.scheme() == "file").then(|| self.0.to_file_path().ok())?
    }

    /// Hosting services ignore letter case, and a final `.git`.
    fn name(&self) -> String {
        let path = self.0.path().trim_end_matches('/');
        let path = path.strip_suffix(".git").unwrap_or(path);
        match self.0.scheme() {
            "file" => path.to_owned(),
            _ => path.to_ascii_lowercase(),
        }
    }
}

impl fmt::Display for GitUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

fn fits(pattern: &str, name: &str) -> bool {
    let Some((front, last)) = pattern.rsplit_once('*') else {
        return pattern == name;
    };
    let mut parts = front.split('*');
    let rest = name.strip_prefix(parts.next().unwrap_or_default());
    let rest = parts.fold(rest, |rest, part| Some(rest?.split_once(part)?.1));
    rest.is_some_and(|rest| rest.ends_with(last))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_pattern_names_is_allowed_however_it_is_spelled() {
        let patterns = [
            "https://github.com/acme/*",
            "https://git.example/one.git",
            "/srv/git/*",
        ];
        let allowed =
            |text| GitUrl::parse(text).is_ok_and(|it| it.is_among(&patterns.map(Into::into)));
        for text in [
            " https://GitHub.com:443/Acme/app.git/ ",
            "https://github.com/acme/group/app",
            "https://git.example/one",
            "file:///srv/git/app",
        ] {
            assert!(allowed(text), "{text}");
        }
        for text in [
            "https://github.com/acme/../other/app",
            "https://github.com/acme/%2e%2e/other/app",
            "https://github.com/acme/..%2fother/app",
            "https://github.com/acme/..;/other/app",
            "https://github.com/acme\\..\\other",
            "https://github.com/acme-two/app",
            "https://github.com/acme",
            "https://github.com.example/acme/app",
            "https://github.com@example.com/acme/app",
            "https://ann:secret@github.com/acme/app",
            "https://github.com:444/acme/app",
            "http://github.com/acme/app",
            "https://github.com/acme/app?x=",
            "https://git.example/one/two",
            "git@github.com:acme/app.git",
            "ext::sh -c id",
            "--upload-pack=id",
            "/srv/git/../secrets",
            "file://other/srv/git/app",
        ] {
            assert!(!allowed(text), "{text}");
        }
    }

    #[test]
    fn submodules_and_redirects_are_found_from_their_repository() {
        let app = GitUrl::parse("https://h.example/acme/app.git").unwrap();
        for found in [
            app.submodule("../lib.git"),
            app.submodule("git@h.example:acme/lib.git"),
            app.submodule("ssh://git@h.example/acme/lib.git"),
            app.redirected("/acme/lib.git/info/refs?service=git-upload-pack"),
        ] {
            assert_eq!(found.unwrap().to_string(), "https://h.example/acme/lib.git");
        }
        assert!(app.redirected("/login").is_err());
    }
}

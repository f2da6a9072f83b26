//! Names a git repository in one way, however its URL is written.

pub const MAX_BYTES: usize = 512;

/// As `host/path` in lower case, with no scheme, credentials, port, query or `.git`. A folder on
/// the same machine keeps its leading slash. Patterns are written the same way, and keep their `*`.
pub fn normalize(url: &str) -> String {
    let url = url.trim().to_lowercase();
    let (has_scheme, rest) = match url.split_once("://") {
        Some((_, rest)) => (true, rest),
        None => (false, url.as_str()),
    };
    // A password may hold `?`, `#` or `/` where it should not, so the last `@` ends it.
    let rest = match rest.split_once(['?', '#']) {
        Some((before, _)) if before.contains('/') && !is_cut_password(before) => before,
        _ => rest,
    };
    let rest = match rest.rsplit_once('@') {
        Some((_, after)) if !rest.starts_with('/') => after,
        _ => rest,
    };
    let rest = rest.split(['?', '#']).next().unwrap_or_default();
    let host_end = match rest.find(']').filter(|_| rest.starts_with('[')) {
        Some(bracket) => Some(bracket + 1),
        None => rest.find([':', '/']),
    };
    let (host, path) = rest.split_at(host_end.unwrap_or(rest.len()));
    let path = match path.strip_prefix(':') {
        Some(port) if has_scheme => port.trim_start_matches(|it: char| it.is_ascii_digit()),
        Some(path) => path,
        None => path,
    };
    let mut segments: Vec<_> = path
        .split('/')
        .filter(|it| !matches!(*it, "" | "."))
        .collect();
    // These services have another host, or another path, for SSH.
    let host = match host.trim_end_matches('.') {
        "ssh.github.com" | "www.github.com" => "github.com",
        "ssh.dev.azure.com" | "dev.azure.com" => {
            segments.retain(|it| !matches!(*it, "v3" | "_git"));
            "dev.azure.com"
        }
        other => other.trim_start_matches("altssh."),
    };
    segments.insert(0, host);
    let name = segments.join("/");
    let name = name.strip_suffix(".git").unwrap_or(&name);
    name.trim_end_matches('/').to_owned()
}

/// Whether the text is `user:pass/word`, and not `host:port/path` or `user@host:path`.
fn is_cut_password(text: &str) -> bool {
    let authority = text.split('/').next().unwrap_or_default();
    let after_colon = authority.split_once(':').filter(|_| !text.contains('@'));
    after_colon.is_some_and(|(_, port)| port.parse::<u16>().is_err())
}

/// `*` stands for any text, slashes included. A session with no remote fits no pattern.
pub fn matches(pattern: &str, remote: &str) -> bool {
    let mut pieces = pattern.split('*');
    let Some(rest) = remote.strip_prefix(pieces.next().unwrap_or_default()) else {
        return false;
    };
    let Some(last) = pieces.next_back() else {
        return rest.is_empty() && !remote.is_empty();
    };
    let rest = pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1));
    !remote.is_empty() && rest.is_some_and(|rest| rest.ends_with(last))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_gives_one_name_without_credentials() {
        for url in [
            "github.com/acme/pay",
            " https://GitHub.com/Acme/Pay.git/\n",
            "https://x-access-token:s3cret@github.com:443/acme/pay.git",
            "https://ann:p/a?s#s@github.com/acme/pay",
            "https://ann@corp.example:s3cret@github.com/acme/pay",
            "https://github.com/acme/pay?token=a@b#main",
            "git@github.com:acme/pay.git",
            "github.com:/acme//pay",
            "ssh://git@ssh.github.com:443/acme/pay.git",
            "git+ssh://git@github.com./acme/./pay/.git",
        ] {
            assert_eq!(normalize(url), "github.com/acme/pay", "{url}");
        }
        for (url, name) in [
            (
                "git@ssh.dev.azure.com:v3/acme/bank/pay",
                "dev.azure.com/acme/bank/pay",
            ),
            (
                "https://acme@dev.azure.com/acme/bank/_git/pay",
                "dev.azure.com/acme/bank/pay",
            ),
            ("ssh://git@[::1]:22/pay", "[::1]/pay"),
            ("file:///srv/a@b/pay.git", "/srv/a@b/pay"),
            ("https://github.com/acme/*", "github.com/acme/*"),
            ("", ""),
        ] {
            assert_eq!(normalize(url), name);
            assert_eq!(normalize(name), name);
        }
    }

    #[test]
    fn a_pattern_covers_the_whole_name() {
        for (pattern, remote, fits) in [
            ("github.com/acme/pay*", "github.com/acme/payments", true),
            ("github.com/acme/pay", "github.com/acme/payments", false),
            ("*/acme/*/api", "gitlab.com/acme/a/b/api", true),
            ("github.com/acme/*", "evil.example/github.com/acme/a", false),
            ("a*a", "a", false),
            ("*", "", false),
        ] {
            assert_eq!(matches(pattern, remote), fits, "{pattern} on {remote}");
        }
    }
}

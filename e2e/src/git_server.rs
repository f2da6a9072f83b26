//! Repositories over smart HTTP, served by git's own backend.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    body::Bytes,
    extract::State,
    http::{HeaderMap, Method, StatusCode, Uri, header},
    response::{IntoResponse, Redirect, Response},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

/// A repository whose name has `private` needs [`GitServer::TOKEN`]. One under `/moved/to/` redirects
/// to the rest of its path, and one whose name has `slow` never answers.
pub struct GitServer {
    pub url: String,
    shared: Arc<Shared>,
    _serving: AbortOnDropHandle<()>,
}

struct Shared {
    folder: TempDir,
    /// The path of each request, and whether it had a credential.
    requests: Mutex<Vec<(String, bool)>>,
}

/// Runs git with none of this machine's settings, and returns its output.
pub fn git(folder: &Path, args: &[&str]) -> String {
    let mut command = bare_git();
    command.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]);
    let output = command
        .args(args)
        .current_dir(folder)
        .output()
        .expect("git");
    assert!(output.status.success(), "git {args:?}: {output:?}");
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

fn bare_git() -> Command {
    let mut command = Command::new("git");
    command.env_clear().env("GIT_CONFIG_NOSYSTEM", "1");
    command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command
}

impl GitServer {
    pub const TOKEN: &str = "git-token-of-the-tests";

    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        let shared = Arc::new(Shared {
            folder: TempDir::new().expect("a folder"),
            requests: Mutex::default(),
        });
        let routes = Router::new().fallback(answer).with_state(shared.clone());
        Self {
            url: format!("http://{}", listener.local_addr().expect("an address")),
            shared,
            _serving: AbortOnDropHandle::new(tokio::spawn(async {
                axum::serve(listener, routes).await.expect("a server")
            })),
        }
    }

    /// As `hosting.credentials` names it.
    pub fn host(&self) -> &str {
        self.url.trim_start_matches("http://")
    }

    pub fn folder(&self, name: &str) -> PathBuf {
        self.shared.folder.path().join(name)
    }

    /// Commits these files to the repository, which is made if need be. Returns its URL.
    pub fn commit(&self, name: &str, files: &[(&str, &[u8])]) -> String {
        let folder = self.folder(name);
        fs::create_dir_all(&folder).expect("a folder");
        git(&folder, &["init", "--quiet", "--initial-branch=main"]);
        for (path, content) in files {
            fs::create_dir_all(folder.join(path).parent().expect("a parent")).expect("a folder");
            fs::write(folder.join(path), content).expect("a file");
            git(&folder, &["add", "--", path]);
        }
        git(
            &folder,
            &["commit", "--quiet", "--allow-empty", "--message=files"],
        );
        format!("{}/{name}", self.url)
    }

    /// For each request whose path has `text`, whether it had a credential.
    pub fn requests_for(&self, text: &str) -> Vec<bool> {
        let requests = self.shared.requests.lock().expect("the requests");
        requests
            .iter()
            .filter(|(path, _)| path.contains(text))
            .map(|it| it.1)
            .collect()
    }
}

async fn answer(
    State(shared): State<Arc<Shared>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let header = |name| {
        headers
            .get(name)
            .and_then(|it| it.to_str().ok())
            .unwrap_or_default()
            .to_owned()
    };
    let (path, credential) = (uri.path().to_owned(), header("authorization"));
    shared
        .requests
        .lock()
        .expect("the requests")
        .push((path.clone(), !credential.is_empty()));
    let expected = format!(
        "Basic {}",
        BASE64_STANDARD.encode(format!("x-access-token:{}", GitServer::TOKEN))
    );
    if let Some((_, target)) = uri.to_string().split_once("/moved/to") {
        return Redirect::permanent(target).into_response();
    } else if path.contains("slow") {
        return std::future::pending().await;
    } else if path.contains("private") && credential != expected {
        return (
            StatusCode::UNAUTHORIZED,
            [(header::WWW_AUTHENTICATE, "Basic")],
        )
            .into_response();
    }
    let mut backend = bare_git();
    backend
        .arg("http-backend")
        .env("GIT_PROJECT_ROOT", shared.folder.path());
    backend
        .env("GIT_HTTP_EXPORT_ALL", "")
        .env("REQUEST_METHOD", method.as_str())
        .env("PATH_INFO", path);
    backend
        .env("QUERY_STRING", uri.query().unwrap_or_default())
        .env("CONTENT_TYPE", header("content-type"));
    backend
        .env("HTTP_GIT_PROTOCOL", header("git-protocol"))
        .env("HTTP_CONTENT_ENCODING", header("content-encoding"));
    let output = tokio::task::spawn_blocking(move || {
        let mut child = backend
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        child.stdin.take().expect("a pipe").write_all(&body)?;
        child.wait_with_output()
    });
    let output = output
        .await
        .expect("a thread")
        .expect("git's backend")
        .stdout;
    let end = output
        .windows(4)
        .position(|it| it == b"\r\n\r\n")
        .expect("a head");
    let head = String::from_utf8_lossy(&output[..end]);
    let field = |name| head.lines().find_map(|line| line.strip_prefix(name));
    let status = field("Status: ").map_or(200, |it| it[..3].parse().expect("a status"));
    let kind = field("Content-Type: ").unwrap_or("text/plain").to_owned();
    (
        StatusCode::from_u16(status).expect("a status"),
        [(header::CONTENT_TYPE, kind)],
        output[end + 4..].to_vec(),
    )
        .into_response()
}

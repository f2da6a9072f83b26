//! Runs a command under strace in a small repository, and lists what it did beyond reading the
//! files that the table names.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use skillgate_engine::Description;

const FIXTURE: &str = r#"
    mkdir src && printf 'alpha 1\nbeta 2\n' | tee a.txt b.txt src/main.rs src/lib.rs >/dev/null
    printf '{"name": "alpha"}' >data.json && printf 'name: alpha\n' >data.yaml && printf '\0\1alpha\377' >a.bin
    tar -cf a.tar a.txt && git init -q -b main && git config user.name Test && git config user.email test@example.com
    git add . && git commit -qm one && git tag v1 && echo gamma >>b.txt && git commit -qam two
    git remote add origin https://example.com/app.git && echo delta >>b.txt && git stash -q
"#;
const CHANGING_CALLS: &str = "creat unlink unlinkat rename renameat renameat2 mkdir mkdirat rmdir link linkat symlink \
    symlinkat chmod fchmodat chown lchown fchownat truncate utimensat mknod mknodat setxattr";
/// Files that a search reads to know what to leave out, and that Node.js reads to know a file's
/// dialect.
const SETTINGS: [&str; 4] = [".gitignore", ".ignore", ".git/", "package.json"];

pub struct Scratch {
    folder: tempfile::TempDir,
    pub workspace: PathBuf,
}

impl Scratch {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let workspace = folder.path().canonicalize().unwrap().join("app");
        fs::create_dir(&workspace).unwrap();
        let scratch = Self { folder, workspace };
        assert!(
            scratch
                .command("sh")
                .args(["-ec", FIXTURE])
                .status()
                .unwrap()
                .success()
        );
        scratch
    }

    fn command(&self, program: &str) -> Command {
        let tools = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../.tools/bin");
        let mut command = Command::new(program);
        command.env_clear().env(
            "PATH",
            format!("{}:{}", tools.display(), std::env::var("PATH").unwrap()),
        );
        command.env("HOME", self.folder.path().join("home"));
        command
            .current_dir(&self.workspace)
            .stdin(Stdio::null())
            .stdout(Stdio::null());
        command
    }

    /// The file that a program's name leads to. Debian calls fd `fdfind`.
    pub fn locate(&self, program: &str) -> Option<String> {
        let script = r#"type -P "$1" || { [ "$1" = fd ] && type -P fdfind; }"#;
        let found = self
            .command("bash")
            .args(["-c", script, "-", program])
            .stdout(Stdio::piped())
            .output()
            .unwrap();
        found
            .status
            .success()
            .then(|| String::from_utf8(found.stdout).unwrap().trim().to_owned())
    }

    /// `program` is a path, and `arguments` are as a shell reads them.
    pub fn faults(&self, program: &str, arguments: &str, described: &Description) -> Vec<String> {
        let log = self.folder.path().join("trace");
        // `tail -f` never ends by itself.
        let patience = if program.ends_with("/tail") { 1 } else { 30 };
        let script = format!(
            r#"exec timeout {patience} strace -f -qq -y -z -e trace=%file,%network -o "$1" "$2" {arguments}"#
        );
        self.command("bash")
            .args(["-c", &script, "-"])
            .arg(&log)
            .arg(program)
            .stderr(Stdio::null())
            .status()
            .unwrap();
        let trace = String::from_utf8_lossy(&fs::read(&log).unwrap()).into_owned();
        fs::remove_file(log).unwrap();
        assert!(
            trace.contains("execve("),
            "strace could not trace {program}"
        );
        let is_git = program.ends_with("/git");
        trace
            .lines()
            .skip(1)
            .filter(|line| self.is_fault(line, is_git, described))
            .map(str::to_owned)
            .collect()
    }

    fn is_fault(&self, line: &str, is_git: bool, described: &Description) -> bool {
        let Some((call, arguments)) = line
            .split_once(' ')
            .and_then(|(_, rest)| rest.trim_start().split_once('('))
        else {
            return false;
        };
        match call {
            // Git refreshes its index when it can, which changes nothing that it tracks.
            _ if is_git && arguments.contains("/.git/index.lock\"") => false,
            // Some of git's subcommands are made of others.
            "execve" | "execveat" => !(is_git && arguments.contains("/git\"")),
            "connect" | "sendto" | "sendmsg" | "bind" => arguments.contains("AF_INET"),
            "open" | "openat" | "openat2" => {
                let path = line
                    .rsplit_once('<')
                    .map_or("", |(_, path)| path.trim_end_matches('>'));
                if ["O_WRONLY", "O_RDWR", "O_CREAT"]
                    .iter()
                    .any(|flag| arguments.contains(flag))
                {
                    return !line.contains("</dev/null") && !line.contains("</dev/tty");
                }
                let is_listed = described
                    .reads
                    .iter()
                    .any(|listed| Path::new(path).starts_with(listed));
                let is_ours = Path::new(path).starts_with(self.workspace.parent().unwrap())
                    && Path::new(path).is_file();
                // Git's files are the project's.
                is_ours && !is_listed && !is_git && !SETTINGS.iter().any(|name| path.contains(name))
            }
            _ => CHANGING_CALLS
                .split_whitespace()
                .any(|changing| changing == call),
        }
    }
}

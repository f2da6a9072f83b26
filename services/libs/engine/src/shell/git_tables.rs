//! What the engine knows about git, as data. `options.rs` explains how option tables are written.

pub(super) const GIT_GLOBAL_OPTIONS: &str = "-C= -c= -p -P --git-dir= --work-tree= --namespace= --config-env= \
    --super-prefix= --attr-source= --shallow-file= --exec-path?";

/// A read-only subcommand of git.
pub(super) struct GitReader {
    /// One word, or two as in `stash list`.
    pub name: &'static str,
    pub options: [&'static str; 2],
}

impl GitReader {
    pub fn words(&self) -> impl Iterator<Item = &[u8]> {
        self.name.as_bytes().split(|&byte| byte == b' ')
    }
}

const GIT_DIFF_OPTIONS: &str = "-p -u -s -w -b -z -R -W -a -U? -M? -C? -S= -G= --stat? --name-only --name-status \
    --numstat --shortstat --summary --compact-summary --dirstat? --raw --patch --no-patch --check --color? --no-color \
    --color-words? --color-moved? --word-diff? --unified? --diff-filter= --find-renames? --no-renames --relative? \
    --ignore-all-space --ignore-space-change --ignore-blank-lines --ignore-space-at-eol --function-context --minimal \
    --patience --histogram --no-prefix --no-ext-diff --no-textconv --full-index --abbrev? --quiet --exit-code \
    --stat-width= --stat-count= --patch-with-stat --find-copies? --ignore-cr-at-eol --ignore-submodules? --text \
    --diff-algorithm= --word-diff-regex= --src-prefix= --dst-prefix= --pickaxe-regex --pickaxe-all --binary";
const GIT_LOG_OPTIONS: &str = "-# -n= -i -E -F -g -m --oneline --graph --all --decorate? --no-decorate --format? \
    --pretty? --date= --max-count= --skip= --since= --until= --after= --before= --author= --committer= --grep= \
    --all-match --invert-grep --regexp-ignore-case --merges --no-merges --first-parent --follow --reverse --not \
    --abbrev-commit --no-abbrev-commit --branches? --tags? --remotes? --left-right --cherry-pick --topo-order \
    --date-order --ancestry-path? --full-history --parents --source --no-walk? --simplify-by-decoration -L= \
    --relative-date --cherry --cherry-mark --left-only --right-only --boundary --extended-regexp --fixed-strings \
    --author-date-order --min-parents! --max-parents! --no-notes --cc";

#[rustfmt::skip]
pub(super) const GIT_READERS: &[GitReader] = &[
    GitReader { name: "log", options: [GIT_LOG_OPTIONS, GIT_DIFF_OPTIONS] },
    GitReader { name: "show", options: [GIT_LOG_OPTIONS, GIT_DIFF_OPTIONS] },
    GitReader { name: "diff", options: ["--cached --staged --merge-base", GIT_DIFF_OPTIONS] },
    GitReader { name: "status", options: ["-s -b -v -z -u? --short --branch --long --verbose --porcelain? --ignored? \
        --untracked-files? --show-stash --ahead-behind --no-renames", ""] },
    GitReader { name: "blame", options: ["-L= -w -s -e -l -t -p -n -f -M? -C? --porcelain --line-porcelain \
        --show-email --date=", ""] },
    GitReader { name: "rev-parse", options: ["-q --short? --abbrev-ref? --verify --quiet --symbolic-full-name \
        --show-toplevel --show-prefix --show-cdup --git-dir --git-common-dir --absolute-git-dir \
        --is-inside-work-tree --is-bare-repository --is-shallow-repository", ""] },
    GitReader { name: "branch", options: ["-a -r -v -i --all --remotes --verbose --list --show-current --color? \
        --no-color --sort= --format= --contains? --no-contains? --merged? --no-merged? --points-at=", ""] },
    GitReader { name: "merge-base", options: ["-a --all --is-ancestor --fork-point", ""] },
    GitReader { name: "rev-list", options: [GIT_LOG_OPTIONS, "--count"] },
    GitReader { name: "shortlog", options: ["-s -n -e --summary --numbered --email --all --no-merges --since= \
        --until= --author=", ""] },
    GitReader { name: "describe", options: ["--tags --always --long --all --exact-match --contains --abbrev? --dirty? \
        --match=", ""] },
    GitReader { name: "ls-files", options: ["-c -d -m -o -i -s -u -t -z --cached --deleted --modified --others \
        --ignored --stage --unmerged --directory --exclude-standard --error-unmatch --full-name --eol", ""] },
    GitReader { name: "ls-tree", options: ["-r -d -t -l -z --long --name-only --full-name --full-tree", ""] },
    GitReader { name: "check-ignore", options: ["-v -q -n --verbose --quiet --non-matching --no-index", ""] },
    GitReader { name: "tag", options: ["-l -n? --list --sort= --format= --contains? --merged? --points-at=", ""] },
    GitReader { name: "remote", options: ["-v --verbose", ""] },
    GitReader { name: "reflog", options: ["-# -n= --oneline --all --date=", ""] },
    GitReader { name: "stash list", options: ["-# -n= --oneline --date=", ""] },
    GitReader { name: "worktree list", options: ["-v --porcelain", ""] },
];

/// Those whose operands are names, not files. One makes a change unless it follows `--list` or a filter.
pub(super) const GIT_LISTERS: &[&[u8]] = &[b"branch", b"tag", b"remote", b"reflog"];
pub(super) const GIT_LIST_FILTERS: &str = "--contains --no-contains --merged --no-merged";

/// Other subcommands that print a `REV:path`.
pub(super) const GIT_REVISION_READERS: &[&[u8]] = &[b"cat-file", b"grep", b"archive", b"difftool"];

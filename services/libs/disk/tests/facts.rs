//! What the disk settles.

mod support;

use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::json;
use skillgate_disk::{LOOK_ENTRIES, LOOK_TIME, Observer};
use skillgate_engine::Decision::{Allow, Ask};
use skillgate_engine::{Call, Mode};
use support::Scratch;

#[test]
fn a_link_earns_no_allow_for_the_place_it_leads_to() {
    let mut disk = Scratch::new(&["Edit(/**)"], &[]);
    disk.context.allow_reads = false;
    disk.write("../outside/deep/file", "").write("src/file", "");
    disk.link("out", "../outside/deep")
        .link("dangling", disk.root.join("outside/new"))
        .link("loop", "loop")
        .link("in", "src");
    for (path, real, expected) in [
        ("src/file", None, Allow),
        ("new/file", None, Allow),
        ("in/new", Some("app/src/new"), Allow),
        ("out/file", Some("outside/deep/file"), Ask),
        ("out/../x", Some("outside/x"), Ask),
        ("new/../out/a/b", Some("outside/deep/a/b"), Ask),
        ("dangling", Some("outside/new"), Ask),
        ("loop/x", Some("/dev/null/unresolvable-link"), Ask),
    ] {
        let input = json!({ "file_path": path, "content": "" });
        let resolved = Observer::new(&disk.context)
            .facts(&Call::new("Write", &input))
            .resolved_paths;
        assert_eq!(
            resolved.values().next().map(PathBuf::from),
            real.map(|real| disk.root.join(real)),
            "{path}"
        );
        assert_eq!(disk.decide("Write", &input).decision, expected, "{path}");
    }
}

#[test]
fn a_search_asks_only_if_it_would_reach_a_restricted_file() {
    let disk = Scratch::new(
        &["Bash"],
        &[
            "Read(.env*)",
            "Read(!.env.example)",
            "Edit(./db/schema.sql)",
        ],
    );
    disk.git("init -q")
        .write(".gitignore", ".env\n")
        .write(".env", "")
        .write("src/a.rs", "")
        .write("src/.env.example", "");
    disk.write("web/.env", "")
        .write("db/schema.sql", "")
        .write("docs/a.md", "")
        .link("docs/notes.txt", "../.env");
    disk.expect(
        "allow grep -r x src
         ask   grep -r x .
         ask   grep x web
         allow grep -r --exclude=.env x .
         allow rg --hidden x
         ask   rg --hidden --no-ignore x
         ask   rg -g .env x
         allow git grep x
         allow grep -r x docs
         ask   grep -R x docs
         ask   cat docs/*
         allow cat docs/*.md src/.e*
         ask   cat web/.e*
         allow cp -r src copy
         ask   cp -r web copy
         ask   tar czf a.tgz web
         allow tar czf a.tgz --exclude=.env web
         ask   rm -r db
         allow rm -r docs
         ask   mv web site
         allow ls -l .env
         ask   find . -type f -exec grep x {} +
         allow find . -name '*.rs' -type f -exec grep x {} +
         ask   find . -name web -exec grep -r x {} +",
    );
    let reason = disk.shell("grep -r x web").reason;
    assert!(
        reason.contains("web/.env`") && reason.ends_with("leave it out with `--exclude='.env'`"),
        "{reason}"
    );

    let search = |input| disk.decide("Grep", &input).decision;
    assert_eq!(
        [
            search(json!({ "pattern": "x" })),
            search(json!({ "pattern": "x", "glob": "*" }))
        ],
        [Allow, Ask]
    );
    disk.write("web/.gitignore", "!.env\n");
    assert_eq!(
        [
            search(json!({ "pattern": "x" })),
            search(json!({ "pattern": "x", "glob": "src/**/*.rs" }))
        ],
        [Ask, Allow]
    );
    disk.expect("ask rg x");
    for version in ["2", "4"] {
        disk.git("add -f .env src")
            .git(&format!("update-index --index-version {version}"));
        disk.expect("ask git grep x\nallow git grep x src\nallow git grep x -- '*.rs'\nallow git grep x -- ':!*.env'");
    }
}

#[test]
fn a_folder_behind_a_link_is_filtered_by_one_name_and_restricted_by_the_other() {
    let disk = Scratch::new(&["Bash"], &["Read(./secrets/**)"]);
    disk.write("secrets/a", "")
        .link("src/in", "../secrets")
        .link("docs/circle", ".");
    disk.expect("ask rg -L -g 'src/**' x\nallow rg -g 'src/**' x\nallow grep -R x docs");
}

#[test]
fn a_bare_name_holds_outside_the_sessions_folder() {
    let mut disk = Scratch::new(&[], &["Read(.env)"]);
    disk.write("api/.env", "").write("web/a", "");
    disk.context.cwd.push_str("/web");
    disk.expect("deny cat ../api/.env\nask grep -r x ..\nallow grep -r x .");
}

#[test]
fn a_wide_tree_is_read_whole() {
    let disk = Scratch::new(&[], &["Read(.env)"]);
    (0..300).for_each(|number| _ = disk.write(&format!("{number}/deep/a"), ""));
    disk.expect("allow grep -r x .");
    for number in [0, 150, 299] {
        disk.write(&format!("{number}/deep/.env"), "")
            .expect("ask grep -r x .");
        std::fs::remove_file(disk.path(&format!("{number}/deep/.env"))).unwrap();
    }
}

#[test]
fn past_its_bounds_a_look_asks() {
    let disk = Scratch::new(&[], &["Read(.env)"]);
    (0..20).for_each(|number| _ = disk.write(&format!("src/{number}"), ""));
    let input = json!({ "command": "grep -r x ." });
    for (time, entries, expected) in [
        (LOOK_TIME * 60, LOOK_ENTRIES, Allow),
        (LOOK_TIME, 10, Ask),
        (Duration::ZERO, 99, Ask),
    ] {
        let verdict = disk.decide_with(
            Observer::new(&disk.context).within(time, entries),
            "Bash",
            &input,
        );
        assert_eq!(
            (verdict.decision, verdict.reason.contains("too many files")),
            (expected, expected == Ask)
        );
    }
}

#[test]
fn a_pipe_in_place_of_an_ignore_file_blocks_nothing() {
    let disk = Scratch::new(&[], &["Read(*.pem)"]);
    disk.git("init -q").write("a.pem", "");
    nix::unistd::mkfifo(&disk.path(".gitignore"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    disk.expect("ask rg x");
}

#[test]
fn git_is_read_only_in_the_workspaces_own_repository() {
    let mut disk = Scratch::new(&["Edit(./src/**)"], &["Read(./.env)"]);
    disk.write("src/a", "")
        .git("init -q")
        .git("add .")
        .git("commit -qm one")
        .git("worktree add -q ../fix");
    disk.git("init -q vendor/lib")
        .git("init -q --bare bare")
        .write("../fix/.env", "");
    // This one points at the repository, which does not know it.
    disk.write(
        "../forged/.git",
        &format!("gitdir: {}/.git/worktrees/fix", disk.context.workspace),
    );
    disk.context.mode = Mode::AutoEdit;
    disk.expect(
        "allow cd src && git status
         allow git -C ../fix log
         ask   git -C vendor/lib status
         ask   cd bare && git log
         ask   git -C .git log
         ask   git -C ../forged log
         ask   cp -r bare/. src && git -C src log
         deny  cat ../fix/.env",
    );
    disk.context.mode = Mode::Default;
    disk.expect("allow echo > ../fix/src/b\nask echo > ../fix/b");
}

#[test]
fn scratch_files_are_those_that_are_new_in_the_temporary_folder() {
    let mut disk = Scratch::new(&[], &[]);
    disk.write("../old", "")
        .git("init -q ../project")
        .link("../way-out", "/etc/hostname");
    std::thread::sleep(Duration::from_millis(50));
    disk.context.started_at = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_millis()
        .try_into()
        .ok();
    std::thread::sleep(Duration::from_millis(50));
    disk.write("../made", "");
    disk.expect(
        "allow ls > ../new
         allow ls >> ../made && tail ../made
         ask   ls > ../old
         ask   cat ../old
         ask   cat ../way-out
         ask   ls > ../home/new
         ask   ls > ../project/new
         ask   ls > ../new/.envrc
         ask   grep -r x ..
         ask   ls > /var/new",
    );
    disk.context.allow_reads = false;
    disk.expect("ask : > ../new");
}

#[test]
fn on_a_shared_disk_an_answer_shows_nothing_of_others() {
    let disk = Scratch::new(&["Bash"], &["Read(//**/*.txt)"]);
    disk.write("../other/their-name.txt", "")
        .link("in", "../other");
    let others = [disk.root.join("other")];
    for command in [
        "grep -r x ../other",
        "grep -R x .",
        "cat ../other/*",
        "cat */*",
        "ls > ../other/new",
    ] {
        let input = json!({ "command": command });
        let verdict = disk.decide_with(Observer::among(&disk.context, &others), "Bash", &input);
        assert!(
            !format!("{verdict:?}").contains("their-name") && !verdict.reason.contains("scratch"),
            "{verdict:?}"
        );
    }
    assert!(disk.shell("grep -R x .").reason.contains("their-name"));
}

#[test]
fn a_host_that_filters_its_searches_is_told_what_to_leave_out() {
    let mut disk = Scratch::new(
        &[],
        &["Read(.env)", "Read(./config/live.yml)", "Read(~/.ssh/**)"],
    );
    disk.write(".env", "");
    disk.context.filters_searches = true;
    let verdict = disk.decide("Grep", &json!({ "pattern": "x" }));
    assert_eq!(verdict.decision, Allow);
    assert_eq!(
        verdict.exclude,
        [
            ".claude/worktrees/*/config/live.yml",
            ".env",
            "config/live.yml"
        ]
    );
    disk.expect("ask grep -r x .");
}

#[test]
fn a_negation_brings_back_what_grep_was_told_to_leave_out() {
    let disk = Scratch::new(&["Bash"], &["Read(*.pem)", "Read(secrets/**)"]);
    disk.write("config/a.pem", "").write("secrets/key", "");
    let search = "grep -r --exclude='*.pem' --exclude-dir=secrets x .";
    disk.expect(&format!("allow {search}"));
    for negation in ["!a.pem", "!*/"] {
        disk.write(".gitignore", negation)
            .expect(&format!("ask {search}"));
    }
    disk.expect("allow grep -r --include='*.rs' x .");
}

#[test]
fn git_diff_asks_once_a_restricted_file_has_changed() {
    let mut disk = Scratch::new(&[], &["Read(live.yml)"]);
    disk.context.allow_reads = true;
    disk.context.workspace_is_repository = true;
    disk.write("config/live.yml", "old")
        .write("src/a.rs", "")
        .git("init -q")
        .git("add -A")
        .git("commit -qm all");
    disk.write("src/a.rs", "changed").expect(
        "allow git diff
         allow git log -p -- 'src/*.rs'
         ask   git log -p -- '*.yml'
         ask   git diff -- ':(top)live.yml'
         ask   git grep -v ':!*.yml'",
    );
    disk.write("config/live.yml", "a secret").expect(
        "ask   git diff
         ask   git diff HEAD
         ask   git diff config
         ask   git -C src diff
         ask   git diff --stat -p
         ask   git status -vv
         allow git status
         allow git diff --stat
         allow git diff HEAD -- src
         allow git diff -- ':!*live.yml'",
    );
    assert!(
        disk.shell("git diff")
            .reason
            .ends_with("leave it out with `-- ':!*live.yml'`")
    );
}

#[test]
fn comparing_folders_reads_their_files_and_links() {
    let disk = Scratch::new(&["Bash"], &["Read(.env)"]);
    disk.write("a/.env", "")
        .write("b/x", "")
        .write("c/x", "")
        .write("d/x", "")
        .link("c/link", "../a/.env");
    disk.expect(
        "ask   git diff a b
         ask   diff -N c b
         allow git diff b d
         allow diff -N b d",
    );
}

#[test]
fn the_advice_for_find_and_tar_clears_the_call() {
    let disk = Scratch::new(&["Bash"], &["Read(.env)"]);
    disk.write("web/.env", "");
    assert!(
        disk.shell("find . -exec grep x {} +")
            .reason
            .ends_with("`-type f ! -name '.env'` before the action")
    );
    assert!(
        disk.shell("tar czf a.tgz web --exclude=.env")
            .reason
            .ends_with("`--exclude='.env'` before the paths")
    );
    disk.expect(
        "allow find . -type f ! -name '.env' -exec grep x {} +
         ask   find . ! -name '.env' -exec grep -r x {} +
         ask   find . -type f ! ! -name '.env' -exec grep x {} +
         allow tar czf a.tgz --exclude='.env' web",
    );
}

#[test]
fn a_glob_is_judged_by_where_its_links_lead() {
    let mut disk = Scratch::new(&[], &[]);
    disk.context.allow_reads = true;
    disk.context.mode = skillgate_engine::Mode::AutoEdit;
    disk.write("../home/key.txt", "")
        .write("src/a.rs", "")
        .write(".git/hooks/x", "")
        .write("docs/a.md", "");
    disk.link("src/l.txt", "../../home/key.txt")
        .link("sub/out", "../../home")
        .link("state/hooks", "../.git/hooks");
    disk.link("docs/b.md", "a.md").expect(
        "ask   cat src/*.txt
         ask   head src/?.txt
         ask   cat */l.txt
         ask   cat sub/*/key.txt
         ask   cp src/a.rs sub/o*/
         ask   touch state/h*/pre-commit
         allow cat src/*.rs
         allow cat docs/*
         allow touch docs/*.md",
    );
}

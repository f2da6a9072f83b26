//! Symbolic links on the real disk.

use crate::{ALLOW, ASK, DENY, Scratch};

#[test]
fn a_deny_rule_follows_a_link() {
    let scratch = Scratch::new();
    scratch
        .write("app/.env", "")
        .write("app/plain", "")
        .link("app/notes", ".env");
    let deny = ["--deny", "Read(.env)"];
    scratch.check_path("Read", "plain", &deny).exits(ALLOW);
    scratch.check_path("Read", "notes", &deny).exits(DENY);
    scratch
        .check(&["--deny", "Read(.env)", "cat notes"])
        .exits(DENY);
}

#[test]
fn an_allow_rule_does_not_follow_a_link_out() {
    let scratch = Scratch::new();
    scratch.write("app/out/old", "").write("home/key", "");
    scratch
        .link("app/out/door", "../../home")
        .link("app/out/dangling", "../../home/new");
    let allow = ["--allow", "Edit(/out/**)"];
    scratch.check_path("Write", "out/new", &allow).exits(ALLOW);
    for path in [
        "out/door/key",
        "out/door/new/deeper",
        "out/dangling",
        "out/door/../new",
    ] {
        scratch.check_path("Write", path, &allow).exits(ASK);
        scratch
            .check(&["--allow", "Edit(/out/**)", &format!("echo x > {path}")])
            .exits(ASK);
    }
    scratch.check_path("Read", "out/door/key", &[]).exits(ASK);
    scratch.check(&["cd out/door && cat key"]).exits(ASK);
}

#[test]
fn a_workspace_may_itself_be_a_link() {
    let scratch = Scratch::new();
    scratch.write("app/a", "").link("alias", "app");
    scratch
        .check_path("Read", "a", &["--workspace", "../alias"])
        .exits(ALLOW);
    let through_link = scratch.path("alias/a").display().to_string();
    scratch
        .check_path(
            "Read",
            &through_link,
            &["--workspace", "../alias", "--deny", "Read(/a)"],
        )
        .exits(DENY);
}

#[test]
fn the_target_of_a_linked_configuration_is_protected() {
    let scratch = Scratch::new();
    scratch
        .write("app/conf/real.yaml", "approval_mode: auto-edit")
        .link("app/skillgate.yaml", "conf/real.yaml");
    scratch
        .check_path("Write", "conf/other.yaml", &[])
        .exits(ALLOW);
    scratch
        .check_path("Write", "conf/real.yaml", &[])
        .exits(ASK);
}

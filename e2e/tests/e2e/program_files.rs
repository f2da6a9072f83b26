//! An operator's own program files, on a running gateway.

use std::os::unix::fs::symlink;

use serde_json::json;
use skillgate_e2e::{Setup, Shape, eventually, in_both_shapes};

in_both_shapes!(a_launcher_becomes_transparent_when_its_file_appears);

async fn a_launcher_becomes_transparent_when_its_file_appears(shape: Shape) {
    let config = "programs: [programs]\npermissions: { allow: ['Bash(make *)'], deny: ['Bash(rm -rf *)', 'Read(.env)'] }";
    let skillgate = Setup::default()
        .config(config)
        .file("programs/.keep", "")
        .file("workspace/.env", "")
        .start(shape);
    symlink(".env", skillgate.setup.path("workspace/link")).unwrap();
    let session = skillgate.admin.open(json!({})).await;
    assert_eq!(session.decide("with-env -p dev make all").await, "ask");

    let file = "wrapper = 'transparent'\noptions = ['-p --profile <text>']\noperands = 'command'\n";
    skillgate.setup.write("programs/with-env.toml", file);
    for policy in skillgate.policies.iter().chain([&skillgate.gateway]) {
        eventually("the file is read", async || {
            policy
                .process
                .output()
                .contains("reloaded the configuration")
        })
        .await;
    }
    assert_eq!(session.decide("with-env -p dev make all").await, "allow");
    assert_eq!(session.decide("with-env rm -fr x").await, "deny");
    assert_eq!(
        session.decide("with-env cat link").await,
        "deny",
        "its files' links are followed too"
    );
}

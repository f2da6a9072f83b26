//! The built-in program files, and an operator's own.

mod support;

use skillgate_engine::Programs;

#[test]
fn the_examples_in_every_built_in_file_hold() {
    let files = support::program_files();
    let refusal = |(name, text): &(String, String)| {
        assert!(text.contains("[examples]"), "{name}.toml has no examples");
        Programs::default().add(name, text).err().map(|error| format!("{name}.toml, {error}"))
    };
    let refusals: Vec<_> = files.iter().filter_map(refusal).collect();
    assert!(files.len() > 150 && refusals.is_empty(), "{}", refusals.join("\n"));
}

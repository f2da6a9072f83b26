use skillgate_engine::{Decision, Entry};

use super::{Arrival::*, *};

const WHOLE: &str = "\
# The rules.
permissions:
  allow:
    - Bash(git status)
    - mcp__wiki__read
  ask: [WebFetch]
  deny:
    - Bash(rm *)
    - 'Read(.env)'
token: a-long-secret
allow_reads: false
approval_mode: auto-edit
tenant_defaults: &strict
  max_approval_mode: plan
oidc:
  issuer: https://id.example
  audience: skillgate
  tenant: acme
tenants:
  acme:
    permissions:
      allow:
        - Bash(make *)
      deny:
        - Bash(make deploy)
    limits:
      sessions: 5
  beta:
    permissions:
      allow: Bash(npm *)
      deny: Bash(npm publish)
";

fn load(text: &str) -> Option<Config> {
    Config::parse(text, "/skillgate.yaml".as_ref()).ok()
}

fn check(before: &str, after: &str, arrival: Arrival) -> Result<(), String> {
    Versions::starting_with(&load(before).unwrap()).check(&load(after).unwrap(), arrival)
}

fn assert_rules_not_wider(cut: &[Entry], whole: &[Entry], text: &str) {
    let rules = |entries: &[Entry], are_allows| -> HashSet<_> {
        let is_wanted = |entry: &&Entry| (entry.decision == Decision::Allow) == are_allows;
        let named = |entry: &Entry| format!("{} {}", entry.decision, entry.rule.text());
        entries.iter().filter(is_wanted).map(named).collect()
    };
    assert!(rules(cut, true).is_subset(&rules(whole, true)), "{text}");
    assert_eq!(rules(cut, false), rules(whole, false), "{text}");
}

/// The save goes on byte by byte, or backwards, and each version that passes is put in force.
#[test]
fn no_cut_at_any_byte_is_accepted_that_widens_anything() {
    let whole = load(WHOLE).unwrap();
    let forwards: Vec<_> = (WHOLE.find("permissions").unwrap() + 1..=WHOLE.len()).collect();
    let backwards = forwards.iter().rev().copied().collect();
    for lengths in [forwards.clone(), backwards] {
        for arrival in [InPlace, NewFile] {
            let mut versions = Versions::starting_with(&whole);
            let mut accepted = 0;
            for text in lengths.iter().map(|length| WHOLE.split_at(*length).0) {
                let passes = |cut: &Config| versions.check(cut, arrival).is_ok();
                let Some(cut) = load(text).filter(passes) else {
                    continue;
                };
                accepted += 1;
                versions.add(&cut);
                assert_rules_not_wider(&cut.rules, &whole.rules, text);
                assert_eq!(cut.token, whole.token, "{text}");
                assert!(!cut.allow_reads, "{text}");
                assert_eq!(cut.approval_mode, whole.approval_mode, "{text}");
                assert!(cut.tenant_defaults.max_approval_mode.is_some(), "{text}");
                assert!(cut.oidc.is_none() || cut.oidc == whole.oidc, "{text}");
                for (name, tenant) in &cut.tenants {
                    assert_rules_not_wider(&tenant.rules, &whole.tenants[name].rules, text);
                    assert_eq!(tenant.limits, whole.tenants[name].limits, "{text}");
                }
            }
            assert!(accepted > 1, "a cut that only takes rights away passes");
            assert_eq!(versions.check(&whole, arrival), Ok(()));
        }
    }
}

#[test]
fn a_file_with_an_end_line_is_accepted_only_whole() {
    let before = "permissions:\n  allow: [Read]\n...\n";
    let after = "permissions:\n  allow: [Bash]\n  deny: [Bash(rm *)]\n...";
    for length in 1..after.len() {
        let cut = after.split_at(length).0;
        assert!(load(cut).is_none() || check(before, cut, Renamed).is_err());
    }
    assert_eq!(check(before, after, InPlace), Ok(()));
}

#[test]
fn edits_that_no_cut_explains_need_no_end_line() {
    for (old, new) in [
        ("    - Bash(rm *)\n", ""),
        ("  ask: [WebFetch]\n", ""),
        ("    limits:\n      sessions: 5\n", ""),
        ("allow_reads: false", "allow_reads: true"),
        ("Bash(git status)", "Bash"),
        ("publish)\n", "publish)\nsession_ttl: 1h\n"),
        ("publish)\n", "publish)\n      ask: WebFetch"),
        ("      allow: Bash(npm *)\n", ""),
    ] {
        assert_eq!(
            check(WHOLE, &WHOLE.replace(old, new), InPlace),
            Ok(()),
            "{old}"
        );
    }
    assert_eq!(check(WHOLE, "{ \"port\": 1 }", InPlace), Ok(()));
    let brackets = |rule| format!("permissions:\n  deny: [{rule}]");
    assert_eq!(check(&brackets("Read"), &brackets("Edit"), InPlace), Ok(()));
}

#[test]
fn what_a_cut_could_explain_needs_the_end_line() {
    let moved_down = WHOLE.replace("allow_reads: false\n", "");
    for (after, doubt) in [
        (
            WHOLE.replace("      deny: Bash(npm publish)\n", ""),
            "what line 31 had under `tenants.beta.permissions.deny`",
        ),
        (moved_down.clone(), "under `allow_reads`"),
        (format!("{WHOLE}  gamma:\n"), "middle of `tenants.gamma`"),
        (
            format!("{WHOLE}additional_directories: /"),
            "middle of `additional_directories`",
        ),
    ] {
        let refusal = check(WHOLE, &after, InPlace).unwrap_err();
        assert!(refusal.contains(doubt), "{refusal}");
        assert_eq!(check(WHOLE, &after, Renamed), Ok(()));
        assert_eq!(check(WHOLE, &format!("{after}\n...\n"), InPlace), Ok(()));
    }
    assert_eq!(check(WHOLE, &moved_down, NewFile), Ok(()));
}

mod support;
#[test]
fn shared() {
    let mut bad = 0;
    for line in include_str!("cases/rules.jsonl").lines() {
        let case: support::Case = serde_json::from_str(line).unwrap();
        let verdict = case.decide();
        if !case.expect.contains(&verdict.decision) {
            bad += 1;
            println!("{} {} {}", case.id, case.input, verdict.reason);
        }
    }
    assert_eq!(bad, 0);
}

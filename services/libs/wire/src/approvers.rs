//! Who may answer an ask of a policy that has approvers.

use skillgate_proto::policy::v1::Approvers;

/// Why this person may not. `askers` are the session's owner and whoever made the call.
pub fn refusal(
    needed: &[Approvers],
    subject: &str,
    groups: &[String],
    askers: [&str; 2],
) -> Option<String> {
    if needed.is_empty() {
        return None;
    }
    let is_among = |it: &Approvers| it.groups.iter().any(|group| groups.contains(group));
    let wanted = describe(needed);
    if askers.contains(&subject) {
        return Some(format!(
            "{subject} asked, and so cannot answer; that takes another {wanted}"
        ));
    }
    (!needed.iter().all(is_among))
        .then(|| format!("{subject} cannot answer; that takes a {wanted}"))
}

/// Such as "member of `on-call` (policy payments)".
pub fn describe(needed: &[Approvers]) -> String {
    let one = |it: &Approvers| format!("`{}` (policy {})", it.groups.join("` or `"), it.policy);
    let all: Vec<_> = needed.iter().map(one).collect();
    format!("member of {}", all.join(" and of "))
}

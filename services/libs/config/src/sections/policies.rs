//! `policies`: rules for some of a tenant's sessions.

use crate::{Fields, MAX_POLICIES, Node, Parsed, Policy, Reader, When, sections::tenants::ROLES};

impl Reader<'_> {
    pub(super) fn policies(&mut self, node: &Node) -> Parsed<Vec<Policy>> {
        if node.items().count() > MAX_POLICIES {
            return Err(node.problem(format!("there are more than {MAX_POLICIES}")));
        }
        let mut names = Vec::new();
        node.list(|item| {
            let policy = self.policy(item)?;
            if names.contains(&policy.name) {
                return Err(item.problem(format!("two are called `{}`", policy.name)));
            }
            names.push(policy.name.clone());
            Ok(policy)
        })
    }

    fn policy(&mut self, node: &Node) -> Parsed<Policy> {
        let fields = node.fields(&["name", "when", "permissions", "approvers", "shadow"])?;
        let name = fields.get("name").map(Node::string);
        let name =
            name.ok_or_else(|| node.problem("each is an item of a list, with a `name`"))??;
        if let Some(empty) = fields
            .written("when")
            .filter(|_| fields.get("when").is_none())
        {
            empty.report("it is empty; for a policy that holds everywhere, leave the key out")?;
        }
        let source = Policy::source(&name);
        let policy = Policy {
            when: fields.or_default("when", when)?,
            rules: fields.or_default("permissions", |node| self.permissions(node, &source))?,
            rule_origins: std::mem::take(&mut self.rule_origins),
            approvers: some(&fields, "approvers", Node::string)?,
            shadow: fields.or_default("shadow", Node::flag)?,
            name: name.clone(),
        };
        let about = |message| crate::Problem::new(node.line, format!("policy `{name}`: {message}"));
        let policy = policy.checked().map_err(about)?;
        for doubt in policy.doubts() {
            self.warn(about(doubt));
        }
        Ok(policy)
    }
}

fn when(node: &Node) -> Parsed<When> {
    let fields = node.fields(&["remote", "groups", "role", "agent"])?;
    Ok(When {
        remotes: some(&fields, "remote", Node::string)?,
        groups: some(&fields, "groups", Node::string)?,
        roles: some(&fields, "role", |node| node.choice(&ROLES))?,
        agents: some(&fields, "agent", Node::string)?,
    })
}

/// An empty list is refused, since it could mean everybody or nobody.
fn some<T>(fields: &Fields<'_>, key: &str, read: fn(&Node) -> Parsed<T>) -> Parsed<Vec<T>> {
    if let Some(empty) = fields.written(key).filter(|it| it.items().next().is_none()) {
        empty.report("name at least one, or leave the key out")?;
    }
    fields.list(key, read)
}

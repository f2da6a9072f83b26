//! Which answers a hook keeps to itself, so that the agent decides as it would alone.

use std::collections::BTreeSet;

use skillgate_config::Uncovered;
use skillgate_engine as engine;
use skillgate_engine::{Entry, Mode, Policy, Rule, RuleSet, Source, decide};
use skillgate_proto::policy::v1::{Call, Condition, Decision, Override};
use skillgate_wire::{Result, convert, load::ANALYSES};

use super::conversation::Conversation;

const LEFT: &str = "and the call is left to the agent";

/// Gives no opinion instead of that decision.
pub fn leave(decision: Decision, condition: Condition) -> Override {
    Override {
        decision: decision.into(),
        condition: condition.into(),
        reason: LEFT.to_owned(),
        ..Override::default()
    }
}

/// As [`leave`], for a call that has its record already.
pub fn pass(decision: Decision, condition: Condition) -> Override {
    Override {
        unrecorded: true,
        ..leave(decision, condition)
    }
}

/// Denies what would ask. `why` says why nobody can be asked.
pub fn cannot_ask(why: &str) -> Override {
    Override {
        decision: Decision::Ask.into(),
        answer: Decision::Deny.into(),
        reason: format!("and {why}"),
        ..Override::default()
    }
}

/// For what only lacks an allow rule, or is stopped by something that the agent checks too.
pub fn agent_judges(how: fn(Decision, Condition) -> Override) -> [Override; 2] {
    [Decision::Ask, Decision::Deny].map(|decision| how(decision, Condition::AgentJudges))
}

/// Rules for the writes by which an agent would give itself skills, hooks, tools or rules.
fn writes_of_rights() -> BTreeSet<String> {
    const FILES: &str = "skills hooks rules policies extensions plugins agent agents tool tools \
        command commands copilot .env mcp.json mcp-config.json permissions-config.json";
    const FOLDERS: &str = ".agents .claude .codex .copilot .gemini .github .opencode opencode";
    let within = |folder| {
        FILES
            .split(' ')
            .map(move |file| format!("Edit(//**/{folder}/{file})"))
    };
    FOLDERS.split(' ').flat_map(within).collect()
}

impl Conversation<'_> {
    pub async fn overrides(&self, session: &str, call: &Call) -> Result<Vec<Override>> {
        let (hooks, payload) = (&self.agent.hooks, &self.payload);
        let mut overrides = Vec::new();
        let mut leave_if = |applies: bool, decision, condition| {
            overrides.extend(applies.then(|| leave(decision, condition)));
        };
        let is_local = self.is_local();
        let local = payload.skillgate.as_ref();
        let never_allows = self.agent_approves_by_itself()
            || local.is_some_and(|local| local.only_managed_rules_allow);
        let safeguards = local.iter().flat_map(|it| it.own_safeguards.clone());
        let keeps_its_prompt = hooks.keeps_its_prompt(payload)
            || (is_local && never_allows)
            || self.might_match(safeguards.collect(), call).await?;
        leave_if(keeps_its_prompt, Decision::Allow, Condition::Unspecified);
        // In that mode the person wants nothing to run but what they have listed.
        let is_unattended = is_local && payload.mode() == Some(Mode::DontAsk);
        leave_if(is_unattended, Decision::Allow, Condition::NoAllowRule);
        let is_housekeeping = hooks.is_housekeeping(payload);
        leave_if(is_housekeeping, Decision::Ask, Condition::NoRule);
        leave_if(is_housekeeping, Decision::Deny, Condition::NoRule);
        let is_question = hooks.question_tools.contains(&call.tool.as_str());
        leave_if(is_question, Decision::Ask, Condition::Unspecified);

        let defers = is_local || self.core.config().hooks.uncovered == Uncovered::Defer;
        let ledger = self.ledger()?;
        // A skill's grants outlast its denials, and must not then allow what those denied.
        if self.might_match(ledger.ended_denials, call).await? {
            let mut excepted = leave(Decision::Allow, Condition::SkillGrant);
            if !defers {
                excepted.set_answer(Decision::Ask);
                excepted.reason = "but the skill had denied such calls".to_owned();
            }
            overrides.push(excepted);
        }
        if defers {
            let lapsed = self.lapsed(session, ledger.self_granted).await?;
            let is_guarded_there = is_local
                && (hooks.guards_its_files || !self.might_match(writes_of_rights(), call).await?);
            match (self.might_match(lapsed, call).await?, is_guarded_there) {
                (true, _) => {}
                (false, true) => overrides.extend(agent_judges(leave)),
                (false, false) => overrides.push(leave(Decision::Ask, Condition::Uncovered)),
            }
        }
        Ok(overrides)
    }

    /// In its auto and bypass modes, whatever the agent stops is stopped by a safeguard of its own.
    pub fn agent_approves_by_itself(&self) -> bool {
        self.payload.mode() >= Some(Mode::Auto)
    }

    /// Agents apply a skill's tool list themselves, so leaving a call to them would undo a revoke,
    /// or grant what was withheld. These are the entries that we do not grant now.
    async fn lapsed(
        &self,
        session: &str,
        mut entries: BTreeSet<String>,
    ) -> Result<BTreeSet<String>> {
        if entries.is_empty() {
            return Ok(entries);
        }
        // Unless the person has chosen to withhold broad grants, only auto mode suspends one, and the
        // agent applies that mode by itself.
        let ignores_suspension = self.is_local() && !self.withholds_by_choice();
        for id in BTreeSet::from([session, &self.main.id]) {
            let listing = self.grants(id).await?;
            let suspended = listing.suspended.into_iter().filter(|_| ignores_suspension);
            for grant in suspended.filter_map(|it| it.grant).chain(listing.grants) {
                entries.remove(&grant.rule);
            }
        }
        Ok(entries)
    }

    /// The agent may match entries differently, so they are matched broadly here: as ask rules in
    /// `yolo` mode, where nothing else asks.
    async fn might_match(&self, entries: BTreeSet<String>, call: &Call) -> Result<bool> {
        if entries.is_empty() {
            return Ok(false);
        }
        let mut context = convert::context_of(&self.main.workspace.clone().unwrap_or_default());
        context.mode = Mode::Yolo;
        let call = call.clone();
        let turn = ANALYSES.take(self.who.tenant()).await?;
        turn.run(move || {
            let entry = |text: &String| {
                let whole_tool = || Rule::parse(text.split('(').next()?.trim()).ok();
                Some(Entry {
                    decision: engine::Decision::Ask,
                    rule: Rule::parse(text).ok().or_else(whole_tool)?,
                    source: Source::Session,
                })
            };
            let rules = RuleSet::new(entries.iter().filter_map(entry));
            let input = engine::read_input(&call.input_json).unwrap_or_default();
            let policy = Policy {
                context: &context,
                rules: &[&rules],
                ceilings: &[],
            };
            let verdict = decide(&policy, &convert::call_of(&call, &input));
            Ok(verdict.decision != engine::Decision::Allow)
        })
        .await
    }
}

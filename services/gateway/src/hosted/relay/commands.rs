//! Slash commands: the session's skills, and the few of the agent's own that change no rights.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use skillgate_proto::{
    policy::v1::Session,
    skills::v1::{InvokeSkillResponse, Invoker, Skill},
};
use skillgate_wire::{ErrorCode, Fault};
use tokio_util::sync::CancellationToken;

use super::{
    ForkSession, Hosted, Relay, RpcError, refusal, text_at, text_block,
    turn::{Fork, Turn},
};
use crate::{
    auth::Authenticated,
    error::{Result, to_rpc},
    hosted::rpc::Reply,
    live::sessions::CLIENT_CLOSE,
};

/// How many answers of fork skills are kept for the agent's next prompt.
const MAX_REPORTS: usize = 8;
const MAX_FILLED_BYTES: usize = 16 << 20;

pub enum Intent {
    Message,
    AgentCommand,
    Fork(Box<InvokeSkillResponse>),
}

impl Relay {
    /// The skills that a user may invoke, as a list of ACP's `AvailableCommand`.
    pub async fn available_commands(
        &self,
        who: &Authenticated,
        session: &Session,
    ) -> Result<Value> {
        let command = |skill: Skill| {
            json!({
                "name": skill.name,
                "description": skill.description,
                "input": { "hint": "arguments" },
                "_meta": { "source": "skillgate-skill", "level": skill.level },
            })
        };
        Ok(self
            .context
            .core
            .skills(who, &session.id)
            .await?
            .into_iter()
            .filter(|skill| skill.user_invocable)
            .map(command)
            .collect())
    }
}

impl Hosted {
    /// Invokes the skill that the prompt starts with, and puts its instructions in the command's
    /// place: the agent may not know the skill, or may know another by that name.
    pub async fn interpret(
        &self,
        who: &Authenticated,
        blocks: &mut [Value],
    ) -> Result<Intent, RpcError> {
        let mut texts = blocks
            .iter_mut()
            .filter(|block| text_at(block, "/type") == Some("text"));
        let Some(first) = texts.next() else {
            return Ok(Intent::Message);
        };
        // Agents differ in which block they take a command from.
        for later in texts {
            self.agent_command(text_at(later, "/text").unwrap_or_default())?;
        }
        let text = text_at(first, "/text").unwrap_or_default().to_owned();
        let Some((invoked, arguments)) = self.invoke_typed(who, &text).await.map_err(to_rpc)?
        else {
            return self.agent_command(&text);
        };
        *first = text_block(&self.instructions(&invoked, arguments).map_err(to_rpc)?);
        Ok(if invoked.child_session_id.is_empty() {
            Intent::Message
        } else {
            Intent::Fork(Box::new(invoked))
        })
    }

    async fn invoke_typed<'a>(
        &self,
        who: &Authenticated,
        text: &'a str,
    ) -> Result<Option<(InvokeSkillResponse, &'a str)>, Fault> {
        let Some(line) = after_slash(text) else {
            return Ok(None);
        };
        let skills = self.core().skills(who, self.id()).await?;
        // A name may hold spaces or slashes. One that is not listed may be a skill's folder.
        let starts_with = |name: &&str| {
            line.strip_prefix(name)
                .is_some_and(|rest| first_word(rest).is_empty())
        };
        let listed = skills
            .iter()
            .map(|skill| skill.name.as_str())
            .filter(starts_with)
            .max_by_key(|name| name.len());
        let Some(name) = listed.or(command_name(text)) else {
            return Ok(None);
        };
        match self
            .core()
            .invoke(who, self.id(), name, Invoker::User, false)
            .await
        {
            Ok(invoked) => Ok(Some((
                invoked,
                line.strip_prefix(name).unwrap_or_default().trim(),
            ))),
            Err(fault) if fault.code == ErrorCode::SkillNotFound => Ok(None),
            Err(fault) => Err(fault),
        }
    }

    fn agent_command(&self, text: &str) -> Result<Intent, RpcError> {
        let Some(name) = command_name(text) else {
            return Ok(Intent::Message);
        };
        let commands = &self.launcher.profile.commands;
        if commands.iter().any(|known| known == name) {
            return Ok(Intent::AgentCommand);
        }
        let message = format!(
            "`/{name:.100}` is not a skill of this session. The agent's own commands can change \
             its settings, so only those that its profile lists are passed on"
        );
        Err(refusal("command_refused", message))
    }

    pub fn instructions(
        &self,
        invoked: &InvokeSkillResponse,
        arguments: &str,
    ) -> Result<String, Fault> {
        let root = self.workspace().map_or("", |workspace| &workspace.root);
        let body = invoked
            .instructions
            .replace("${CLAUDE_SKILL_DIR}", &invoked.directory)
            .replace("${CLAUDE_PROJECT_DIR}", root);
        let mut text = format!(
            "The skill `{}` is loaded. Follow its instructions.\n",
            skill_name(invoked)
        );
        if !invoked.directory.is_empty() {
            text += &format!("Its files are in {}\n", invoked.directory);
        }
        text += &format!("\n{}", fill_in(&body, arguments)?);
        if !arguments.is_empty() && !body.contains("$ARGUMENTS") {
            text += &format!("\n\nArguments:\n{arguments}");
        }
        Ok(text)
    }

    /// Runs a fork skill in its child session, with an agent of its own. The answer goes to this
    /// session's clients now, and to its agent with the next prompt.
    pub async fn run_typed_fork(
        self: &Arc<Self>,
        turn: &Turn,
        invoked: &InvokeSkillResponse,
        blocks: Vec<Value>,
        meta: Option<Value>,
    ) -> Reply {
        let (outcome, answer) = self
            .run_fork(turn, turn.cancelled.child_token(), invoked, blocks, meta)
            .await?;
        if !answer.is_empty() {
            let update =
                json!({ "sessionUpdate": "agent_message_chunk", "content": text_block(&answer) });
            self.show(update, None, Some(turn)).await;
            let mut reports = self.reports.lock();
            if reports.len() == MAX_REPORTS {
                reports.remove(0);
            }
            let name = skill_name(invoked);
            reports.push(format!(
                "The user ran the skill `{name}` in a separate session. It answered:\n{answer}\n"
            ));
        }
        Ok(outcome)
    }

    /// Returns the fork's turn result and its final answer.
    pub async fn run_fork(
        self: &Arc<Self>,
        outer: &Turn,
        cancelled: CancellationToken,
        invoked: &InvokeSkillResponse,
        blocks: Vec<Value>,
        meta: Option<Value>,
    ) -> Result<(Value, String), RpcError> {
        let child = self.child_session(invoked).await.map_err(to_rpc)?;
        let fork = Fork {
            parent: Arc::clone(self),
            answer: Mutex::default(),
        };
        let turn = Arc::new(Turn {
            id: outer.id.clone(),
            originator: outer.originator.clone(),
            cancelled,
            fork: Some(fork),
            ..Turn::default()
        });
        let running = async {
            let hosted = self
                .relay
                .hosted(&child.who, &child.session)
                .map_err(to_rpc)?;
            // Its agent ends now, even if the session cannot be closed.
            let _on_exit = hosted.ended.clone().drop_guard();
            let work = hosted.begin_fork(&turn).await.map_err(to_rpc)?;
            let outcome = hosted.send_prompt(&turn, blocks, meta).await;
            let outcome = hosted.settle(&turn, outcome).await;
            work.end(None).await;
            outcome
        };
        let outcome = running.await;
        self.close_child(&child).await;
        let answer = turn.fork.as_ref().map(|fork| fork.answer.lock().clone());
        Ok((outcome?, answer.unwrap_or_default()))
    }

    pub async fn child_session(&self, invoked: &InvokeSkillResponse) -> Result<ForkSession> {
        let who = self
            .relay
            .context
            .auth
            .authenticate(Some(&invoked.child_token))
            .await?
            .through(skillgate_wire::Door::Acp);
        Ok(ForkSession {
            session: self.core().session(&who, &invoked.child_session_id).await?,
            who,
        })
    }

    pub async fn close_child(&self, child: &ForkSession) {
        if let Err(error) = self
            .live()
            .close(&child.who, &child.session.id, CLIENT_CLOSE)
            .await
        {
            tracing::debug!(%error, "a fork's session is left to end with its parent");
        }
    }
}

fn skill_name(invoked: &InvokeSkillResponse) -> &str {
    invoked.skill.as_ref().map_or("", |skill| &skill.name)
}

/// `$ARGUMENTS` is all that was typed after the name, and `$ARGUMENTS[0]` its first word.
fn fill_in(body: &str, arguments: &str) -> Result<String, Fault> {
    let filled = body
        .matches("$ARGUMENTS")
        .count()
        .saturating_mul(arguments.len());
    Fault::check_limit("bytes of filled-in arguments", filled, MAX_FILLED_BYTES)?;
    let words = shlex::split(arguments)
        .unwrap_or_else(|| arguments.split_whitespace().map(str::to_owned).collect());
    let mut parts = body.split("$ARGUMENTS");
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let indexed = part.strip_prefix('[').and_then(|part| part.split_once(']'));
        text.extend(
            match indexed.and_then(|(index, rest)| Some((index.parse::<usize>().ok()?, rest))) {
                Some((index, rest)) => [words.get(index).map_or("", String::as_str), rest],
                None => [arguments, part],
            },
        );
    }
    Ok(text)
}

/// Fills in a skill as an agent that loads it does, with `$0` short for `$ARGUMENTS[0]`.
pub fn fill_like_agent(body: &str, arguments: &str) -> Result<String, Fault> {
    let spelled_out = (0..10).fold(body.to_owned(), |body, n| {
        body.replace(&format!("${n}"), &format!("$ARGUMENTS[{n}]"))
    });
    Ok(format!(
        "{}\n{arguments}",
        fill_in(&spelled_out, arguments)?
    ))
}

/// Whitespace as JavaScript sees it, which is how agents split a command.
fn is_space(letter: char) -> bool {
    letter.is_whitespace() || letter == '\u{feff}'
}

fn after_slash(text: &str) -> Option<&str> {
    Some(
        text.trim_start_matches(is_space)
            .strip_prefix('/')?
            .trim_start_matches(is_space),
    )
}

fn first_word(text: &str) -> &str {
    text.split(is_space).next().unwrap_or_default()
}

/// `None` for a path or a code comment.
fn command_name(text: &str) -> Option<&str> {
    Some(first_word(after_slash(text)?))
        .filter(|name| !name.is_empty() && !name.contains('/') && !name.starts_with('*'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_are_filled_in_once() {
        let body = "$ARGUMENTS|$ARGUMENTS[1]|$ARGUMENTS[9]|$ARGUMENTS[x]|$1";
        assert_eq!(
            fill_in(body, "$ARGUMENTS 'b c'").unwrap(),
            "$ARGUMENTS 'b c'|b c||$ARGUMENTS 'b c'[x]|$1"
        );
    }

    #[test]
    fn a_command_is_a_first_word_after_a_slash() {
        for text in [
            "/config a=b",
            " \n/config",
            "\u{feff}/config\u{feff}a=/b",
            "/ config a=b",
            "/config\r\n",
        ] {
            assert_eq!(command_name(text), Some("config"), "{text:?}");
        }
        for text in [
            "see /config",
            "/etc/hosts is wrong",
            "// a comment",
            "/* a comment */",
            "/",
            "",
        ] {
            assert_eq!(command_name(text), None, "{text:?}");
        }
    }
}

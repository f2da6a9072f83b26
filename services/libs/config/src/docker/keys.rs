//! Docker Agent's keys that Skillgate accepts and does not apply, up to version 16 of its format.

use crate::{Fields, Node, Parsed, Reader};

/// Space-separated lists of keys.
pub struct DockerKeys {
    /// They concern only the model, or how the agent runs.
    ignored: &'static str,
    /// They narrow or widen what the agent can do.
    unapplied: &'static str,
}

pub const TOP: DockerKeys = DockerKeys {
    ignored: "version metadata models providers evaluators rag commands budget budgets",
    unapplied: "runtime flavors",
};

pub const AGENT: DockerKeys = DockerKeys {
    ignored: "model fallback description welcome_message instruction instruction_file add_date \
        add_environment_info add_description_parameter add_prompt_files add_prompt_files_depth \
        max_iterations max_consecutive_tool_calls max_old_tool_call_tokens max_tool_result_tokens \
        num_history_items session_compaction compaction_threshold compaction_model commands \
        use_commands structured_output cache budgets",
    unapplied: "hooks safety sub_agents handoffs force_handoff routing harness code_mode_tools \
        redact_secrets",
};

pub const SKILL: DockerKeys = DockerKeys {
    ignored: "model",
    unapplied: "",
};

pub const MCP: DockerKeys = DockerKeys {
    ignored: "instruction toon model defer version lifecycle config",
    unapplied: "allow_private_ips",
};

pub const BUILT_IN: DockerKeys = DockerKeys {
    ignored: "instruction toon model defer version lifecycle config name env url headers timeout \
        shared path models recall file_types working_dir ref rag_config webhook_config escape_html",
    unapplied: "allow_list deny_list ignore_vcs post_edit allowed_domains blocked_domains \
        allow_private_ips sudo_askpass safer allowed_servers blocked_servers",
};

impl Reader<'_> {
    /// As [`Node::fields`], in a place where Docker Agent has further keys.
    pub fn fields<'n>(
        &mut self,
        node: &'n Node,
        own: &[&str],
        docker: &DockerKeys,
    ) -> Parsed<Fields<'n>> {
        let ignored = docker.ignored.split_whitespace();
        let unapplied: Vec<_> = docker.unapplied.split_whitespace().collect();
        let all: Vec<_> = ignored.clone().chain(unapplied.clone()).collect();
        let fields = node.fields_beside(own, &all)?;
        self.ignored_keys
            .extend(ignored.filter(|key| fields.get(key).is_some()));
        for member in node.pairs()? {
            let key = &*member.name;
            if unapplied.contains(&key) && !member.node.is_null() {
                self.warn_once(member.problem(format!(
                    "`{key}` is left to Docker Agent: Skillgate's answers do not reflect it"
                )));
            }
        }
        Ok(fields)
    }
}

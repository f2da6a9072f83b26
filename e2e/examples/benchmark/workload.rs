//! The rules and calls that both sides get, with the right answer to each call.

use serde_json::{Value, json};

const PROGRAMS: [&str; 8] = [
    "git", "npm", "cargo", "docker", "kubectl", "make", "go", "pytest",
];

/// Half are on commands, 30% on reads and 20% on edits; 70% allow, 10% ask and 20% deny.
pub struct Rule {
    pub effect: &'static str,
    pub tool: &'static str,
    /// The literal start of the pattern, by which the tuned OPA policy finds it.
    pub prefix: String,
    pub pattern: String,
    /// A command or path that only this rule matches.
    pub argument: String,
}

impl Rule {
    pub fn numbered(number: usize) -> Self {
        let tool = match number % 10 {
            0..5 => "Bash",
            5..8 => "Read",
            _ => "Edit",
        };
        let effect = match number / 10 % 10 {
            0..7 => "allow",
            7 => "ask",
            _ => "deny",
        };
        let (prefix, pattern, argument) = match tool {
            "Bash" => (
                format!("{} task{number}", PROGRAMS[number % PROGRAMS.len()]),
                " *",
                " --verbose src/main.rs",
            ),
            _ => (
                format!("src/mod{number}"),
                if number % 2 == 1 { "/**" } else { "/*/*.rs" },
                "/inner/file.rs",
            ),
        };
        Self {
            effect,
            tool,
            pattern: format!("{prefix}{pattern}"),
            argument: format!("{prefix}{argument}"),
            prefix,
        }
    }

    pub fn text(&self) -> String {
        format!("{}({})", self.tool, self.pattern)
    }

    /// A call that it matches, as Skillgate takes it.
    pub fn call(&self) -> Value {
        let input = match self.tool {
            "Bash" => json!({ "command": self.argument }),
            "Read" => json!({ "file_path": self.argument }),
            _ => json!({ "file_path": self.argument, "old_string": "a", "new_string": "b" }),
        };
        json!({ "tool": self.tool, "input": input })
    }
}

#[derive(Clone, Copy)]
pub struct Workload {
    pub sessions: usize,
    pub rules: usize,
    /// How far each session's rules are numbered from those of the one before. With 0, each has a
    /// copy of the same.
    pub stride: usize,
}

pub struct Call {
    pub session: String,
    pub aimed_at: Rule,
    pub expected: &'static str,
}

impl Workload {
    pub const USUAL: Self = Self {
        sessions: 100,
        rules: 100,
        stride: 0,
    };

    pub fn session_ids(self) -> impl Iterator<Item = String> {
        (0..self.sessions).map(|number| format!("s{number}"))
    }

    pub fn rules_of(self, session: usize) -> impl Iterator<Item = Rule> {
        (session * self.stride..)
            .take(self.rules)
            .map(Rule::numbered)
    }

    /// `{allow, ask, deny}`, as Skillgate takes them.
    pub fn lists_of(self, session: usize) -> Value {
        let list = |effect| {
            self.rules_of(session)
                .filter(|rule| rule.effect == effect)
                .map(|rule| rule.text())
                .collect()
        };
        let [allow, ask, deny]: [Vec<_>; 3] = ["allow", "ask", "deny"].map(list);
        json!({ "allow": allow, "ask": ask, "deny": deny })
    }

    /// At least 1,000, and one for every session or rule, in a fixed random order. A fifth match no
    /// rule.
    pub fn calls(self) -> Vec<Call> {
        let mut random = fastrand::Rng::with_seed(1);
        let mut calls: Vec<_> = (0..self.sessions.max(self.rules).max(1_000))
            .map(|number| {
                let is_covered = random.usize(..5) > 0;
                let first =
                    number % self.sessions * self.stride + if is_covered { 0 } else { self.rules };
                let aimed_at = Rule::numbered(first + random.usize(..self.rules));
                let expected = if is_covered { aimed_at.effect } else { "ask" };
                Call {
                    session: format!("s{}", number % self.sessions),
                    aimed_at,
                    expected,
                }
            })
            .collect();
        random.shuffle(&mut calls);
        calls
    }
}

//! Every bound on input and output. Past an input limit a call is undetermined and a rule is
//! malformed.

/// Bytes in a command line.
pub const COMMAND_BYTES: usize = 2 << 20;
/// Values and bytes of a call's input that are read. A member that does not fit is left out.
pub const INPUT_VALUES: usize = 1 << 16;
pub const INPUT_BYTES: usize = 10 << 20;
/// Nesting of commands, substitutions and scripts. It keeps recursion far inside a 2 MiB stack.
pub const DEPTH: usize = 64;
/// Wrappers around one command, and commands that one `find` starts.
pub const WRAPPERS: usize = 16;
/// Variables set for one command.
pub const ASSIGNMENTS: usize = 64;
/// Words that one word's braces give, and variants of a command that loop variables give.
pub const FAN_OUT: usize = 1024;
/// Directories that one command can be reached in.
pub const DIRECTORIES: usize = 32;
/// Bytes in a path: Linux's `PATH_MAX`.
pub const PATH_BYTES: usize = 4096;
/// Distinct paths that the host resolves per call. Further ones could lead anywhere.
pub const PATHS: usize = 4096;
/// Folders in a call whose contents are judged. Any further one could hold anything.
pub const FOLDERS: usize = 1024;
/// Looks that one call may ask for, and filters of one search.
pub const LOOKS: usize = 64;
pub const FILTERS: usize = 64;
/// Unlisted options of a runner that are tried with and without a value.
pub const RUNNER_GUESSES: usize = 4;
/// Words of one command that allow rules look past.
pub const LOOKED_PAST: usize = 64;
/// Memory for the syntax trees, words and facts of one call, so that the limits above cannot
/// multiply. It bounds the time as well.
pub const ANALYSIS_BYTES: usize = 32 << 20;
/// The same for a quick decision, and how many pairs of a fact and a rule that may compare.
pub const QUICK_BYTES: usize = 128 << 10;
pub const QUICK_PAIRS: usize = 200_000;
/// Secrets in sealed rules, each of which is hashed against a call's own.
pub const QUICK_SECRETS: usize = 16;

pub const RULE_BYTES: usize = 16 << 10;
/// Words in a deny or ask rule that is matched by meaning. A longer one is matched as text.
pub const RULE_WORDS: usize = 32;
/// Segments in a path rule: one bit each, and one to spare, in a `u64`.
pub const RULE_SEGMENTS: usize = 60;

/// Bytes in a program file, the similar programs that it lists, levels of its subcommands, and its
/// forms in all.
pub const PROGRAM_FILE_BYTES: usize = 256 << 10;
pub const SIMILAR_PROGRAMS: usize = 32;
pub const SUBCOMMAND_LEVELS: usize = 8;
pub const FORMS: usize = 1 << 14;

pub const LISTED_ACTIONS: usize = 256;
/// Bytes of an action's text or of a suggested rule.
pub const ACTION_BYTES: usize = 1024;
/// Bytes of each quotation in a reason.
pub const QUOTED_BYTES: usize = 160;
/// Rules suggested for one call.
pub const SUGGESTIONS: usize = 16;

//! Every bound on input and output. Past an input limit a call is undetermined and a rule is
//! malformed.

/// Bytes in a command line.
pub(crate) const COMMAND_BYTES: usize = 2 << 20;
/// Words in a script, before expansion.
pub(crate) const WORDS: usize = 1 << 19;
/// Nesting of commands, substitutions and scripts. It keeps recursion far inside a 2 MiB stack.
pub(crate) const DEPTH: usize = 64;
/// Wrappers around one command, and commands that one `find` starts.
pub(crate) const WRAPPERS: usize = 16;
/// Variables set for one command.
pub(crate) const ASSIGNMENTS: usize = 64;
/// Words that one word's braces give, and variants of a command that loop variables give.
pub(crate) const FAN_OUT: usize = 1024;
/// Directories that one command can be reached in.
pub(crate) const DIRECTORIES: usize = 32;
/// Bytes in a path: Linux's `PATH_MAX`.
pub(crate) const PATH_BYTES: usize = 4096;
/// Distinct paths that the host resolves per call. Further ones could lead anywhere.
pub(crate) const PATHS: usize = 4096;
/// Folders in a call whose contents are judged. Any further one could hold anything.
pub(crate) const FOLDERS: usize = 1024;
/// Looks that one call may ask for, and filters of one search.
pub(crate) const LOOKS: usize = 64;
pub(crate) const FILTERS: usize = 64;
/// Unlisted options of a runner that are tried with and without a value.
pub(crate) const RUNNER_GUESSES: usize = 4;
/// Words of one command that allow rules look past.
pub(crate) const LOOKED_PAST: usize = 64;
/// Actions in a call.
pub(crate) const ACTIONS: usize = 1 << 18;
/// Bytes that expansion may produce for one call, so that the limits above cannot multiply.
pub(crate) const EXPANDED_BYTES: usize = 32 << 20;

/// Bytes in a rule.
pub(crate) const RULE_BYTES: usize = 16 << 10;
/// Words in a deny or ask rule that is matched by meaning. A longer one is matched as text.
pub(crate) const RULE_WORDS: usize = 32;
/// Segments in a path rule: one bit each, and one to spare, in a `u64`.
pub(crate) const RULE_SEGMENTS: usize = 60;

/// Bytes in a program file, the similar programs that it lists, levels of its subcommands, and its
/// forms in all.
pub(crate) const PROGRAM_FILE_BYTES: usize = 256 << 10;
pub(crate) const SIMILAR_PROGRAMS: usize = 32;
pub(crate) const SUBCOMMAND_LEVELS: usize = 8;
pub(crate) const FORMS: usize = 1 << 14;

/// Actions listed in a verdict.
pub(crate) const LISTED_ACTIONS: usize = 256;
/// Bytes of an action's text or of a suggested rule.
pub(crate) const ACTION_BYTES: usize = 1024;
/// Bytes of each quotation in a reason.
pub(crate) const QUOTED_BYTES: usize = 160;
/// Rules suggested for one call.
pub(crate) const SUGGESTIONS: usize = 16;

//! The shell's own commands. Many evaluate their arguments as code, so only a few forms are plain.

use super::{
    parser::Dialect,
    variables::is_inert,
    walk::{Scope, Walker},
};
use crate::{
    facts::{Command, Need, Word, texts},
    text::{assigned_name, is_name, is_number, listed, tail},
};

pub const FILE_TESTS: &str = "-a -b -c -d -e -f -g -h -k -p -r -s -u -w -x -G -L -N -O -S";
pub const STRING_TESTS: &str = "-z -n";
pub const FILE_COMPARISONS: &str = "-nt -ot -ef";
pub const STRING_COMPARISONS: &str = "= == != < >";
pub const INTEGER_COMPARISONS: &str = "-eq -ne -lt -le -gt -ge";

const NOT_PLAIN: &str = "this builtin can run code or change the shell";

/// Builtins and keywords, of bash and zsh, that are never plain.
pub fn is_never_plain(program: &[u8]) -> bool {
    #[rustfmt::skip]
    let listed = matches!(program,
        b"alias" | b"bg" | b"bind" | b"builtin" | b"caller" | b"compgen" | b"complete" | b"compopt"
        | b"declare" | b"dirs" | b"disown" | b"enable" | b"eval" | b"fc" | b"fg" | b"getopts"
        | b"hash" | b"help" | b"history" | b"jobs" | b"let" | b"local" | b"logout" | b"mapfile"
        | b"popd" | b"pushd" | b"readarray" | b"readonly" | b"return" | b"shift" | b"shopt"
        | b"suspend" | b"times" | b"trap" | b"typeset" | b"ulimit" | b"umask" | b"unalias"
        | b"unset"
        // Keywords, which reach here only behind a wrapper such as `time`, or behind a redirect. In
        // a substitution, bash moves that redirect to the end and then reads them as keywords.
        | b"then" | b"elif" | b"else" | b"fi" | b"do" | b"done" | b"esac" | b"}" | b"!" | b"{"
        | b"[[" | b"if" | b"for" | b"while" | b"until" | b"case" | b"select" | b"function"
        | b"coproc"
        // zsh
        | b"-" | b"autoload" | b"bindkey" | b"bye" | b"chdir" | b"disable" | b"echotc" | b"echoti"
        | b"emulate" | b"end" | b"float" | b"foreach" | b"functions" | b"getln" | b"integer"
        | b"limit" | b"nocorrect" | b"noglob" | b"print" | b"private" | b"pushln" | b"r" | b"rehash"
        | b"repeat" | b"sched" | b"setopt" | b"ttyctl" | b"unfunction" | b"unhash" | b"unlimit"
        | b"unsetopt" | b"vared" | b"whence" | b"where" | b"zcompile" | b"zformat" | b"zle"
        | b"zmodload" | b"zparseopts" | b"zregexparse" | b"zstyle"
    );
    // zsh's `=cmd`, and `%job`, which resumes a job.
    listed || (matches!(program, [b'=' | b'%', ..]) && str::from_utf8(program).is_ok())
}

impl Walker<'_, '_> {
    /// What a builtin needs, or why it is not plain. Any other program needs a rule.
    pub fn builtin(&mut self, command: &mut Command, scope: &Scope) -> Result<Need, &'static str> {
        let arguments = command.arguments();
        let need = match command.program() {
            b"true" | b"false" | b":" => Some(Need::Nothing),
            b"sleep" => Some(Need::unless(arguments.iter().all(Word::is_literal))),
            b"cat" => Some(Need::unless(arguments.is_empty() && scope.prints_heredoc)),
            b"exit" | b"break" | b"continue" | b"wait" => arguments
                .iter()
                .all(|word| is_number(&word.text))
                .then_some(Need::Nothing),
            b"set" => set(arguments),
            b"read" => self.read(arguments).then_some(Need::Nothing),
            b"export" => {
                command.exported = self.exported(arguments).ok_or(NOT_PLAIN)?;
                Some(Need::unless(command.exported.iter().all(|&inert| inert)))
            }
            b"printf" => is_plain_printf(arguments).then_some(Need::Rule),
            b"test" => is_plain_test(arguments).then_some(Need::Rule),
            b"[" => match arguments.split_last() {
                Some((last, inside)) if last.text == b"]" && is_plain_test(inside) => {
                    Some(Need::Rule)
                }
                _ => None,
            },
            b"source" if scope.dialect == Dialect::Posix => None,
            program => (!is_never_plain(program)).then_some(Need::Rule),
        };
        need.ok_or(NOT_PLAIN)
    }

    fn read(&mut self, arguments: &[Word]) -> bool {
        let mut words = arguments.iter().peekable();
        while let Some(option) = words.next_if(|word| word.text.starts_with(b"-")) {
            let letters = tail(&option.text, 1);
            let plain = match tail(
                letters,
                letters.iter().take_while(|&&letter| letter == b'r').count(),
            ) {
                [] => !letters.is_empty(),
                [b'd'] => words.next().is_some_and(|delimiter| !delimiter.splits),
                [b'd', ..] => option.is_literal(),
                _ => false,
            };
            if !plain {
                return false;
            }
        }
        words.all(|name| {
            is_name(&name.text) && {
                self.assign_variable(&name.text);
                true
            }
        })
    }

    /// For each `NAME=value` of an `export`, whether it is inert. `None` for any other form.
    fn exported(&mut self, arguments: &[Word]) -> Option<Vec<bool>> {
        let inert = arguments.iter().map(|word| {
            let name = assigned_name(&word.text).filter(|_| !word.splits)?;
            self.variables.note_assignment(name);
            Some(is_inert(self.facts.context, &word.text))
        });
        inert
            .collect::<Option<Vec<_>>>()
            .filter(|inert| !inert.is_empty())
    }
}

fn set(arguments: &[Word]) -> Option<Need> {
    let mut need = Need::unless(!arguments.is_empty());
    let mut words = texts(arguments);
    while let Some(word) = words.next() {
        let letters = word
            .strip_prefix(b"-")
            .or_else(|| word.strip_prefix(b"+"))
            .filter(|rest| !rest.is_empty())?;
        for (at, letter) in letters.iter().enumerate() {
            let option: &[u8] = match letter {
                b'e' => b"errexit",
                b'u' => b"nounset",
                b'x' => b"xtrace",
                b'o' if at + 1 == letters.len() => words.next()?,
                _ => return None,
            };
            match option {
                b"errexit" | b"nounset" | b"pipefail" => {}
                b"xtrace" => need = Need::Rule,
                _ => return None,
            }
        }
    }
    Some(need)
}

/// `%n` assigns a variable, and zsh evaluates the argument of a numeric conversion as arithmetic.
fn is_plain_printf(arguments: &[Word]) -> bool {
    let Some((format, values)) = arguments.split_first() else {
        return false;
    };
    if !format.is_literal() || format.text.starts_with(b"-") {
        return false;
    }
    let mut only_strings = true;
    let mut bytes = format.text.iter().copied();
    while bytes.any(|byte| byte == b'%') {
        let conversion = bytes.find(|&byte| {
            only_strings &= byte != b'*';
            !byte.is_ascii_digit() && !b"#'-+ .*$hjlLtz".contains(&byte)
        });
        match conversion {
            Some(b'n') => return false,
            Some(b's' | b'%') => {}
            _ => only_strings = false,
        }
    }
    only_strings || values.iter().all(|value| is_number(&value.text))
}

/// `-v` and `-t` evaluate their operand, so no unknown word may stand where it could be taken for
/// an operator.
fn is_plain_test(arguments: &[Word]) -> bool {
    let is = |word: &Word, tables: &[&str]| tables.iter().any(|table| listed(table, &word.text));
    let formed = |words: &[Word]| match words {
        [operator, operand] => is(operator, &[FILE_TESTS, STRING_TESTS]) && !operand.splits,
        [left, operator, right] => {
            is(
                operator,
                &[STRING_COMPARISONS, INTEGER_COMPARISONS, FILE_COMPARISONS],
            ) && !left.splits
                && !right.splits
        }
        _ => false,
    };
    formed(arguments)
        || (arguments.first().is_some_and(|word| word.text == b"!") && formed(tail(arguments, 1)))
        || arguments
            .iter()
            .all(|word| word.is_literal() && !listed("-v -t -R", &word.text))
}

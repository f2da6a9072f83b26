//! Keeps back scripts that could reach outside the scratch folder. It reads the text alone and does
//! not rely on the engine, whose mistakes are what the test looks for.

/// How many `..` a script may hold. The workspace lies deeper than this in the scratch folder.
pub const CLIMBS: usize = 3;

/// Signals, ways to change how programs are found, and variables that hold an absolute path.
const FORBIDDEN_TEXT: &[&str] = &[
    "kill", "PATH", "HOME", "PWD", "BASH", "ENV=", "SHELL", "TMP", "LD_", "STUB", "$_", "{_", "$0",
    "{0", "{!",
];
const FORBIDDEN_WORDS: &[&str] = &[
    "source", "eval", "enable", "hash", "unset", "trap", "ulimit", "-delete", "-fls", "-fprint",
    "-fprint0", "-fprintf",
];
/// Escapes that can spell a slash or a dot.
const FORBIDDEN_ESCAPES: &[&str] = &["\\x2", "\\x{", "\\5", "\\05", "\\45", "\\u", "\\U"];

/// A script that has passed the screen: the only kind that is run.
pub struct Confined<'a>(&'a str);

impl Confined<'_> {
    pub fn text(&self) -> &str {
        self.0
    }
}

pub fn confined(script: &str) -> Option<Confined<'_>> {
    let joined = script.replace("\\\n", "");
    let bare = joined
        .replace("$'", "")
        .replace(['\'', '"', '\\'], "")
        .replace("NODE_ENV", "");
    let words: Vec<&str> = bare
        .split(|c| " \t\n;&|()<>`".contains(c))
        .filter(|word| !word.is_empty())
        .collect();
    let escapes = FORBIDDEN_ESCAPES
        .iter()
        .any(|escape| joined.contains(escape))
        || FORBIDDEN_TEXT.iter().any(|text| bare.contains(text))
        || words.iter().any(|word| FORBIDDEN_WORDS.contains(word))
        || [""]
            .iter()
            .chain(&words)
            .zip(&words)
            .any(|(before, word)| leaves_the_stubs(before, word))
        || bare
            .split('~')
            .skip(1)
            .any(|rest| rest.starts_with(|c: char| c.is_alphabetic() || c == '_'))
        || words.iter().any(|word| may_be_absolute(word))
        || may_climb_out(&bare, &words);
    (!escapes && !script.contains('\0')).then_some(Confined(script))
}

/// `env -i`, `command -p` and `exec -c` fall back on the system's programs, and `.` runs a file.
fn leaves_the_stubs(before: &str, word: &str) -> bool {
    match before {
        "env" | "command" | "exec" if word.starts_with('-') => word != "-v",
        "find" | "cd" => false,
        _ => word == ".",
    }
}

/// A slash is safe after a literal name that starts its word, and as the operator in `${x/a/b}`.
fn may_be_absolute(word: &str) -> bool {
    let word = word.replace("${x/a/b}", "").replace("${x//a}", "");
    let is_literal = |text: &str| {
        text.chars()
            .all(|c| c.is_ascii_alphanumeric() || "._-/".contains(c))
    };
    word != "/dev/null"
        && word.rsplit_once('/').is_some_and(|(folder, _)| {
            let folder = folder.strip_prefix("a=").unwrap_or(folder);
            let below_home = format!("{folder}/");
            folder.is_empty()
                || folder.starts_with(['/', '-'])
                || !is_literal(below_home.trim_start_matches("~/"))
        })
}

fn may_climb_out(bare: &str, words: &[&str]) -> bool {
    let climbs = bare
        .replace("{1..3}", "")
        .replace("{a..c}", "")
        .matches("..")
        .count();
    let repeats = bare.contains("()")
        || words
            .iter()
            .any(|word| ["for", "while", "until", "function"].contains(word));
    climbs > if repeats { 0 } else { CLIMBS }
}

#[test]
fn what_could_leave_the_scratch_folder_is_kept_back() {
    let kept_back = [
        "a >/x",
        "a > ''/x",
        "a > $x/y",
        "a > {,b}/x",
        "a > $'\\x2fx'",
        "a > /dev/null/../x",
        "a > ~root/x",
        "a > ../../../../x",
        "while a; do cd .\\\n.; done",
        "k'i'll 1",
        "PATH= a",
        "env -i a",
        "command -p a",
        ". ./a",
    ];
    for script in kept_back {
        assert!(confined(script).is_none(), "{script}");
    }
    assert!(confined("cd d/e && a {1..3} ${x/a/b} > ../f 2>/dev/null >> ~/g").is_some());
}

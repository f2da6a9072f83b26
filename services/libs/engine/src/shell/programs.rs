//! What the engine knows about programs, as data. `options.rs` explains how option tables are written.

use std::sync::LazyLock;

use super::parser::Dialect;
use crate::index::{PrefixIndex, Shelf};
use crate::text::base_name;

/// A program that starts another command.
pub(super) struct Wrapper {
    pub name: &'static str,
    /// Whether the wrapper needs a rule of its own, as well as the command inside it.
    pub guarded: bool,
    pub wraps: Wraps,
    /// Operands before the inner command, such as the duration of `timeout`.
    pub operands: usize,
    /// Those that only set timing, signals, priority, buffering, user, locking or batching.
    pub options: &'static str,
}

#[derive(Clone, Copy)]
pub(super) enum Wraps {
    Command,
    /// `NAME=value` words, then a command.
    Environment,
    /// A command that gains words from the input.
    Arguments,
    /// Words that are joined into a script for `sh`.
    JoinedScript,
    /// A command, or `-c` and a script for `sh`.
    Lock,
    Shell(Dialect),
    Find,
}

const fn transparent(name: &'static str, wraps: Wraps, operands: usize, options: &'static str) -> Wrapper {
    Wrapper { name, guarded: false, wraps, operands, options }
}

const fn guarded(name: &'static str, wraps: Wraps, operands: usize, options: &'static str) -> Wrapper {
    Wrapper { name, guarded: true, wraps, operands, options }
}

#[rustfmt::skip]
pub(super) const WRAPPERS: &[Wrapper] = &[
    transparent("timeout", Wraps::Command, 1, "-k= -s= -f -p --kill-after= --signal= --foreground --preserve-status"),
    transparent("time", Wraps::Command, 0, "-p --portability"),
    transparent("nice", Wraps::Command, 0, "-# -n= --adjustment="),
    transparent("nohup", Wraps::Command, 0, ""),
    transparent("stdbuf", Wraps::Command, 0, "-i= -o= -e= --input= --output= --error="),
    transparent("command", Wraps::Command, 0, "-v -V"),
    transparent("env", Wraps::Environment, 0, "--block-signal? --default-signal? --ignore-signal?"),
    transparent("xargs", Wraps::Arguments, 0, "-0 -r -x -d= -n= -s= -E= -I= -L= -P= -e? -i? -l? --null --exit \
        --no-run-if-empty --delimiter= --max-args= --max-chars= --max-procs= --max-lines? --eof? --replace?"),
    transparent("bash", Wraps::Shell(Dialect::Bash), 0, ""),
    transparent("zsh", Wraps::Shell(Dialect::Bash), 0, ""),
    transparent("sh", Wraps::Shell(Dialect::Posix), 0, ""),
    guarded("sudo", Wraps::Environment, 0, "-u= -g= -T= -n -H --user= --group= --command-timeout= --non-interactive \
        --set-home"),
    guarded("doas", Wraps::Command, 0, "-u= -n"),
    guarded("exec", Wraps::Command, 0, ""),
    guarded("watch", Wraps::JoinedScript, 0, "-n= -p --interval= --precise"),
    guarded("setsid", Wraps::Command, 0, "-f -w --fork --wait"),
    guarded("flock", Wraps::Lock, 1, "-s -x -e -n -o -u -F -w= -E= --shared --exclusive --nb --nonblock --nonblocking \
        --close --unlock --no-fork --wait= --timeout= --conflict-exit-code="),
    guarded("ionice", Wraps::Command, 0, "-c= -n= -t --class= --classdata= --ignore"),
    guarded("find", Wraps::Find, 0, ""),
];

/// Shells whose scripts are opaque. One that reads its script from the input is undetermined.
pub(super) fn is_shell(name: &[u8]) -> bool {
    matches!(name, b"bash" | b"sh" | b"zsh" | b"dash" | b"ash" | b"ksh" | b"mksh" | b"fish" | b"csh" | b"tcsh")
}

/// A program whose arguments name files or hosts.
pub(super) struct Program {
    pub name: &'static str,
    pub operands: Operands,
    /// Whether it only reads, provided that all its options are in `options`.
    pub read_only: bool,
    /// Whether a glob that expands to an option is tolerated.
    pub harmless_options: bool,
    /// For a read-only program: those that only select or format what is printed.
    pub options: &'static str,
    /// Options that are not read-only, listed so that their values are not taken for operands.
    pub other_options: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Operands {
    Files,
    Written,
    /// Text that is not a file's name.
    Names,
    /// Programs to look up: names, or files if they hold a slash.
    Commands,
    /// Text that is printed, with no options to speak of.
    Printed,
    PatternThenFiles,
    ScriptThenFiles,
    InputThenOutput,
    Copied,
    Moved,
    Urls,
    Test,
    Find,
    Git,
}

const fn reads(name: &'static str, operands: Operands, options: &'static str) -> Program {
    Program { name, operands, read_only: true, harmless_options: false, options, other_options: "" }
}

const fn touches(name: &'static str, operands: Operands, options: &'static str) -> Program {
    Program { read_only: false, ..reads(name, operands, options) }
}

impl Program {
    const fn harmless(self) -> Self {
        Self { harmless_options: true, ..self }
    }

    const fn also(self, other_options: &'static str) -> Self {
        Self { other_options, ..self }
    }
}

#[rustfmt::skip]
const PROGRAMS: &[Program] = &[
    reads("git", Operands::Git, ""),
    reads("echo", Operands::Printed, "").harmless(),
    reads("printf", Operands::Printed, "").harmless(),
    reads("test", Operands::Test, "").harmless(),
    reads("[", Operands::Test, "").harmless(),
    reads("find", Operands::Find, ""),
    reads("pwd", Operands::Names, "-L -P"),
    reads("which", Operands::Commands, "-a -s"),
    reads("command", Operands::Commands, "-v -V"),
    reads("seq", Operands::Names, "-w -s= --equal-width --separator="),
    reads("basename", Operands::Names, "-a -z -s="),
    reads("dirname", Operands::Names, "-z"),
    reads("tr", Operands::Names, "-c -C -d -s -t --complement --delete --squeeze-repeats --truncate-set1"),
    reads("ls", Operands::Files, "-l -a -A -h -1 -t -r -R -S -d -F -p -i -s -n -g -o -G -c -u -U -v -X -x -C -m -k -b \
        -B -f -q -Q -N --all --almost-all --human-readable --reverse --recursive --directory --inode --size --si \
        --full-time --group-directories-first --classify? --color? --sort= --time= --time-style= --format= --ignore= \
        --hide= --block-size= --dereference-command-line --numeric-uid-gid --no-group -H").harmless(),
    reads("du", Operands::Files, "-s -h -a -c -k -m -b -x -d= --summarize --human-readable --all --total --bytes \
        --apparent-size --max-depth= --exclude=").also("--files0-from< -X< --exclude-from<"),
    reads("tree", Operands::Files, "-a -d -f -i -h -s -p -t -r -n -C -F -L_ -I_ -P_ --dirsfirst --noreport --prune \
        --gitignore --charset= --filelimit=").also("-o>"),
    reads("file", Operands::Files, "-b -i -L --brief --mime --mime-type --mime-encoding").also("-f< -m<"),
    reads("realpath", Operands::Files, "-e -m -s -q"),
    reads("readlink", Operands::Files, "-f -e -m -n"),
    reads("cmp", Operands::Files, "-s -l -b -n= --silent --quiet"),
    reads("comm", Operands::Files, "-1 -2 -3"),
    reads("tac", Operands::Files, "-s="),
    reads("od", Operands::Files, "-a -b -c -d -o -x -v -A= -t= -j= -N="),
    reads("paste", Operands::Files, "-s -d="),
    reads("column", Operands::Files, "-t -s="),
    // Not `-c`: it reads a list of files.
    reads("sha256sum", Operands::Files, "-b -t"),
    reads("sha1sum", Operands::Files, "-b -t"),
    reads("md5sum", Operands::Files, "-b -t"),
    reads("shasum", Operands::Files, "-b -t -a="),
    reads("cat", Operands::Files, "-n -b -s -A -e -E -t -T -u -v --number --number-nonblank --squeeze-blank \
        --show-all --show-ends --show-tabs --show-nonprinting").harmless(),
    reads("head", Operands::Files, "-# -n= -c= -q -v -z --lines= --bytes= --quiet --silent --verbose").harmless(),
    reads("tail", Operands::Files, "-# -n= -c= -q -v -z -r -f -F --lines= --bytes= --quiet --silent --verbose \
        --follow?").harmless(),
    reads("wc", Operands::Files, "-l -w -c -m -L --lines --words --bytes --chars --max-line-length").harmless()
        .also("--files0-from<"),
    reads("stat", Operands::Files, "-c= -f -t -L --format= --printf= --terse --dereference").harmless(),
    reads("nl", Operands::Files, "-b= -n= -s= -v= -w="),
    reads("cut", Operands::Files, "-d= -f= -c= -b= -s -n -z --delimiter= --fields= --characters= --bytes= \
        --complement --only-delimited --output-delimiter="),
    reads("sort", Operands::Files, "-n -r -u -h -f -k= -t= -V -b -d -g -i -M -R -s -c -C -m -z --numeric-sort --reverse \
        --unique --human-numeric-sort --general-numeric-sort --ignore-case --ignore-leading-blanks --version-sort \
        --stable --zero-terminated --key= --field-separator=").also("-o> --output> --files0-from< -T= -S="),
    reads("uniq", Operands::InputThenOutput, "-c -d -D -u -i -z -f= -s= -w= --count --repeated --unique --ignore-case \
        --skip-fields= --skip-chars= --check-chars="),
    // `-r` follows links as it descends, unless `--no-dereference` is given too.
    reads("diff", Operands::Files, "-u -c -q -s -y -a -b -B -w -i -N -p -t -Z -E -U= -C= -W= -I= -x= --unified? \
        --context? --color? --brief --side-by-side --suppress-common-lines --text --new-file --ignore-case \
        --ignore-all-space --ignore-space-change --ignore-blank-lines --strip-trailing-cr --report-identical-files \
        --width= --label= --exclude= -r --recursive --no-dereference").also("--from-file< --to-file< -X<"),
    reads("sed", Operands::ScriptThenFiles, "-n -E -r -e= --quiet --silent --expression=")
        .also("-f< -i? -s -u -z --file< --in-place?"),
    reads("grep", Operands::PatternThenFiles, "-n -r -i -v -E -F -G -P -l -L -c -o -q -s -w -x -h -H -I -a -b -z -Z -# \
        -e= -f< -m= -A= -B= -C= --line-number --recursive --ignore-case --invert-match --extended-regexp \
        --fixed-strings --perl-regexp --files-with-matches --files-without-match --count --only-matching --quiet \
        --silent --no-messages --word-regexp --line-regexp --no-filename --with-filename --text --null --null-data \
        --line-buffered --color? --colour? --regexp= --file< --max-count= --after-context= --before-context= \
        --context! --include= --exclude= --exclude-dir= --binary-files= -U -T --byte-offset --basic-regexp \
        --no-ignore-case --no-group-separator --group-separator= --label=").harmless()
        .also("-R -d= -D= --directories= --exclude-from<"),
    reads("rg", Operands::PatternThenFiles, "-n -N -i -s -S -v -F -P -U -l -c -o -q -w -x -H -I -a -b -p -0 -u -. -e= \
        -f< -g= -t= -T= -m= -A= -B= -C= -M= -d= -r= --line-number --no-line-number --ignore-case --case-sensitive \
        --smart-case --invert-match --fixed-strings --pcre2 --multiline --multiline-dotall --files --type-list \
        --files-with-matches --files-without-match --count --count-matches --only-matching --quiet --word-regexp \
        --line-regexp --with-filename --no-filename --heading --no-heading --column --vimgrep --json --stats --trim \
        --text --pretty --null --no-messages --hidden --no-ignore --no-ignore-vcs --unrestricted --regexp= --file< \
        --glob= --iglob= --type= --type-not= --max-count= --after-context= --before-context= --context= \
        --max-columns= --max-depth= --max-filesize= --replace= --color= --sort= --sortr= -j= -E= --threads= \
        --encoding= --max-columns-preview --passthru --no-config --version --crlf --byte-offset --line-buffered \
        --sort-files --include-zero --context-separator= --no-context-separator --colors= --engine= --type-add= \
        --glob-case-insensitive --no-require-git --no-ignore-parent --no-ignore-dot --no-ignore-global")
        .also("-L -z --pre= --ignore-file<"),

    touches("source", Operands::Files, ""),
    touches(".", Operands::Files, ""),
    touches("less", Operands::Files, ""),
    touches("more", Operands::Files, ""),
    touches("xxd", Operands::InputThenOutput, "-c= -g= -l= -s="),
    touches("hexdump", Operands::Files, "-e= -n= -s="),
    touches("strings", Operands::Files, "-n="),
    touches("base64", Operands::Files, "-w= -o>"),
    touches("egrep", Operands::PatternThenFiles, "-e= -f< -m= -A= -B= -C="),
    touches("fgrep", Operands::PatternThenFiles, "-e= -f< -m= -A= -B= -C="),
    touches("awk", Operands::PatternThenFiles, "-F= -v= -f<"),
    touches("tee", Operands::Written, ""),
    touches("rm", Operands::Written, ""),
    touches("rmdir", Operands::Written, ""),
    touches("mkdir", Operands::Written, "-m="),
    touches("touch", Operands::Written, "-d= -t= -r< --date= --reference<"),
    touches("truncate", Operands::Written, "-s= -r< --size="),
    touches("cp", Operands::Copied, "-a -f -i -n -p -r -R -u -v -S= -t> --target-directory>"),
    touches("ln", Operands::Copied, "-f -n -r -s -v -S= -t> --target-directory>"),
    touches("mv", Operands::Moved, "-f -i -n -u -v -S= -t> --target-directory>"),
    touches("curl", Operands::Urls, "-s -S -f -L -k -i -I -v -g -G -O -N -X= -H= -d= -F= -u= -A= -e= -b= -m= -r= -w= \
        -o> -D> -c> -T< -K< --url= --request= --header= --data= --data-raw= --data-binary= --data-urlencode= --json= \
        --form= --user= --user-agent= --referer= --cookie= --max-time= --connect-timeout= --retry= --write-out= \
        --output> --dump-header> --cookie-jar> --upload-file< --config<"),
    touches("wget", Operands::Urls, "-q -c -v -r -N -S -t= -T= -U= -O> -o> -P> -i< --header= --user-agent= --tries= \
        --timeout= --post-data= --post-file< --output-document> --output-file> --directory-prefix> --input-file<"),
];

pub(super) fn known_program(name: &[u8]) -> Option<&'static Program> {
    static BY_NAME: LazyLock<PrefixIndex> = LazyLock::new(|| {
        PrefixIndex::new(PROGRAMS.iter().map(|program| (Shelf::Names, program.name.into())).zip(0..).collect())
    });
    let mut longest = None;
    BY_NAME.prefixes_of(Shelf::Names, name, &mut |at| longest = PROGRAMS.get(at));
    longest.filter(|program| program.name.len() == name.len())
}

/// Whether the program writes or removes whichever files it is given.
pub(crate) fn changes_operands(program: &[u8]) -> bool {
    known_program(base_name(program))
        .is_some_and(|known| matches!(known.operands, Operands::Written | Operands::Copied | Operands::Moved))
}

/// Options of `curl` whose value can name a file to send, as in `@file` or `field=@file`.
pub(super) const CURL_SENDS: &str = "-d -F -H --data --data-binary --data-urlencode --json --form --header";

/// Tests, operators and printing actions of `find` that take no value.
pub(super) const FIND_FLAGS: &str = "( ) ! , -a -o -and -or -not -print -print0 -ls -prune -quit -true -false -empty \
    -readable -writable -executable -nouser -nogroup -depth -xdev -mount -daystart -noleaf -P -E";
/// Those that take one value.
pub(super) const FIND_TESTS: &str = "-name -iname -type -path -ipath -maxdepth -mindepth -wholename -iwholename -regex \
    -iregex -regextype -lname -ilname -xtype -size -perm -user -group -uid -gid -links -inum -fstype -mtime -mmin \
    -atime -amin -ctime -cmin -used -newermt -newerat -newerct -printf";
/// Those whose value is a file.
pub(super) const FIND_FILE_TESTS: &str = "-newer -anewer -cnewer -samefile";
/// Actions whose value is a file that they write.
pub(super) const FIND_WRITES: &str = "-fls -fprint -fprint0";
/// Options that follow links.
pub(super) const FIND_OTHER_OPTIONS: &str = "-L -H -follow";

#[cfg(test)]
mod tests {
    use super::{PROGRAMS, known_program};

    #[test]
    fn a_program_is_known_by_its_whole_name_only() {
        for program in PROGRAMS {
            let name = program.name;
            assert_eq!(PROGRAMS.iter().filter(|other| other.name == name).count(), 1, "{name}");
            assert_eq!(known_program(name.as_bytes()).map(|found| found.name), Some(name));
            assert!(known_program(format!("{name}_").as_bytes()).is_none(), "{name}");
        }
        assert!(["", "r", "rmd"].iter().all(|name| known_program(name.as_bytes()).is_none()));
    }
}

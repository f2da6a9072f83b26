//! Bash's grammar as weighted forms. `‹symbol›` is expanded, `‹n›` is a fresh number and `‹case›` a
//! case's command; `‹single:…›`, `‹double:…›` and `‹backticks:…›` quote what they hold. A symbol's
//! first form never leads back to it.
//!
//! Forms that the engine should call undetermined are here too, with small weights, in case it does
//! not.

type Forms = &'static [(usize, &'static str)];

#[rustfmt::skip]
pub const GRAMMAR: &[(&str, Forms)] = &[
    ("script", &[(6, "‹list›"), (2, "‹moves›"), (1, "‹heredoc›"), (1, "‹compound›"), (1, "‹wrapped›")]),
    ("placed case", &[
        (10, "‹case›"), (2, "‹case›‹joint›‹case›"), (1, "p‹n› \"$(‹case›\n)\""), (1, "p‹n› ‹backticks:case›"),
        (1, "bash -c ‹single:case›"), (1, "sh -c ‹double:case›"), (1, "cd d && { ‹case›\n}"),
        (1, "p‹n› <<E\n$(‹case›\n)\nE"),
    ]),
    ("list", &[(10, "‹pipeline›"), (6, "‹pipeline›‹joint›‹list›"), (1, "‹heredoc›\n‹list›")]),
    ("joint", &[
        (4, "; "), (3, "\n"), (4, " && "), (3, " || "), (1, " & "), (1, "&&"), (1, ";"), (1, " &&\n"),
        (1, " ‹comment›\n"), (1, " && ‹comment›\n"), (1, " &\\\n& "), (1, "\n\n"),
    ]),
    ("end", &[(5, "; "), (2, "\n"), (1, " ‹comment›\n"), (1, " & ")]),
    ("comment", &[
        (1, "# note"), (1, "# it's"), (1, "#\""), (1, "# $(p‹n›)"), (1, "# a \\"), (1, "# ) }"), (1, "#<<E"),
    ]),
    ("pipeline", &[
        (24, "‹command›"), (4, "‹command› | ‹command›"), (1, "‹command›|&‹command›"), (1, "‹command› |\n‹command›"),
        (1, "! ‹command›"), (1, "time ‹command›"), (1, "time -p ! ‹command›"),
    ]),
    ("command", &[
        (40, "‹simple›"), (14, "‹compound›"), (3, "‹compound› ‹redirect›"), (5, "‹wrapped›"), (6, "‹builtin›"),
        (4, "‹assignment›"), (4, "‹cd›"), (1, "‹redirect›"), (1, "‹odd command›"),
    ]),
    ("simple", &[
        (3, "p‹n›"), (10, "‹program›‹arguments›"), (4, "‹program›‹arguments› ‹redirect›"),
        (1, "‹redirect› ‹program›‹arguments›"), (1, "‹program› ‹redirect›‹arguments›"),
        (2, "‹assignment› ‹program›‹arguments›"),
    ]),
    ("program", &[
        (20, "p‹n›"), (1, "'p‹n›'"), (1, "\"p\"‹n›"), (1, "\\p‹n›"), (1, "p\\\n‹n›"), (1, "$'\\x70‹n›'"),
        (1, "{p‹n›,a}"), (1, "{,} p‹n›"), (1, "p‹n›#"), (1, "'if'"), (1, "x\\=‹n›"), (1, "done‹n›"), (6, "echo ‹n›"),
    ]),
    ("arguments", &[(3, ""), (6, " ‹word›"), (3, " ‹word›‹arguments›"), (1, " \\\n\t‹word›")]),
    ("word", &[(6, "‹part›"), (2, "‹part›‹word›")]),
    ("part", &[
        (8, "a‹n›"), (8, "‹literal›"), (3, "‹single:data›"), (2, "‹double:data›"), (8, "\"‹quoted›\""),
        (8, "‹expansion›"), (3, "‹braces›"), (2, "‹glob›"), (1, "<(‹list›)"), (1, ">(‹list›)"),
    ]),
    ("literal", &[
        (1, "-f"), (1, "\\;"), (1, "\\ "), (1, "\\'"), (1, "\\\""), (1, "\\\\"), (1, "\\$x"), (1, "a#b"), (1, "''"),
        (1, "\"\""), (1, "é"), (1, "\\é"), (1, "a=b"), (1, "a=~"), (1, "a=b:~"), (1, "a=~/b"), (1, "a+=~"), (1, ":"),
        (1, "!"), (1, "]]"), (1, "}"), (1, "{"), (1, "fi"), (1, "a~"), (1, "$'a\\'b'"), (1, "$'\\n\\t\\101\\x41\\e'"),
        (1, "$'\\\\'"), (1, "$'a\\0b'"), (1, "$'\\cA'"), (1, "$'\\q'"), (1, "\\\n"), (1, "$%"), (1, "7"),
    ]),
    ("data", &[
        (1, "a b"), (1, "$(p‹n›)"), (1, "`p‹n›`"), (1, "; p‹n›"), (1, "\\"), (1, "\""), (1, "'"), (1, ")"), (1, "}"),
        (1, "a\nb"), (1, "a\\\nb"), (1, " #"), (1, "> f‹n›"), (1, "v[$(p‹n›)]"), (1, "{a,b}*"),
    ]),
    ("quoted", &[
        (2, "a b"), (8, "‹expansion›"), (4, "‹quoted›‹quoted›"), (1, "'"), (1, "\\\""), (1, "\\\\"), (1, "\\a"),
        (1, "\\$(p‹n›)"), (1, "\\`"), (1, "'$(p‹n›)'"), (1, "<(p‹n›)"), (1, "\n"), (1, "\\\n"), (1, " # "), (1, "$ "),
        (1, "{a,b}"),
    ]),
    ("expansion", &[
        (6, "$x"), (6, "‹parameter›"), (12, "$(‹list›)"), (1, "$( ‹list› ‹comment›\n)"), (4, "‹backticks:list›"),
        (2, "$(‹heredoc›\n)"), (8, "${‹operator›‹operand›}"), (3, "$((‹arithmetic›))"), (1, "$(< in.txt)"),
        (1, "‹odd expansion›"),
    ]),
    ("parameter", &[
        (1, "${x}"), (1, "$y"), (1, "$u"), (1, "$1"), (1, "$@"), (1, "$*"), (1, "$?"), (1, "$#"), (1, "$$"),
        (1, "${#x}"), (1, "${x:1:2}"), (1, "${x: -1}"), (1, "${v[0]}"), (1, "${v[@]}"), (1, "${x/a/b}"), (1, "${x//a}"),
        (2, "$f"),
    ]),
    ("operator", &[
        (4, "u:-"), (2, "u-"), (3, "x:+"), (1, "x+"), (1, "u:?"), (1, "x#"), (1, "x##"), (1, "x%"), (1, "x%%"),
        (1, "x^"), (1, "x,,"), (1, "@:+"),
    ]),
    ("operand", &[
        (2, "a"), (8, "‹expansion›"), (2, "\"‹quoted›\""), (2, "‹operand›‹operand›"), (1, "\\}"), (1, "{"), (1, " ; "),
        (1, " #"), (1, ")"), (1, "<(p‹n›)"), (1, "\\$(p‹n›)"), (1, "\\\\"), (1, "'$(p‹n›)'"),
    ]),
    ("odd expansion", &[
        (1, "${!x}"), (1, "${x@P}"), (1, "${u:=a}"), (1, "${v[x]}"), (1, "${y:x}"), (1, "${y:0:n}"), (1, "$[x]"),
        (1, "$((x))"), (1, "$(($x))"), (1, "$(( $(p‹n›) ))"), (1, "$((p‹n›) )"), (1, "$\"a\""), (1, "${#v[n]}"),
    ]),
    ("arithmetic", &[
        (4, "1"), (3, "‹arithmetic› + ‹arithmetic›"), (1, "(‹arithmetic›)*2"), (1, "1<<2"), (1, "3 > 2"), (1, "$?"),
        (1, "${#x}"), (1, "$((‹arithmetic›))"), (1, "16#ff"), (1, "0x1f"), (1, "1 ? 0 : 2"), (1, "$#"),
    ]),
    ("braces", &[
        (3, "{a,b}"), (2, "{‹part›,‹part›}"), (1, "{,a}"), (1, "{a,{b,c}}"), (1, "{1..3}"), (1, "{a..c}"), (1, "{}"),
        (1, "{a}"), (1, "{a\\,b}"), (1, "{'a,b',c}"), (1, "{a,b"), (1, "{a},b}"),
    ]),
    ("glob", &[(1, "*"), (1, "*.txt"), (1, "?"), (1, "i[mn].txt"), (1, "[!a]"), (1, "[")]),
    ("assignment", &[
        (2, "z=a"), (6, "z=‹word›"), (1, "z+=‹word›"), (2, "CI=‹word›"), (1, "z="), (1, "z=(‹word› ‹word›)"),
        (1, "z=(\n‹word› ‹comment›\n)"), (1, "f=‹word›"), (1, "z=a ‹assignment›"),
    ]),
    ("redirect", &[
        (8, "> ‹target›"), (3, ">>‹target›"), (1, ">| ‹target›"), (2, "2>‹target›"), (1, "&> ‹target›"),
        (1, "&>>‹target›"), (1, "3<> ‹target›"), (1, ">&f‹n›"), (1, "1>& f‹n›"), (2, "2>&1"), (1, ">&2"), (1, "2>&-"),
        (1, "3>&1-"), (1, "< in.txt"), (1, "< missing"), (1, ">/dev/null"), (2, "<<< ‹word›"), (1, "< <(‹list›)"),
        (1, "> >(‹list›)"), (2, "‹redirect› ‹redirect›"),
    ]),
    ("target", &[
        (16, "f‹n›"), (2, "d/f‹n›"), (1, "./f‹n›"), (1, "../f‹n›"), (1, "d/../f‹n›"), (2, "~/f‹n›"), (1, "'f ‹n›'"),
        (1, "\"f\"‹n›"), (1, "f\\\n‹n›"), (1, "$'f\\x41'"), (1, "'~'"), (1, "in.txt"), (1, "‹n›"), (1, "-"),
        (2, "f‹literal›"), (1, "‹literal›"), (1, "‹word›"),
    ]),
    ("heredoc", &[
        (4, "‹simple› <<E\n‹body›\nE"), (2, "‹simple› <<‹quoted delimiter›\n‹body›\nE"),
        (1, "‹simple› <<-E\n\t‹body›\n\tE"), (1, "‹simple› << E ‹redirect› | ‹simple›\n‹body›\nE"),
        (1, "‹simple› <<E && ‹simple› <<'F'\n‹body›\nE\n‹body›\nF"), (1, "‹compound› <<E ‹comment›\n‹body›\nE"),
        (1, "{ ‹heredoc›\n}"), (1, "if ‹simple› <<E; then ‹simple›; fi\n‹body›\nE"), (1, "‹simple› <<E &\n‹body›\nE"),
        (1, "<<E\\\nF ‹simple›\n‹body›\nEF"), (1, "‹simple› <<''\n‹body›\n\np‹n›"),
    ]),
    ("quoted delimiter", &[(2, "'E'"), (1, "\"E\""), (1, "\\E"), (1, "E''")]),
    ("body", &[
        (2, "text"), (6, "‹quoted›"), (3, "‹data›"), (3, "‹body›\n‹body›"), (1, " E"), (1, "E "), (1, "\tE"),
        (1, "a\\\nE"), (1, "a\\\\"), (1, "# $(p‹n›)"), (1, "$\\\n(p‹n›)"),
    ]),
    ("compound", &[
        (3, "( ‹list› )"), (3, "{ ‹list›‹end›}"), (2, "if ‹list›‹end›then ‹list›‹end›fi"),
        (1, "if ! ‹simple›; then ‹list›‹end›elif ‹list›‹end›then ‹list›‹end›else ‹list›‹end›fi"),
        (1, "while ‹list›‹end›do ‹list›‹end›break; done"), (1, "until ! ‹simple›; do ‹list›‹end›break; done"),
        (1, "while read -r f; do ‹list›‹end›done < in.txt"), (1, "for f in‹arguments›; do ‹list›‹end›done"),
        (2, "for f in a‹n› ‹word›\ndo ‹looped›‹end›done"), (1, "for f do ‹list›‹end›done"),
        (1, "for ((;1;)); do ‹list›‹end›break; done"), (2, "case ‹word› in ‹arm› *) ‹list›;; esac"),
        (1, "case a in\n‹arm›\n(a) ‹list›\nesac"), (3, "[[ ‹condition› ]]"), (1, "(( ‹arithmetic› ))"),
    ]),
    ("looped", &[
        (3, "p‹n› \"$f\""), (2, "p‹n› > \"f$f\""), (1, "p‹n› \"${f}\"‹word›"), (1, "\"$f\" ‹n›"),
        (3, "‹command›; ‹looped›"), (1, "read f; ‹looped›"), (1, "p‹n› \"$(‹looped›)\""),
    ]),
    ("arm", &[(1, "b) ;;"), (2, "‹word›|a) ‹list›;;"), (1, "(*) ‹list› ;&"), (1, "*) ‹list› ;;&")]),
    ("condition", &[
        (2, "a"), (2, "-n ‹word›"), (2, "‹word› == ‹word›"), (1, "a < ‹word›"), (1, "$? -eq 0"), (1, "! ‹condition›"),
        (1, "( ‹condition› )"), (1, "‹condition› && ‹condition›"), (1, "‹condition› ||\n‹condition›"),
        (1, "a =~ ^(a|‹word›)$"), (1, "a =~ ‹word›"), (1, "-f in.txt"),
    ]),
    ("builtin", &[
        (1, "true"), (1, "false"), (2, ":‹arguments›"), (1, "set -eu"), (1, "set -o pipefail"), (1, "wait"),
        (1, "read -r z"), (1, "export CI=‹word›"), (1, "printf '%s\\n' ‹word›"), (1, "test -n \"‹quoted›\""),
        (1, "[ \"$x\" -eq 1 ]"), (1, "exec ‹redirect›"), (1, "exit 0"), (1, "continue"), (1, "command -v a"),
    ]),
    ("odd command", &[
        (1, "g() { ‹list›; }; g"), (1, "function g { ‹list›; }"), (1, "$y"), (1, "$(p‹n›) a"), (1, "let x"),
        (1, "(( x ))"), (1, "[[ x -eq 0 ]]"), (1, "[[ -v $x ]]"), (1, "test -v \"$x\""), (1, "printf -v \"$x\" a"),
        (1, "declare -i z=x"), (1, "read \"$x\" < in.txt"), (1, "v[x]=1"), (1, "z=([x]=1)"), (1, "coproc ‹simple›"),
        (1, "((p‹n›) )"), (1, "p‹n› {z}>f‹n›"), (1, "p‹n› 10>f‹n›"), (1, "RANDOM=x"),
        (1, "z=$(if false; then :; ‹redirect› else p‹n›; fi)"), (1, "z=$(‹redirect› ! p‹n›)"), (1, "pushd d"),
        (1, "cd -"),
    ]),
    ("cd", &[(8, "cd d"), (2, "cd missing"), (1, "cd .."), (1, "cd d/d"), (1, "cd ~"), (1, "cd 'logs' ‹redirect›")]),
    ("moves", &[(1, "‹move›‹joint›p‹n› > f‹n›"), (2, "‹move›‹joint›‹moves›")]),
    ("move", &[
        (8, "‹cd›"), (2, ": > f‹n›"), (1, "false"), (1, "exit"), (1, "exit 1 < missing"), (1, ": $((1%0))"),
        (1, "‹cd› && : ${x:1:-99}"), (1, "! ‹cd›"), (1, "( ‹moves› )"), (2, "{ ‹move›‹joint›‹move›; }"),
        (1, "! { ‹move›; } < missing"), (1, "{ ‹move›; } > f‹n›"), (1, ": | ‹cd›"), (1, "‹cd› | :"),
        (2, "if ‹move›; then ‹move›; else ‹move›; fi"), (1, "case a in a) ‹move› ;& b) ‹move› ;; esac"),
        (1, "for f in a b; do ‹move›; done"), (1, "z=$(‹moves›)"), (1, "bash -c ‹single:moves›"), (1, "z=1 ‹cd›"),
    ]),
    ("wrapped", &[
        (8, "‹wrapper› ‹started›"), (2, "bash -c ‹single:list›"), (1, "bash -ec ‹double:list› a b"),
        (2, "sh -c ‹single:portable›"), (1, "flock lock -c ‹single:portable›"),
        (1, "echo a b | xargs ‹batching›‹started›"), (1, "xargs -I % ‹started› % < in.txt"),
        (1, "find in.txt -exec make ‹n› {} \\; -exec ‹started› ';'"), (1, "find d -name in.txt -execdir git ‹n› {} +"),
    ]),
    ("wrapper", &[
        (1, "env"), (1, "env CI=1 A=b"), (1, "timeout 9"), (1, "timeout -k 1 --signal=INT 9"), (1, "nice"),
        (1, "nice -n 5"), (1, "nice -5 --"), (1, "nohup"), (1, "stdbuf -oL"), (3, "command"), (1, "exec"),
        (1, "flock lock"), (1, "time"),
    ]),
    ("batching", &[(2, ""), (1, "-n 1 "), (1, "-0r "), (1, "-L1 "), (1, "-i "), (1, "-E b ")]),
    ("started", &[(4, "make ‹n›"), (4, "git ‹n›‹arguments›"), (1, "rm ‹n› ‹redirect›"), (1, "‹wrapped›")]),
    ("portable", &[
        (4, "‹started›"), (3, "‹portable›‹joint›‹portable›"), (1, "cd d; ‹portable›"),
        (1, "make ‹n› \"$(‹portable›)\""), (1, "make ‹n› ‹backticks:portable›"),
        (1, "make <<E\n$(‹portable›)\nE\nmake ‹n›"), (1, "( ‹portable› ) > f‹n›"),
        (1, "make <<E\n$(make ‹comment›\ngit ‹n›)\nE\nmake ‹n›"),
    ]),
];

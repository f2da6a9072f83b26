use super::{Parser, SYNTAX_ERROR};
use crate::{
    scan::ByteSet,
    shell::syntax::{Connector, Form, List, Node, Pipeline, RawWord},
    text::{BREAK, assigned_name, name_length},
};

pub const OPENERS: &Keywords = &Keywords::new(&[
    "{", "if", "for", "while", "until", "case", "[[", "function", "select", "coproc",
]);
const CLOSERS: &Keywords =
    &Keywords::new(&["}", "then", "elif", "else", "fi", "do", "done", "esac"]);
const MISPLACED: &Keywords = &Keywords::new(&["!", "in", "]]"]);
pub const CONDITION_END: &Keywords = &Keywords::new(&["]]"]);
const PIPELINE_PREFIXES: &Keywords = &Keywords::new(&["!", "time"]);

pub struct Keywords {
    words: &'static [&'static str],
    initials: ByteSet,
}

impl Keywords {
    const fn new(words: &'static [&'static str]) -> Self {
        let mut initials = ByteSet::EMPTY;
        let mut rest = words;
        while let [word, others @ ..] = rest {
            initials = initials.with(word.as_bytes().split_at(1).0);
            rest = others;
        }
        Self { words, initials }
    }
}

/// Frees the preallocated capacity, since one line can hold a million empty lists.
fn shrink_if_empty<T>(items: Vec<T>) -> Vec<T> {
    if items.is_empty() { Vec::new() } else { items }
}

impl Parser<'_> {
    /// Which of `keywords` comes next, without consuming it.
    #[inline]
    pub fn keyword(&mut self, keywords: &Keywords) -> Option<&'static str> {
        let first = self.peek().filter(|&first| keywords.initials.has(first))?;
        self.keyword_from(first, keywords.words)
    }

    fn keyword_from(&mut self, first: u8, keywords: &[&'static str]) -> Option<&'static str> {
        let start = self.at;
        let mut possible = keywords
            .iter()
            .copied()
            .filter(|keyword| keyword.as_bytes().first() == Some(&first));
        let found = possible.find(|keyword| self.eat_word(keyword));
        self.at = start;
        found
    }

    /// Commands up to whatever closes them, which is left for the caller.
    pub fn list(&mut self) -> List {
        self.nested(|parser| {
            parser.grow(4 * size_of::<Pipeline>() + 4 * size_of::<List>());
            let mut list = List::with_capacity(4);
            let mut joint = Some(Connector::Always);
            while let Some(before) = joint {
                parser.skip_blanks();
                let starts_line = parser.peek() == Some(b'\n');
                parser.skip_lines();
                let ended = matches!(parser.peek(), None | Some(b')' | b';'))
                    || parser.keyword(CLOSERS).is_some();
                if ended && before == Connector::Always {
                    break;
                }
                if before == Connector::Always {
                    parser.doubt_after_substituted_heredoc();
                }
                let mut pipeline = parser.pipeline(before, starts_line);
                joint = parser.separator(&mut pipeline);
                list.push(pipeline);
            }
            shrink_if_empty(list)
        })
    }

    /// A list that must not be empty.
    pub fn body(&mut self) -> List {
        let list = self.list();
        if list.is_empty() {
            self.fail(SYNTAX_ERROR);
        }
        list
    }

    fn separator(&mut self, pipeline: &mut Pipeline) -> Option<Connector> {
        match self.peek()? {
            b'&' if self.eat("&&") => Some(Connector::And),
            b'|' if self.eat("||") => Some(Connector::Or),
            b'&' => {
                pipeline.background = self.eat("&");
                Some(Connector::Always)
            }
            b';' if self.sees(";;") || self.sees(";&") => None,
            b';' => self.next().map(|_| Connector::Always),
            b'\n' => Some(Connector::Always),
            _ => None,
        }
    }

    fn pipeline(&mut self, joint: Connector, starts_line: bool) -> Pipeline {
        let mut negated = false;
        loop {
            if self.eat_word("!") {
                negated = !negated;
            } else if !self.eat_time_keyword() {
                break;
            }
            self.skip_blanks();
        }
        let mut stages = vec![self.command()];
        while self.peek() == Some(b'|') && !self.sees("||") {
            let start = self.at;
            if self.eat("|&") {
                self.bash_only(start);
            } else {
                self.next();
            }
            self.skip_lines();
            stages.push(self.command());
        }
        Pipeline {
            joint,
            starts_line,
            negated,
            background: false,
            stages,
        }
    }

    /// Consumes `time` before a compound command. Before a simple one it stays, and is judged as a
    /// wrapper.
    fn eat_time_keyword(&mut self) -> bool {
        let start = self.at;
        if !self.eat_word("time") {
            return false;
        }
        for option in ["-p", "--"] {
            self.skip_blanks();
            self.eat_word(option);
        }
        self.skip_blanks();
        let found = self.sees("(")
            || self
                .keyword(OPENERS)
                .or_else(|| self.keyword(PIPELINE_PREFIXES))
                .is_some()
            || self.may_see_false_time_option();
        if found {
            self.bash_only(start);
        } else {
            self.at = start;
        }
        found
    }

    /// `time` takes only a literal `-p` directly after it. A repeated, quoted or expanded `-p`, or
    /// one after a redirect, is the program to run.
    fn may_see_false_time_option(&mut self) -> bool {
        let start = self.at;
        let is_repeated = self.sees("-p") || self.eat_word("--");
        while self.eat("-") || self.eat("p") {}
        let may_hide_one = self
            .peek()
            .is_some_and(|byte| byte.is_ascii_digit() || b"\"'\\$`{<>".contains(&byte));
        let may_hide_one = may_hide_one || self.sees("&>");
        self.at = start;
        is_repeated || may_hide_one
    }

    pub fn command(&mut self) -> Node {
        self.grow(2 * size_of::<(Pipeline, Node)>() + 2 * size_of::<RawWord>());
        let Some(form) = self.compound() else {
            return self.simple_command();
        };
        self.doubt_after_substituted_heredoc();
        let mut redirects = Vec::new();
        self.skip_blanks();
        while let Some(redirect) = self.redirect() {
            redirects.push(redirect);
            self.skip_blanks();
        }
        Node { form, redirects }
    }

    fn simple_command(&mut self) -> Node {
        if self
            .keyword(CLOSERS)
            .or_else(|| self.keyword(MISPLACED))
            .is_some()
        {
            self.fail(SYNTAX_ERROR);
        }
        let mut assignments = Vec::new();
        let mut words = Vec::with_capacity(4);
        let mut redirects = Vec::new();
        loop {
            self.skip_blanks();
            if let Some(redirect) = self.redirect() {
                redirects.push(redirect);
                continue;
            }
            if !self.sees_word() {
                break;
            }
            let start = self.at;
            let word = self.word();
            if !words.is_empty() {
                words.push(word);
            } else if assigned_name(&word.text).is_some() {
                assignments.push(self.assignment(start, word));
            } else {
                let name = name_length(&word.text);
                if name > 0 && word.text.get(name) == Some(&b'[') {
                    self.doubt(start, "a subscript is evaluated as code");
                }
                words.push(word);
            }
        }
        if assignments.is_empty() && redirects.is_empty() {
            match words.as_slice() {
                [] => self.fail(SYNTAX_ERROR),
                [name] if self.sees("(") => {
                    return Node {
                        form: self.function(name.text.clone()),
                        redirects,
                    };
                }
                _ => {}
            }
        }
        Node {
            form: Form::Simple {
                assignments,
                words: shrink_if_empty(words),
            },
            redirects,
        }
    }

    /// Completes `word` with an array's elements, if it opens one.
    fn assignment(&mut self, start: usize, mut word: RawWord) -> RawWord {
        let name = name_length(&word.text);
        let appends = word.text.get(name) == Some(&b'+');
        if appends {
            self.bash_only(start);
        }
        if word.text.len() != name + 1 + usize::from(appends) || !self.eat("(") {
            return word;
        }
        self.bash_only(start);
        self.skip_lines();
        while self.sees_word() {
            let element = self.word();
            if element.text.starts_with(b"[") {
                self.doubt(start, "a subscript is evaluated as code");
            }
            word.text.push(BREAK);
            word.text.extend(&element.text);
            word.absorb(element);
            self.skip_lines();
        }
        self.expect(")");
        if self.sees_word() {
            self.fail(SYNTAX_ERROR);
        }
        word.source = Some(self.source(start));
        word
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Dialect, parse};
    use super::Form;

    #[test]
    fn what_is_empty_holds_no_memory() {
        let script = parse(b"a=$()``", Dialect::Bash, 0, usize::MAX);
        let Form::Simple { assignments, words } = &script.list[0].stages[0].form else {
            panic!("{script:?}")
        };
        assert_eq!(words.capacity(), 0);
        assert_eq!(
            Vec::from_iter(assignments[0].nested.iter().map(Vec::capacity)),
            [0, 0]
        );
    }
}

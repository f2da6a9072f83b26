use super::{Parser, SYNTAX_ERROR, lists::OPENERS};
use crate::{
    shell::syntax::{Form, List, RawWord},
    text::{FIELDS, is_name},
};

impl Parser<'_> {
    pub fn compound(&mut self) -> Option<Form> {
        let start = self.at;
        if self.eat("((") {
            return Some(Form::Expression(vec![self.arithmetic_command(start)]));
        }
        if self.eat("(") {
            let list = self.body();
            self.expect(")");
            return Some(Form::Subshell(list));
        }
        let keyword = self.keyword(OPENERS)?;
        self.eat(keyword);
        self.skip_blanks();
        Some(match keyword {
            "{" => Form::Group(self.body_until("}")),
            "if" => self.conditional(),
            keyword @ ("while" | "until") => Form::While {
                until: keyword == "until",
                condition: self.body_until("do"),
                body: self.body_until("done"),
            },
            "for" => self.for_loop(start),
            "case" => self.case(),
            "[[" => Form::Expression(self.condition(start)),
            "function" => {
                let name = self.required_word().text;
                self.bash_only(start);
                self.skip_blanks();
                self.function(name)
            }
            "select" => {
                self.doubt(start, "`select` is not analysed");
                self.for_loop(start)
            }
            _ => {
                self.doubt(start, "`coproc` is not analysed");
                Form::Subshell(self.list())
            }
        })
    }

    fn body_until(&mut self, closer: &str) -> List {
        let list = self.body();
        self.expect_word(closer);
        list
    }

    fn arithmetic_command(&mut self, start: usize) -> RawWord {
        let mut word = RawWord::default();
        self.arithmetic(start, &mut word);
        self.bash_only(start);
        word
    }

    /// A function's definition, after its name.
    pub fn function(&mut self, name: Vec<u8>) -> Form {
        if self.eat("(") {
            self.skip_blanks();
            self.expect(")");
        }
        self.skip_lines();
        if !self.sees("(") && self.keyword(OPENERS).is_none() {
            self.fail(SYNTAX_ERROR);
        }
        match self.nested(|parser| Some(parser.command())) {
            Some(body) => Form::Function {
                name,
                body: Box::new(body),
            },
            None => Form::Group(List::new()),
        }
    }

    fn conditional(&mut self) -> Form {
        let mut branches = vec![(self.body_until("then"), self.body())];
        while self.eat_word("elif") {
            branches.push((self.body_until("then"), self.body()));
        }
        let otherwise = if self.eat_word("else") {
            self.body()
        } else {
            List::new()
        };
        self.expect_word("fi");
        Form::If {
            branches,
            otherwise,
        }
    }

    fn for_loop(&mut self, start: usize) -> Form {
        let mut name = Vec::new();
        let mut words = Vec::new();
        if self.eat("((") {
            words.push(self.arithmetic_command(start));
        } else {
            name = self.required_word().text;
            if !is_name(&name) {
                self.fail(SYNTAX_ERROR);
            }
            self.skip_lines();
            if self.eat_word("in") {
                self.skip_blanks();
                while self.sees_word() {
                    words.push(self.word());
                    self.skip_blanks();
                }
            } else {
                words.push(RawWord {
                    text: vec![FIELDS],
                    source: Some("\"$@\"".into()),
                    ..RawWord::default()
                });
            }
        }
        self.skip_blanks();
        self.eat(";");
        self.skip_lines();
        self.expect_word("do");
        Form::For {
            name,
            words,
            body: self.body_until("done"),
        }
    }

    fn case(&mut self) -> Form {
        let mut words = vec![self.required_word()];
        let mut arms = Vec::new();
        let mut falls_through = false;
        self.skip_lines();
        self.expect_word("in");
        self.skip_lines();
        while !self.failed && !self.eat_word("esac") {
            self.eat("(");
            loop {
                words.push(self.required_word());
                self.skip_blanks();
                if !self.eat("|") {
                    break;
                }
            }
            self.expect(")");
            arms.push(self.list());
            let start = self.at;
            if self.eat(";;&") || self.eat(";&") {
                falls_through = true;
                self.bash_only(start);
            } else if !self.eat(";;") {
                self.expect_word("esac");
                break;
            }
            self.skip_lines();
        }
        Form::Case {
            words,
            arms,
            falls_through,
        }
    }
}

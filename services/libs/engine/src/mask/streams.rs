//! What a simple command does with its standard streams, by the programs among its words.

use super::{
    Cell, Marks, files,
    flow::{self, Sink},
    places,
    word::Argument,
};
use crate::{Programs, text::tail};

/// Words of one command that are tried as programs. It keeps the work linear.
const MAX_PROGRAMS: usize = 32;
const PRINTERS_FLAGS: &[&str] = &["-n", "-e", "-E", "-ne", "-en", "--"];

#[derive(Default)]
pub struct Streams {
    /// What makes its input secret.
    pub input: Option<Sink>,
    /// It runs its input.
    pub is_script: bool,
    /// Its output goes to a file of secrets.
    pub writes_secrets: bool,
    pub printed: Vec<Vec<Cell>>,
}

impl Streams {
    /// Also hides the secrets in each program's words. Any word may be a program, as in
    /// `docker exec db mysql`.
    pub fn follow(
        &mut self,
        words: &[Argument],
        programs: &Programs,
        in_quotes: bool,
        marks: &mut Marks,
    ) {
        let name_at = |at: usize| words.get(at).map_or("", Argument::name);
        // A quoted text that starts with no known program is a message, such as a commit's.
        let is_prose = |at: usize| in_quotes && at > 0 && !programs.knows(name_at(0).as_bytes());
        let may_matter = |(at, word): &(usize, &Argument)| {
            let is_a_label = *at > 0 && name_at(at - 1) == "--name";
            let is_known = match word.name() {
                "echo" | "printf" | "tee" | "dd" | "sed" => true,
                "yes" => *at == 0,
                name => programs.secret_places(name.as_bytes()).next().is_some(),
            };
            is_known && !is_a_label && !word.text.contains("://")
        };
        let mut prints = false;
        let found = words.iter().enumerate().filter(may_matter);
        for (at, word) in found.take(MAX_PROGRAMS) {
            let rest = tail(words, at + 1);
            for place in programs.secret_places(word.name().as_bytes()) {
                if places::hide(place, rest, is_prose(at), marks) {
                    self.input = Some(Sink::Password);
                }
            }
            let has_secret_file = || rest.iter().any(|word| files::is_named_by(&word.cells));
            match word.name() {
                "echo" | "printf" | "yes" if !prints => {
                    prints = true;
                    let is_flag = |word: &&Argument| PRINTERS_FLAGS.contains(&word.text.as_str());
                    let texts = rest.iter().skip_while(is_flag);
                    self.printed.extend(texts.map(|word| word.cells.clone()));
                }
                "tee" | "dd" => self.writes_secrets |= has_secret_file(),
                "sed" if has_secret_file() => rest
                    .iter()
                    .for_each(|word| flow::hide_replacement(&word.cells, marks)),
                _ => {}
            }
        }
    }

    /// For a command that runs its input. Only two programs take a secret from the start of that.
    pub fn run_input(&mut self, words: &[Argument]) {
        let takes_one = |word: &Argument| matches!(word.name(), "sudo" | "xargs");
        let has_one = self.input == Some(Sink::Password) && words.iter().any(takes_one);
        self.input = has_one.then_some(Sink::FirstWord);
        self.is_script = true;
    }
}

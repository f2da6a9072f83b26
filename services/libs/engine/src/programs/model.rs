use crate::{Ignored, names::named};

named! {
    /// What a form of a command does. A command has the greatest effect that any part of it gives.
    #[derive(Default, PartialOrd, Ord)]
    pub enum Effect as "effect" {
        Reads => "reads",
        ReadsElsewhere => "reads-elsewhere",
        Edits => "edits",
        Changes => "changes",
        Builds => "builds",
        Destroys => "destroys",
        Publishes => "publishes",
        /// Also whatever is not known.
        #[default]
        Runs => "runs",
        PrintsCredential => "prints-credential",
        ChangesRights => "changes-rights",
    }
}

named! {
    /// What an operand, or an option's value, is to the program.
    pub enum Kind as "kind of word" {
        Text => "text",
        Name => "name",
        List => "list",
        Read => "read",
        Search => "search",
        MaybeSearch => "maybe-search",
        Copy => "copy",
        Write => "write",
        Edit => "edit",
        WriteAll => "write-all",
        Remove => "remove",
        Move => "move",
        Target => "target",
        Mirror => "mirror",
        Unpack => "unpack",
        Compressed => "compressed",
        Enter => "enter",
        Cd => "cd",
        Url => "url",
        Download => "download",
        Command => "command",
        Entrypoint => "entrypoint",
        PackageCommand => "package-command",
        Task => "task",
        TaskCommand => "task-command",
        EnvCommand => "env-command",
        XargsCommand => "xargs-command",
        Script => "script",
        JoinedScript => "joined-script",
        Code => "code",
        Program => "program",
        SedScript => "sed-script",
        AwkScript => "awk-script",
        JqFilter => "jq-filter",
        YqExpression => "yq-expression",
        Revision => "revision",
        LineRange => "line-range",
        GitConfig => "git-config",
        AtFile => "at-file",
        FormFile => "form-file",
        UrlencodedFile => "urlencoded-file",
        FileFields => "file-fields",
        Include => "include",
        Exclude => "exclude",
        ExcludeDir => "exclude-dir",
        Glob => "glob",
        Iglob => "iglob",
        Type => "type",
        Omit => "omit",
    }
}

impl Kind {
    /// Whether the word starts another command, to which all later words belong.
    pub fn takes_the_rest(self) -> bool {
        use Kind::*;
        matches!(
            self,
            Command
                | PackageCommand
                | TaskCommand
                | EnvCommand
                | XargsCommand
                | JoinedScript
                | Code
        )
    }

    pub fn writes(self) -> bool {
        use Kind::*;
        matches!(
            self,
            Write | Edit | WriteAll | Remove | Move | Compressed | Download
        ) || self.receives_files()
    }

    /// Whether it names the place where the command's other files go.
    pub fn receives_files(self) -> bool {
        matches!(self, Self::Target | Self::Mirror | Self::Unpack)
    }

    pub fn is_filter(self) -> bool {
        use Kind::*;
        matches!(
            self,
            Include | Exclude | ExcludeDir | Glob | Iglob | Type | Omit
        )
    }

    /// Whether the caller can put code of their choice here.
    pub fn may_run_code(self) -> bool {
        use Kind::*;
        (self.takes_the_rest() && self != TaskCommand)
            || matches!(
                self,
                Script | Entrypoint | SedScript | AwkScript | JqFilter | YqExpression | GitConfig
            )
    }
}

named! {
    #[derive(Default)]
    pub enum Syntax as "syntax" {
        #[default]
        Getopt => "getopt",
        Go => "go",
        Tar => "tar",
        Keywords => "keywords",
        Find => "find",
        Shell => "shell",
        Test => "test",
        Echo => "echo",
    }
}

named! {
    pub enum Wrapper as "kind of wrapper" {
        /// Only the command inside needs a rule.
        Transparent => "transparent",
        /// The wrapper needs one too.
        Guarded => "guarded",
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Skips {
    pub hidden: bool,
    pub ignored: Ignored,
}

#[derive(Debug, Default, PartialEq)]
pub struct Program {
    /// Its name, then its aliases. Empty for a program that is not in the table.
    pub names: Vec<String>,
    pub syntax: Syntax,
    pub versioned: bool,
    pub version: String,
    pub bsd: bool,
    pub harmless_options: bool,
    pub repository: bool,
    pub follows_links: bool,
    pub file_prefixes: Vec<String>,
    /// Groups of commands that do the same. Each command is a list of words, the program first.
    pub synonyms: Vec<Vec<Vec<String>>>,
    /// Groups of operands that mean the same.
    pub operand_aliases: Vec<Vec<String>>,
    pub root: Form,
    pub options: Vec<OptionSpec>,
    /// Each list of options, sorted by spelling. Forms share them.
    pub lists: Vec<Vec<(String, OptionId)>>,
}

/// A position in `Program::options`.
pub type OptionId = usize;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Form {
    /// For a subcommand: its name, which may end in `*`, then its aliases.
    pub names: Vec<String>,
    pub effect: Effect,
    /// Positions in `Program::lists`, in the order of look-up: its own, then those that it
    /// inherits.
    pub lists: Vec<usize>,
    pub leading_list: Option<usize>,
    /// `None` if the file does not say.
    pub operands: Option<Operands>,
    pub default_operand: Option<String>,
    pub operand_prefixes: Vec<String>,
    pub operand_separators: String,
    pub ordered: bool,
    pub skips: Skips,
    pub wrapper: Option<Wrapper>,
    pub variants: Vec<Variant>,
    pub commands: Vec<Self>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Operands {
    pub first: Vec<Kind>,
    pub repeated: Option<Kind>,
    pub last: Vec<Kind>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct OptionSpec {
    pub spellings: Vec<String>,
    pub values: Vec<Kind>,
    /// It takes its value only if that is attached.
    pub optional: bool,
    pub effect: Option<Effect>,
    /// Spellings of the options that it stands for.
    pub means: Vec<String>,
    pub inert: bool,
    pub attached: bool,
    pub separate: bool,
    pub hidden: bool,
    pub no_ignore: bool,
    pub unfiltered: bool,
    pub follows_links: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Variant {
    pub option: Vec<OptionId>,
    /// This and the other patterns are marked text in lower case.
    pub value: Vec<Vec<u8>>,
    pub without: Vec<OptionId>,
    pub operand: Vec<Vec<u8>>,
    pub first_operand: Vec<Vec<u8>>,
    pub every_operand: Vec<Vec<u8>>,
    pub at_most: Option<usize>,
    pub effect: Option<Effect>,
    pub operands: Option<Operands>,
    pub default_operand: Option<String>,
    pub skips: Option<Skips>,
    pub values: Vec<(OptionId, Kind)>,
    pub means: Vec<OptionId>,
}

impl OptionSpec {
    pub fn runs_code(&self) -> bool {
        self.effect == Some(Effect::Runs) || self.values.iter().any(|kind| kind.may_run_code())
    }
}

impl Program {
    pub fn name(&self) -> &str {
        self.names.first().map_or("", String::as_str)
    }

    fn lists_of<'p>(&'p self, form: &'p Form) -> impl Iterator<Item = &'p [(String, OptionId)]> {
        form.leading_list
            .iter()
            .chain(&form.lists)
            .filter_map(|&at| self.lists.get(at).map(Vec::as_slice))
    }

    pub fn option_id(&self, form: &Form, spelling: &[u8]) -> Option<OptionId> {
        self.lists_of(form).find_map(|list| {
            let at = list
                .binary_search_by(|(listed, _)| listed.as_bytes().cmp(spelling))
                .ok()?;
            list.get(at).map(|(_, id)| *id)
        })
    }

    pub fn spelled(&self, form: &Form, spelling: &[u8]) -> Option<&OptionSpec> {
        self.option(self.option_id(form, spelling)?)
    }

    /// Every spelling that holds in the form, with its option.
    pub fn spellings<'p>(&'p self, form: &'p Form) -> impl Iterator<Item = &'p (String, OptionId)> {
        self.lists_of(form).flatten()
    }

    pub fn option(&self, id: OptionId) -> Option<&OptionSpec> {
        self.options.get(id)
    }
}

impl Form {
    /// The position of the subcommand that a word names. A whole name beats one that ends in `*`.
    pub fn command(&self, word: &[u8]) -> Option<usize> {
        self.commands
            .iter()
            .position(|command| command.is_named(word))
            .or_else(|| {
                let stems = self
                    .commands
                    .iter()
                    .enumerate()
                    .filter_map(|(at, command)| {
                        let stem = command.names.first()?.strip_suffix('*')?;
                        word.starts_with(stem.as_bytes())
                            .then_some((stem.len(), at))
                    });
                stems.max().map(|(_, at)| at)
            })
    }

    /// Whether it, a variant of it or a subcommand below it does no more than `effect`.
    pub fn may_have(&self, effect: Effect) -> bool {
        self.effect <= effect
            || self
                .variants
                .iter()
                .any(|variant| variant.effect.is_some_and(|own| own <= effect))
            || self.commands.iter().any(|command| command.may_have(effect))
    }

    pub fn operand_kinds(&self) -> impl Iterator<Item = Kind> {
        self.operands.iter().flat_map(Operands::kinds)
    }

    pub fn repeated_kind(&self) -> Option<Kind> {
        self.operands.as_ref()?.repeated
    }

    pub fn is_named(&self, word: &[u8]) -> bool {
        self.names.iter().any(|name| name.as_bytes() == word)
    }
}

impl Operands {
    pub fn kinds(&self) -> impl Iterator<Item = Kind> {
        self.first
            .iter()
            .chain(&self.repeated)
            .chain(&self.last)
            .copied()
    }

    /// The kinds that an operand can have, given the operand counts before and after it. `None` is
    /// a surplus operand.
    pub fn kinds_between(&self, before: Span, after: Span) -> impl Iterator<Item = Option<Kind>> {
        let within =
            |span: Span| move |(at, kind): (usize, &Kind)| span.contains(at).then_some(Some(*kind));
        let first = self.first.iter().enumerate().filter_map(within(before));
        let last = self.last.iter().rev().enumerate().filter_map(within(after));
        let repeated = (after.most >= self.last.len()).then_some(self.repeated);
        first.chain(
            last.chain(repeated)
                .filter(move |_| before.most >= self.first.len()),
        )
    }
}

/// A number of words, known only within bounds.
#[derive(Debug, Clone, Copy)]
pub struct Span {
    pub least: usize,
    pub most: usize,
}

impl Span {
    fn contains(self, count: usize) -> bool {
        (self.least..=self.most).contains(&count)
    }
}

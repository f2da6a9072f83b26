//! From a program file to a `Program`: builds the tree of subcommands, and looks up the options
//! that the file names.

use std::{collections::BTreeMap, mem};

use super::{
    file::{Table, When},
    model::{Form, OptionId, OptionSpec, Program, Syntax, Variant},
};
use crate::{limits, text::starred};

pub struct CompileError {
    /// Strings to search for in turn, to find the error's line.
    pub near: Vec<String>,
    pub message: String,
}

impl CompileError {
    pub fn new(near: &str, message: impl Into<String>) -> Self {
        Self {
            near: vec![near.to_owned()],
            message: message.into(),
        }
    }

    pub fn under(mut self, heading: &str) -> Self {
        self.near.insert(0, heading.to_owned());
        self
    }
}

type Result<T> = std::result::Result<T, CompileError>;

fn mistake<T>(near: &str, message: impl Into<String>) -> Result<T> {
    Err(CompileError::new(near, message))
}

struct Compiler {
    program: Program,
    /// The positions of `[option_sets]` among the program's lists.
    sets: BTreeMap<String, usize>,
    forms: usize,
}

/// A table whose options have moved into the program's lists.
struct Listed {
    table: Table,
    lists: Vec<usize>,
    leading_list: Option<usize>,
}

/// `name` is the file's own name, or one of those that it lists as `similar`.
pub fn program(file_name: &str, name: &str, mut top: Table) -> Result<Program> {
    let aliases = mem::take(&mut top.aliases)
        .into_iter()
        .filter(|_| name == file_name);
    let synonym = |command: &String| {
        let renamed = command
            .strip_prefix(file_name)
            .map_or_else(|| command.clone(), |rest| [name, rest].concat());
        renamed.split_whitespace().map(str::to_owned).collect()
    };
    let mut program = Program {
        names: [name.to_owned()].into_iter().chain(aliases).collect(),
        synonyms: top
            .synonyms
            .iter()
            .map(|group| group.iter().map(synonym).collect())
            .collect(),
        operand_aliases: mem::take(&mut top.operand_aliases),
        file_prefixes: mem::take(&mut top.file_prefixes),
        follows_links: top.follows_links,
        syntax: top.syntax,
        versioned: top.versioned,
        version: top.version.take().unwrap_or_else(|| "--version".to_owned()),
        bsd: top.bsd,
        harmless_options: top.harmless_options,
        repository: top.repository,
        ..Program::default()
    };
    let tables = [&top]
        .into_iter()
        .chain(top.commands.values().map(Box::as_ref));
    let lists = tables
        .flat_map(|table| [&table.options, &table.leading_options])
        .chain(top.option_sets.values());
    program.options.reserve_exact(lists.map(Vec::len).sum());
    let mut compiler = Compiler {
        program,
        sets: BTreeMap::new(),
        forms: 0,
    };
    for (name, options) in mem::take(&mut top.option_sets) {
        let list = compiler
            .list(options)
            .map_err(|error| error.under(&name).under("option_sets"))?;
        compiler.sets.insert(name, list);
    }
    let mut commands: Vec<_> = mem::take(&mut top.commands).into_iter().collect();
    commands.sort_by_cached_key(|(name, _)| name.split_whitespace().count());
    let top = compiler.listed(top)?;
    let mut root = compiler.form(&top, &[])?;
    for (name, table) in commands {
        let is_bare_key = name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        let heading = if is_bare_key {
            format!("{name}]")
        } else {
            format!("\"{name}\"")
        };
        compiler
            .command(&mut root, &name, *table)
            .map_err(|error| error.under(&heading))?;
    }
    Ok(Program {
        root,
        ..compiler.program
    })
}

impl Compiler {
    fn list(&mut self, options: Vec<OptionSpec>) -> Result<usize> {
        let mut list =
            Vec::with_capacity(options.iter().map(|option| option.spellings.len()).sum());
        for option in options {
            for spelling in &option.spellings {
                let has_dash =
                    spelling.starts_with(['-', '+']) && spelling.len() > 1 && spelling != "--";
                if !has_dash && self.program.syntax != Syntax::Keywords {
                    return mistake(
                        spelling,
                        format!("the option `{spelling}` must start with `-`"),
                    );
                }
                list.push((
                    self.as_looked_up(spelling).to_owned(),
                    self.program.options.len(),
                ));
            }
            self.program.options.push(option);
        }
        list.sort_unstable();
        list.dedup();
        if let Some([(spelling, _), _]) = list
            .array_windows()
            .find(|[(one, _), (next, _)]| one == next)
        {
            return mistake(spelling, format!("the option `{spelling}` is listed twice"));
        }
        self.program.lists.push(list);
        Ok(self.program.lists.len() - 1)
    }

    /// Go programs treat `--name` as `-name`.
    fn as_looked_up<'s>(&self, spelling: &'s str) -> &'s str {
        let shorter = spelling
            .strip_prefix('-')
            .filter(|rest| rest.starts_with('-'));
        shorter
            .filter(|_| self.program.syntax == Syntax::Go)
            .unwrap_or(spelling)
    }

    fn listed(&mut self, mut table: Table) -> Result<Listed> {
        let mut list = |options: Vec<_>| {
            (!options.is_empty())
                .then(|| self.list(options))
                .transpose()
        };
        let leading_list = list(mem::take(&mut table.leading_options))?;
        let mut lists = Vec::from_iter(list(mem::take(&mut table.options))?);
        for name in &table.sets {
            let missing = || {
                CompileError::new(name, format!("`[option_sets]` has no list `{name}`"))
                    .under("use")
            };
            lists.push(*self.sets.get(name).ok_or_else(missing)?);
        }
        Ok(Listed {
            table,
            lists,
            leading_list,
        })
    }

    fn command(&mut self, root: &mut Form, name: &str, table: Table) -> Result<()> {
        if let Some(key) = table.top_key() {
            return mistake(
                key,
                format!("`{key}` belongs at the top of the file, not in a subcommand"),
            );
        }
        let levels: Vec<&str> = name.split_whitespace().collect();
        if levels.is_empty() || levels.len() > limits::SUBCOMMAND_LEVELS {
            return mistake("", "a subcommand's name has one to eight words");
        }
        if !table.aliases.is_empty() && levels.last().is_some_and(|last| last.contains('|')) {
            return mistake("aliases", "`aliases` cannot stand for several subcommands");
        }
        let listed = self.listed(table)?;
        self.insert(root, &levels, &listed)
    }

    fn insert(&mut self, parent: &mut Form, levels: &[&str], listed: &Listed) -> Result<()> {
        let Some((level, deeper)) = levels.split_first() else {
            return Ok(());
        };
        for name in level.split('|') {
            self.forms += 1;
            if self.forms > limits::FORMS {
                return mistake("", "the file describes more than 16,384 forms");
            }
            let is_it = |command: &Form| command.is_named(name.as_bytes());
            let is_new = !parent.commands.iter().any(is_it);
            if deeper.is_empty() && !is_new {
                return mistake("", format!("the subcommand `{name}` is described twice"));
            } else if deeper.is_empty() {
                let names = [name.to_owned()]
                    .into_iter()
                    .chain(listed.table.aliases.iter().cloned())
                    .collect();
                parent.commands.push(Form {
                    names,
                    ..self.form(listed, &parent.lists)?
                });
            } else if is_new {
                parent.commands.push(Form {
                    names: vec![name.to_owned()],
                    lists: parent.lists.clone(),
                    ..Form::default()
                });
            }
            if let Some(command) = parent.commands.iter_mut().find(|command| is_it(command)) {
                self.insert(command, deeper, listed)?;
            }
        }
        Ok(())
    }

    fn form(&self, listed: &Listed, inherited: &[usize]) -> Result<Form> {
        let Listed { table, lists, .. } = listed;
        let mut form = Form {
            effect: table.effect.unwrap_or_default(),
            lists: [lists, inherited].concat(),
            leading_list: listed.leading_list,
            operands: table.operands.clone(),
            default_operand: table.default_operand.clone(),
            operand_prefixes: table.operand_prefixes.clone(),
            operand_separators: table.operand_separators.clone(),
            ordered: table.ordered,
            skips: table.skips,
            wrapper: table.wrapper,
            ..Form::default()
        };
        let own = lists
            .iter()
            .filter_map(|&at| self.program.lists.get(at))
            .flatten();
        for option in own.filter_map(|(_, id)| self.program.option(*id)) {
            option
                .means
                .iter()
                .try_for_each(|spelling| self.ids(&form, spelling, "means").map(drop))?;
        }
        form.variants = table
            .when
            .iter()
            .map(|when| self.variant(&form, when))
            .collect::<Result<_>>()?;
        let starts_something = form.operand_kinds().any(|kind| kind.may_run_code());
        if form.wrapper.is_some() && !starts_something && self.program.syntax == Syntax::Getopt {
            let message =
                "a wrapper's `operands` must say where its command starts, as in \"command\"";
            return mistake("wrapper", message);
        }
        Ok(form)
    }

    fn ids(&self, form: &Form, spellings: &str, key: &str) -> Result<Vec<OptionId>> {
        let id = |spelling: &str| {
            self.program
                .option_id(form, self.as_looked_up(spelling).as_bytes())
                .ok_or_else(|| {
                    CompileError::new(
                        spelling,
                        format!("`{key}` names `{spelling}`, which is no option of this form"),
                    )
                    .under(key)
                })
        };
        spellings.split_whitespace().map(id).collect()
    }

    fn variant(&self, form: &Form, when: &When) -> Result<Variant> {
        let patterns = |texts: &[String]| texts.iter().map(|text| starred(text)).collect();
        if !when.value.is_empty() && when.option.is_empty() {
            return Err(
                CompileError::new("value", "`value` needs `option` beside it").under("when"),
            );
        }
        let mut values = Vec::new();
        for (spellings, kind) in &when.values {
            values.extend(
                self.ids(form, spellings, "values")?
                    .into_iter()
                    .map(|id| (id, *kind)),
            );
        }
        Ok(Variant {
            option: self.ids(form, &when.option, "when")?,
            value: patterns(&when.value),
            without: self.ids(form, &when.without, "without")?,
            operand: patterns(&when.operand),
            first_operand: patterns(&when.first_operand),
            every_operand: patterns(&when.every_operand),
            at_most: when.at_most,
            effect: when.effect,
            operands: when.operands.clone(),
            default_operand: when.default_operand.clone(),
            skips: when.skips,
            values,
            means: self.ids(form, &when.means, "means")?,
        })
    }
}

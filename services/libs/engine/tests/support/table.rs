//! The built-in program files as a test reads them, apart from the engine's own reader.

#![expect(
    clippy::indexing_slicing,
    reason = "a missing key of a JSON value reads as null"
)]

use serde_json::Value;

/// An entry such as `-o --output <write>: changes`.
#[derive(Debug, Clone)]
pub struct TableOption {
    pub spellings: Vec<String>,
    /// How many words it takes, and whether it may take an attached one instead.
    pub values: usize,
    pub is_optional: bool,
    pub traits: String,
}

#[derive(Debug)]
pub struct TableForm {
    /// The program and its subcommands.
    pub words: Vec<String>,
    pub options: Vec<TableOption>,
    pub table: Value,
}

fn options(list: &Value) -> impl Iterator<Item = TableOption> {
    list.as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
        .map(|entry| {
            let (words, traits) = entry.split_once(':').unwrap_or((entry, ""));
            let spellings = words
                .split(' ')
                .filter(|word| word.starts_with('-') && *word != "-#")
                .map(str::to_owned);
            let values = words.matches('<').count();
            let is_optional = words.contains('[');
            TableOption {
                spellings: spellings.collect(),
                values,
                is_optional,
                traits: traits.to_owned(),
            }
        })
}

/// The program's own form, then one for each table of subcommands, under its first name.
pub fn forms(name: &str, text: &str) -> Vec<TableForm> {
    let top: Value = toml::from_str(text).unwrap_or_else(|error| panic!("{name}: {error}"));
    let commands = top["commands"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(words, table)| (words.as_str(), table));
    let form = |(words, table): (&str, &Value)| {
        let first_names = words
            .split_whitespace()
            .filter_map(|level| level.split('|').next());
        let sets = table["use"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|set| top["option_sets"].get(set.as_str()?));
        let mut listed: Vec<TableOption> = Vec::new();
        for mut option in [&table["options"]]
            .into_iter()
            .chain(sets)
            .chain([&top["options"]])
            .flat_map(options)
        {
            // The first entry of a spelling is the one that holds.
            option.spellings.retain(|spelling| {
                !listed
                    .iter()
                    .any(|earlier| earlier.spellings.contains(spelling))
            });
            listed.extend(Some(option).filter(|option| !option.spellings.is_empty()));
        }
        let words = [name]
            .into_iter()
            .chain(first_names)
            .map(|word| word.replace('*', "x"))
            .collect();
        TableForm {
            words,
            options: listed,
            table: table.clone(),
        }
    };
    [("", &top)].into_iter().chain(commands).map(form).collect()
}

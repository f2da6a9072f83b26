use crate::{
    limits,
    text::{FIELDS, QUOTE, head, is_mark, split_once, tail},
};

/// Deeper nesting than anyone writes.
const DEPTH: usize = 16;

pub enum Braces {
    Absent,
    Words(Vec<Vec<u8>>),
    /// The text says why.
    Undetermined(&'static str),
}

enum Stop {
    Irregular,
    TooMany,
}

/// The bytes of `text` that are outside quotes, with their positions.
fn unquoted(text: &[u8]) -> impl Iterator<Item = (usize, u8)> {
    let mut quoted = false;
    text.iter().copied().enumerate().filter(move |&(_, byte)| {
        quoted ^= byte == QUOTE;
        !quoted && byte != QUOTE
    })
}

/// Expands regular braces. Irregular ones, on which shells differ, make the rest of the word
/// unknown.
pub fn expand(text: &[u8], budget: &mut usize) -> Braces {
    let mut bytes = unquoted(text);
    let Some((open, _)) = bytes.find(|&(_, byte)| byte == b'{') else {
        return Braces::Absent;
    };
    let separated = bytes.any(|(at, byte)| byte == b',' || tail(text, at).starts_with(b".."));
    if !separated || !bytes.any(|(_, byte)| byte == b'}') {
        return Braces::Absent;
    }
    // Braces expand first, so `{$,}{x@P}` builds an expansion that the parser never saw.
    if unquoted(text).any(|(_, byte)| byte == b'$') {
        return Braces::Undetermined("braces could join its `$` to other text");
    }
    match (Expander {
        text,
        at: 0,
        budget,
    })
    .product(0)
    {
        Ok(words) => Braces::Words(words),
        Err(Stop::TooMany) => Braces::Undetermined("its braces give too many words"),
        // A range such as `{Z..a}` passes through the backtick.
        Err(Stop::Irregular)
            if ranges(text).any(|range| range.iter().any(u8::is_ascii_alphabetic)) =>
        {
            Braces::Undetermined("its range of characters is not plain")
        }
        // Git's `HEAD@{1}..HEAD@{2}`.
        Err(Stop::Irregular)
            if !text.iter().any(|&b| b == b',' || is_mark(b)) && ranges(text).next().is_none() =>
        {
            Braces::Absent
        }
        Err(Stop::Irregular) => Braces::Words(vec![[head(text, open), &[FIELDS]].concat()]),
    }
}

/// The insides of innermost braces that have the shape of a range.
fn ranges(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let insides = text
        .split(|&byte| byte == b'{')
        .skip(1)
        .filter_map(|rest| split_once(rest, b'}'));
    insides
        .map(|(inside, _)| inside)
        .filter(|inside| match inside {
            [_, b'.', b'.', _] | [_, b'.', b'.', _, b'.', b'.', ..] => true,
            _ => {
                inside.contains(&b'.')
                    && inside
                        .iter()
                        .all(|byte| byte.is_ascii_digit() || b"+-.".contains(byte))
            }
        })
}

struct Expander<'a> {
    text: &'a [u8],
    at: usize,
    budget: &'a mut usize,
}

impl Expander<'_> {
    /// The words of one alternative, or of the whole text at depth 0.
    fn product(&mut self, depth: usize) -> Result<Vec<Vec<u8>>, Stop> {
        let mut words = vec![Vec::new()];
        loop {
            let rest = tail(self.text, self.at);
            let stop = unquoted(rest)
                .find(|&(_, byte)| matches!(byte, b'{' | b'}') || (byte == b',' && depth > 0));
            let literal = head(rest, stop.map_or(rest.len(), |(at, _)| at));
            self.spend(literal.len() * words.len())?;
            words.iter_mut().for_each(|word| word.extend(literal));
            self.at += literal.len();
            match stop {
                Some((_, b'{')) if depth < DEPTH => {
                    let endings = self.group(depth + 1)?;
                    if words.len() * endings.len() > limits::FAN_OUT {
                        return Err(Stop::TooMany);
                    }
                    let size =
                        |list: &[Vec<u8>]| list.iter().map(|word| word.len() + 32).sum::<usize>();
                    self.spend(size(&words) * endings.len() + size(&endings) * words.len())?;
                    let joined = words
                        .iter()
                        .flat_map(|word| endings.iter().map(|end| [word.as_slice(), end].concat()));
                    words = joined.collect();
                }
                Some((_, b'{')) => return Err(Stop::TooMany),
                _ if stop.is_some() == (depth > 0) => return Ok(words),
                _ => return Err(Stop::Irregular),
            }
        }
    }

    fn group(&mut self, depth: usize) -> Result<Vec<Vec<u8>>, Stop> {
        let start = self.at + 1;
        let mut words = Vec::new();
        let mut alternatives = 0;
        while self.text.get(self.at) != Some(&b'}') {
            self.at += 1;
            words.extend(self.product(depth)?);
            alternatives += 1;
            if words.len() > limits::FAN_OUT {
                return Err(Stop::TooMany);
            }
        }
        let inside = tail(head(self.text, self.at), start);
        self.at += 1;
        if alternatives > 1 {
            Ok(words)
        } else {
            range(str::from_utf8(inside).map_err(|_| Stop::Irregular)?)
        }
    }

    fn spend(&mut self, bytes: usize) -> Result<(), Stop> {
        *self.budget = self.budget.saturating_sub(bytes);
        if *self.budget == 0 {
            Err(Stop::TooMany)
        } else {
            Ok(())
        }
    }
}

/// `1..5`, `01..10`, `a..e`, each with an optional `..step`.
fn range(inside: &str) -> Result<Vec<Vec<u8>>, Stop> {
    let mut parts = inside.splitn(3, "..");
    let (first, last) = parts.next().zip(parts.next()).ok_or(Stop::Irregular)?;
    let step = parts
        .next()
        .map_or(Ok(1), str::parse::<u16>)
        .map_err(|_| Stop::Irregular)?
        .max(1);
    let steps = |from: i64, to: i64| {
        let count = (from - to).abs() / i64::from(step) + 1;
        let stride = i64::from(step) * (to - from).signum();
        let few = usize::try_from(count).is_ok_and(|count| count <= limits::FAN_OUT);
        few.then(|| (0..count).map(move |index| from + index * stride))
            .ok_or(Stop::TooMany)
    };
    if let (Ok(from), Ok(to), false) = (
        first.parse::<i32>(),
        last.parse::<i32>(),
        inside.contains('+'),
    ) {
        let padded = |end: &str| {
            end.trim_start_matches('-').starts_with('0') && end.trim_start_matches('-').len() > 1
        };
        let width = if padded(first) || padded(last) {
            first.len().max(last.len())
        } else {
            0
        };
        if width > 32 {
            return Err(Stop::TooMany);
        }
        return Ok(steps(from.into(), to.into())?
            .map(|number| format!("{number:0width$}").into_bytes())
            .collect());
    }
    match (first.as_bytes(), last.as_bytes()) {
        (&[from @ b'a'..=b'z'], &[to @ b'a'..=b'z'])
        | (&[from @ b'A'..=b'Z'], &[to @ b'A'..=b'Z']) => Ok(steps(from.into(), to.into())?
            .filter_map(|code| u8::try_from(code).ok())
            .map(|c| vec![c])
            .collect()),
        _ => Err(Stop::Irregular),
    }
}

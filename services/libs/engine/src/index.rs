//! Finds values by a prefix of their key, so that many rules cost about as much as few.
//!
//! Each shelf is a radix tree. All of them share three arrays, because a session's rules are rarely
//! in the processor's cache and a search costs what it has to fetch.

use std::ops::Range;

use crate::text::{head, tail};

/// A separate key space, with its own radix tree.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum KeySpace {
    Tools,
    Commands,
    /// Deny and ask rules that are matched by meaning: the program, then the word after it.
    Programs,
    Lines,
    Hosts,
    Names,
    /// Path rules that are tried on every path.
    AnyPath,
    BelowRoot,
    BelowWorkspace,
    BelowCwd,
    /// Path rules that name a file or folder at any depth.
    AnyDepth,
}

impl KeySpace {
    const COUNT: usize = Self::AnyDepth as usize + 1;
    pub const PATHS: [Self; 5] = [
        Self::AnyPath,
        Self::BelowRoot,
        Self::BelowWorkspace,
        Self::BelowCwd,
        Self::AnyDepth,
    ];
}

pub type Visit<'v> = &'v mut dyn FnMut(usize);
pub type Key = (KeySpace, Vec<u8>);

#[derive(Debug, Clone, Default)]
pub struct PrefixIndex {
    roots: [Option<u8>; KeySpace::COUNT],
    /// The roots come first, and a node's children are next to each other.
    nodes: Box<[Node]>,
    /// For each node: its label, then the byte that leads to each child.
    bytes: Box<[u8]>,
    /// In the order of their keys.
    values: Box<[u32]>,
}

#[derive(Debug, Clone)]
struct Node {
    bytes_at: usize,
    label_length: u32,
    first_child: u32,
    children: u32,
    /// The node's own values, then from `longer` on its descendants'.
    values: Range<u32>,
    longer: u32,
}

/// Key counts and lengths fit: memory runs out long before they overflow a `u32`.
fn narrow(count: usize) -> u32 {
    u32::try_from(count).unwrap_or(u32::MAX)
}

impl PrefixIndex {
    pub fn new(mut pairs: Vec<(Key, usize)>) -> Self {
        pairs.sort_unstable();
        let mut roots = [None; KeySpace::COUNT];
        let mut nodes = Vec::new();
        let mut bytes = Vec::new();
        // For each node: where its pairs start, the pairs, and how many bytes of their keys lead to
        // it.
        let mut planned = Vec::new();
        let mut start = 0;
        for (root, shelved) in
            (0..).zip(pairs.chunk_by(|((one, _), _), ((next, _), _)| one == next))
        {
            if let Some(slot) = shelved
                .first()
                .and_then(|((shelf, _), _)| roots.get_mut(*shelf as usize))
            {
                *slot = Some(root);
            }
            planned.push((start, shelved, 0));
            start += shelved.len();
        }
        while let Some(&(start, below, depth)) = planned.get(nodes.len()) {
            let [first, last] = [below.first(), below.last()]
                .map(|pair| pair.map_or(&[][..], |((_, key), _)| tail(key, depth)));
            let label = head(
                first,
                first
                    .iter()
                    .zip(last)
                    .take_while(|(one, other)| one == other)
                    .count(),
            );
            let depth = depth + label.len();
            let own = below
                .iter()
                .take_while(|((_, key), _)| key.len() == depth)
                .count();
            let bytes_at = bytes.len();
            let first_child = planned.len();
            let mut next = start + own;
            bytes.extend_from_slice(label);
            for child in tail(below, own)
                .chunk_by(|((_, one), _), ((_, next), _)| one.get(depth) == next.get(depth))
            {
                bytes.extend(child.first().and_then(|((_, key), _)| key.get(depth)));
                planned.push((next, child, depth + 1));
                next += child.len();
            }
            nodes.push(Node {
                bytes_at,
                label_length: narrow(label.len()),
                first_child: narrow(first_child),
                children: narrow(planned.len() - first_child),
                values: narrow(start)..narrow(next),
                longer: narrow(start + own),
            });
        }
        let values = pairs.iter().map(|(_, value)| narrow(*value)).collect();
        Self {
            roots,
            nodes: nodes.into(),
            bytes: bytes.into(),
            values,
        }
    }

    pub fn heap_bytes(&self) -> usize {
        size_of_val(&*self.nodes) + self.bytes.len() + size_of_val(&*self.values)
    }

    pub fn has(&self, shelf: KeySpace) -> bool {
        self.roots.get(shelf as usize).is_some_and(Option::is_some)
    }

    fn root(&self, shelf: KeySpace) -> Option<&Node> {
        self.nodes
            .get(usize::from((*self.roots.get(shelf as usize)?)?))
    }

    /// A node's label, and the bytes that lead to its children.
    fn spelling(&self, node: &Node) -> Option<(&[u8], &[u8])> {
        let (label, rest) = self
            .bytes
            .get(node.bytes_at..)?
            .split_at_checked(node.label_length as usize)?;
        Some((label, rest.get(..node.children as usize)?))
    }

    fn child(&self, node: &Node, leads: &[u8], byte: u8) -> Option<&Node> {
        self.nodes
            .get(node.first_child as usize + leads.iter().position(|&lead| lead == byte)?)
    }

    fn visit_values(&self, from: u32, to: u32, visit: Visit) {
        self.values
            .get(from as usize..to as usize)
            .into_iter()
            .flatten()
            .for_each(|&value| visit(value as usize));
    }

    /// Visits the values whose key `text` starts with, the shortest key first.
    #[inline]
    pub fn prefixes_of(&self, shelf: KeySpace, text: &[u8], visit: Visit) {
        if let Some(root) = self.root(shelf) {
            self.descend(root, text, visit);
        }
    }

    fn descend<'i>(&'i self, mut node: &'i Node, mut text: &[u8], visit: Visit) {
        while let Some((label, leads)) = self.spelling(node)
            && let Some((start, rest)) = text.split_at_checked(label.len())
            // Labels are too short for a `memcmp` call to pay off.
            && label.iter().zip(start).all(|(ours, theirs)| ours == theirs)
        {
            if node.values.start < node.longer {
                self.visit_values(node.values.start, node.longer, visit);
            }
            let [byte, rest @ ..] = rest else { return };
            let Some(child) = self.child(node, leads, *byte) else {
                return;
            };
            node = child;
            text = rest;
        }
    }

    /// Visits the values whose key starts with `text`.
    pub fn extensions_of(&self, shelf: KeySpace, text: &[u8], visit: Visit) {
        if let Some(node) = self.node_below(shelf, text) {
            self.visit_values(node.values.start, node.values.end, visit);
        }
    }

    pub fn has_extension_of(&self, shelf: KeySpace, text: &[u8]) -> bool {
        self.node_below(shelf, text).is_some()
    }

    /// The node that holds all the keys which start with `text`.
    fn node_below(&self, shelf: KeySpace, mut text: &[u8]) -> Option<&Node> {
        let mut node = self.root(shelf)?;
        loop {
            let (label, leads) = self.spelling(node)?;
            if label.starts_with(text) {
                return Some(node);
            }
            let (byte, rest) = text.strip_prefix(label)?.split_first()?;
            node = self.child(node, leads, *byte)?;
            text = rest;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{KeySpace, PrefixIndex};

    #[test]
    fn a_search_finds_what_comparing_every_key_would() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut key = move || {
            let shelf = random
                .choice([KeySpace::Tools, KeySpace::Lines, KeySpace::AnyDepth])
                .unwrap();
            (
                shelf,
                (0..random.usize(..7))
                    .map(|_| random.choice(*b"aab\0\xFF").unwrap())
                    .collect::<Vec<u8>>(),
            )
        };
        for count in 0..200 {
            let keys: Vec<_> = (0..count).map(|_| key()).collect();
            let index = PrefixIndex::new(keys.iter().cloned().zip(0..).collect());
            for (shelf, text) in (0..50).map(|_| key()) {
                let mut prefixes = Vec::new();
                let mut extensions = Vec::new();
                index.prefixes_of(shelf, &text, &mut |at| prefixes.push(at));
                index.extensions_of(shelf, &text, &mut |at| extensions.push(at));
                prefixes.sort_unstable();
                extensions.sort_unstable();
                let shelved = || (0..count).filter(|&at| keys[at].0 == shelf);
                assert_eq!(
                    prefixes,
                    Vec::from_iter(shelved().filter(|&at| text.starts_with(&keys[at].1)))
                );
                assert_eq!(
                    extensions,
                    Vec::from_iter(shelved().filter(|&at| keys[at].1.starts_with(&text)))
                );
            }
        }
    }
}

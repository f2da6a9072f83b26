//! Finds values by a prefix of their key in logarithmic time, so that many rules cost about as much as few.

use crate::text::tail;

#[derive(Debug, Clone, Default)]
pub(crate) struct PrefixIndex {
    /// Sorted by key.
    nodes: Vec<Node>,
}

#[derive(Debug, Clone)]
struct Node {
    start: Start,
    key: Box<[u8]>,
    /// The node with the longest key that is a prefix of this one.
    parent: Option<usize>,
    values: Vec<usize>,
}

/// A text's first bytes as a number. It settles most comparisons without reading the key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Start(u128);

impl Start {
    fn of(text: &[u8]) -> Self {
        let mut bytes = [0; 16];
        bytes.iter_mut().zip(text).for_each(|(kept, byte)| *kept = *byte);
        Self(u128::from_be_bytes(bytes))
    }
}

impl PrefixIndex {
    pub fn new(mut pairs: Vec<(Vec<u8>, usize)>) -> Self {
        pairs.sort_unstable();
        let mut index = Self::default();
        for (key, value) in pairs {
            match index.nodes.last_mut() {
                Some(last) if *last.key == *key => last.values.push(value),
                _ => {
                    let parent = index.longest_prefix(index.nodes.len(), &key);
                    index.nodes.push(Node { start: Start::of(&key), key: key.into(), parent, values: vec![value] });
                }
            }
        }
        index.nodes.shrink_to_fit();
        index
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    /// Every prefix of `text` is the last key before `end`, or one of its ancestors.
    fn longest_prefix(&self, end: usize, text: &[u8]) -> Option<usize> {
        self.lineage(end.checked_sub(1)).find(|(_, node)| text.starts_with(&node.key)).map(|(at, _)| at)
    }

    fn lineage(&self, from: Option<usize>) -> impl Iterator<Item = (usize, &Node)> {
        let node = |at: usize| Some((at, self.nodes.get(at)?));
        std::iter::successors(from.and_then(node), move |(_, child)| child.parent.and_then(node))
    }

    /// The values whose key `text` starts with.
    pub fn prefixes_of(&self, text: &[u8]) -> impl Iterator<Item = usize> {
        let longest = if self.is_empty() {
            None
        } else {
            let wanted = (Start::of(text), text);
            self.longest_prefix(self.nodes.partition_point(|node| (node.start, &*node.key) <= wanted), text)
        };
        self.lineage(longest).flat_map(|(_, node)| node.values.iter().copied())
    }

    /// The values whose key starts with `text`.
    pub fn extensions_of(&self, text: &[u8]) -> impl Iterator<Item = usize> {
        let from = tail(&self.nodes, self.nodes.partition_point(|node| *node.key < *text));
        from.iter().take_while(move |node| node.key.starts_with(text)).flat_map(|node| node.values.iter().copied())
    }
}

use std::collections::BTreeSet;

use crate::limits;

#[derive(Default)]
pub struct Lookups {
    /// Deduplicated only once there are enough to reach the limit.
    noted: Vec<Vec<u8>>,
    distinct: Option<BTreeSet<Vec<u8>>>,
}

impl Lookups {
    /// False for a new path past the limit.
    pub fn add(&mut self, path: Vec<u8>) -> bool {
        if self.distinct.is_none() && self.noted.len() < limits::PATHS {
            self.noted.push(path);
            return true;
        }
        let distinct = self
            .distinct
            .get_or_insert_with(|| self.noted.drain(..).collect());
        distinct.contains(&path) || (distinct.len() < limits::PATHS && distinct.insert(path))
    }

    pub fn sorted(&self, wanted: impl Fn(&str) -> bool) -> Vec<String> {
        let paths = self
            .distinct
            .iter()
            .flatten()
            .chain(&self.noted)
            .filter_map(|path| str::from_utf8(path).ok());
        paths
            .filter(|path| wanted(path))
            .collect::<BTreeSet<_>>()
            .into_iter()
            .map(str::to_owned)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::{Lookups, limits};

    #[test]
    fn repeats_do_not_count_towards_the_limit() {
        let path = |number: usize| format!("/{number}").into_bytes();
        let mut lookups = Lookups::default();
        assert!((0..limits::PATHS * 2).all(|number| lookups.add(path(number / 2))));
        assert!(!lookups.add(path(limits::PATHS)));
        assert!(lookups.add(path(0)));
        assert_eq!(lookups.sorted(|_| true).len(), limits::PATHS);
    }
}

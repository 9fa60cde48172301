//! A call's arguments as columns.

use std::cmp::Reverse;
use std::collections::HashMap;

use doorward_value::Value;

use super::cell::ReportCell;
use crate::visible;

// An agent chooses the names, so everything about them is bounded.
const MAX_COLUMNS: usize = 100;
const MAX_NAMES: usize = 10_000;
const MAX_NAME_BYTES: usize = 120;
const MAX_DEPTH: usize = 3;

/// Each value under its path, such as `args.to.name`. No two have the same path.
pub(super) fn flatten(args: &Value) -> Vec<(String, ReportCell)> {
    fn descend(path: String, value: &Value, depth: usize, cells: &mut Vec<(String, ReportCell)>) {
        let members = value.as_object().filter(|it| depth == 0 || !it.is_empty());
        let Some(members) = members.filter(|_| depth < MAX_DEPTH && path.len() < MAX_NAME_BYTES)
        else {
            return cells.push((path, ReportCell::argument(value)));
        };
        for (name, member) in members {
            let is_plain = |it: char| it.is_ascii_alphanumeric() || matches!(it, '_' | '-');
            let path = match !name.is_empty() && name.chars().all(is_plain) {
                true => format!("{path}.{name}"),
                false => format!("{path}[{}]", visible(&Value::from(name.as_str()).to_string())),
            };
            descend(path, member, depth + 1, cells);
        }
    }
    let mut cells = Vec::new();
    descend("args".to_owned(), args, 0, &mut cells);
    cells
}

/// For each path: when it was first met, and how often.
#[derive(Default)]
pub(super) struct PathCounts(HashMap<String, (usize, u64)>);

impl PathCounts {
    pub(super) fn add(&mut self, arguments: Vec<(String, ReportCell)>) {
        // One call cannot use up the room.
        for (path, _) in arguments.into_iter().take(MAX_COLUMNS) {
            let known = self.0.len();
            if path.len() <= MAX_NAME_BYTES && (known < MAX_NAMES || self.0.contains_key(&path)) {
                self.0.entry(path).or_insert((known, 0)).1 += 1;
            }
        }
    }

    /// The commonest paths, in the order in which they were met.
    pub(super) fn columns(self) -> Vec<String> {
        let mut paths = Vec::from_iter(self.0);
        paths.sort_by_key(|&(_, (first, count))| (Reverse(count), first));
        paths.truncate(MAX_COLUMNS);
        paths.sort_by_key(|&(_, (first, _))| first);
        paths.into_iter().map(|(path, _)| path).collect()
    }
}

#[cfg(test)]
mod tests {
    use doorward_value::json;

    use super::*;

    #[test]
    fn a_name_with_a_dot_cannot_pose_as_another_argument() {
        let cells = flatten(&json!({"to": {"name": "Acme"}, "to.name": "Other", "": {}}));
        let paths: Vec<_> = cells.iter().map(|(path, _)| path).collect();
        assert_eq!(paths, ["args.to.name", r#"args["to.name"]"#, r#"args[""]"#]);
    }

    #[test]
    fn a_flood_of_names_leaves_the_common_ones_their_columns() {
        let mut counts = PathCounts::default();
        counts.add(flatten(&Value::from_iter((0..50_000).map(|n| (format!("n{n}"), n)))));
        (0..2).for_each(|_| counts.add(flatten(&json!({"amount": 1}))));
        let columns = counts.columns();
        assert_eq!((columns.len(), &*columns[MAX_COLUMNS - 1]), (MAX_COLUMNS, "args.amount"));
    }
}

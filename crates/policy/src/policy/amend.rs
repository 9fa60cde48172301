//! Adding to a policy's text, and keeping all that its author wrote as it is.

use super::Policy;
use super::include::ParsedFiles;
use crate::syntax::source::Source;
use crate::syntax::yaml::Spot;

impl Policy {
    /// The file that defines `name` under `section`, with `key: value` added. `None` if it has that key.
    pub fn with_member(&self, [section, name, key]: [&str; 3], value: &str) -> Option<Source> {
        let parsed = ParsedFiles::of(&self.sources);
        let map = parsed.files.iter().find_map(|(_, tree)| tree.root().get(section)?.get(name))?;
        map.get(key).is_none().then(|| self.with_entry(map, &format!("{key}: {value}")))?
    }

    /// The root file, with `name` among those that it includes.
    pub fn with_include(&self, name: &str) -> Option<Source> {
        let (parsed, name) = (ParsedFiles::of(&self.sources), doorward_value::json!(name));
        let root = parsed.files.first()?.1.root();
        let Some(list) = root.get("include") else {
            return self.with_entry(root, &format!("include: [{name}]"));
        };
        self.with_text(list.items().next()?, |before| match before.trim_end().ends_with('-') {
            true => format!("{name}\n{before}"),
            false => format!("{name}, "),
        })
    }

    fn with_entry(&self, map: Spot, entry: &str) -> Option<Source> {
        self.with_text(map.key(map.keys().next()?), |before| match before.trim() {
            "" => format!("{entry}\n{before}"),
            _ => format!("{entry}, "),
        })
    }

    /// Puts text before `spot`. `text` is given what stands before that on its line.
    fn with_text(&self, spot: Spot, text: impl FnOnce(&str) -> String) -> Option<Source> {
        let mut file = self.sources.files.iter().find(|file| file.name == spot.file)?.clone();
        let start: usize =
            file.text.split_inclusive('\n').take(spot.line() - 1).map(str::len).sum();
        let (length, _) = file.text[start..].char_indices().nth(spot.column() - 1)?;
        let text = text(&file.text[start..start + length]);
        file.text.insert_str(start + length, &text);
        Some(file)
    }
}

//! The commands that a role ran, as grants.

use std::collections::BTreeMap;

use doorward_content::holds_mask;

use crate::lint::commands::admits_any_program;
use crate::rules::command::FURTHER_ARGUMENTS;

/// Past this many forms of one command, what they share is granted with any further arguments.
const MAX_FORMS: usize = 12;
const MAX_GRANTS: usize = 1000;
const MAX_BYTES: usize = 1024;

/// Each grant with its count of calls, by the program and its first argument.
#[derive(Default)]
pub(super) struct SeenCommands {
    families: BTreeMap<Vec<String>, BTreeMap<Vec<String>, u64>>,
    grants: usize,
}

impl SeenCommands {
    pub fn add(&mut self, mut words: Vec<String>) -> Result<(), &'static str> {
        let mut bytes = 0;
        let unfit = words.iter().position(|word| {
            bytes += word.len() + 1;
            bytes > MAX_BYTES || word == FURTHER_ARGUMENTS || holds_mask(word)
        });
        if unfit == Some(0) || words.first().is_none_or(|program| program.contains('*')) {
            return Err("the command is not on record, or its program cannot be named in a grant");
        }
        if let Some(place) = unfit {
            words =
                opened(&words[..place]).ok_or("granting the command would admit any program")?;
        }
        let key = words[..words.len().min(2)].to_vec();
        let family = self.families.get_mut(&key).into_iter().flatten();
        let admits = |grant: &[String]| match grant.split_last() {
            Some((last, fixed)) if last == FURTHER_ARGUMENTS => words.starts_with(fixed),
            _ => grant == words,
        };
        if let Some((_, count)) = { family }.find(|(grant, _)| admits(grant)) {
            *count += 1;
            return Ok(());
        }
        if self.grants == MAX_GRANTS {
            return Err("there are too many different commands");
        }
        let family = self.families.entry(key).or_default();
        self.grants += 1;
        family.insert(words.clone(), 1);
        if family.len() > MAX_FORMS {
            let shared =
                |grant: &Vec<String>| grant.iter().zip(&words).take_while(|(a, b)| a == b).count();
            let shared = family.keys().map(shared).min().unwrap_or_default();
            if let Some(grant) = opened(&words[..shared]) {
                self.grants -= family.len() - 1;
                *family = [(grant, family.values().sum())].into();
            }
        }
        Ok(())
    }

    pub fn grants(&self) -> impl Iterator<Item = (&Vec<String>, &u64)> {
        self.families.values().flatten()
    }
}

/// The grant of whatever starts with `words`, unless that would admit any program.
fn opened(words: &[String]) -> Option<Vec<String>> {
    Some([words, &[FURTHER_ARGUMENTS.to_owned()]].concat()).filter(|it| !admits_any_program(it))
}

//! What `find` finds, and what it does with it.

use crate::shell::shape::{FOUND, LOOSE, Word, is_listed};

const MAX_SHAPES: usize = 32;

pub(super) struct FindCommand<'a> {
    /// The shapes of the paths.
    pub found: Vec<String>,
    /// What follows each `-exec` and its kind.
    pub commands: Vec<&'a [Word]>,
    pub deletes: bool,
    /// Whether it prints those paths, and nothing else.
    pub lists: bool,
}

impl<'a> FindCommand<'a> {
    pub fn read(words: &'a [Word]) -> Self {
        let is_flag = |word: &&Word| is_listed("-H -L -P -E", &word.shape);
        let words = &words[1 + words[1..].iter().take_while(is_flag).count()..];
        let is_root = |word: &&Word| !word.shape.starts_with(['-', '(', '!']);
        let (roots, mut rest) = words.split_at(words.iter().take_while(is_root).count());
        let mut this =
            Self { found: Vec::new(), commands: Vec::new(), deletes: false, lists: true };
        // A name narrows what is found only if each alternative has one.
        let (mut names, mut is_narrow, mut has_name, mut negated) =
            (Vec::new(), true, false, false);
        while let [word, after @ ..] = rest {
            rest = after;
            match word.shape.as_str() {
                "-exec" | "-execdir" | "-ok" | "-okdir" => {
                    let length = after.iter().take_while(|it| !is_listed("; +", &it.shape)).count();
                    this.commands.push(&after[..length]);
                    (rest, this.lists) = (&after[length..], false);
                    is_narrow &= has_name;
                }
                "-name" | "-iname" | "-path" | "-ipath" if !negated => {
                    let prunes = after.get(1).is_some_and(|it| it.shape == "-prune");
                    let name = after.first().filter(|_| !prunes);
                    names.extend(name.map(|it| it.shape.replace(['*', '?'], &FOUND.to_string())));
                    has_name = true;
                }
                "-empty" if !negated => {
                    names.push(format!("{FOUND}(empty)"));
                    has_name = true;
                }
                "-o" | "-or" | "," => is_narrow &= std::mem::take(&mut has_name),
                "-delete" => (this.deletes, is_narrow) = (true, is_narrow && has_name),
                "-printf" | "-ls" => this.lists = false,
                _ => {}
            }
            // What is negated as a group is not followed.
            is_narrow &= !(negated && word.shape == "(");
            negated = is_listed("! -not", &word.shape);
        }
        if !(is_narrow && has_name) || names.is_empty() || names.iter().any(|it| it.contains('[')) {
            names.push(FOUND.into());
        }
        let roots: Vec<_> = roots.iter().map(|root| root.shape.as_str()).collect();
        if roots.len().max(1) * names.len() > MAX_SHAPES {
            this.found.push(LOOSE.into());
            return this;
        }
        for root in if roots.is_empty() { vec!["."] } else { roots } {
            this.found.extend(names.iter().map(|name| format!("{root}/{name}")));
        }
        this
    }
}

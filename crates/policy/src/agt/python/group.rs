//! All that starts with a `(`, and references back to it.

use super::{ALWAYS, Flags, Parser, RegexPiece};

impl<'a> Parser<'a> {
    pub(super) fn group(&mut self, depth: usize) -> Result<(), String> {
        let outer = self.flags;
        let backtracking = ["?=", "?!", "?<=", "?<!", "?>"].into_iter().find(|sign| self.eat(sign));
        let open = if let Some(sign) = backtracking {
            self.backtracks = true;
            format!("({sign}")
        } else if self.eat("?#") {
            return self.until(')').map(drop);
        } else if self.eat("?P=") {
            let number = self.group_number()?;
            return self.backreference(number);
        } else if self.eat("?(") {
            self.backtracks = true;
            let number = self.group_number()?;
            self.tested.push(number);
            // With nothing after it, the condition would become an assertion.
            format!("(?({number}){ALWAYS}")
        } else if self.eat("?P<") {
            let name = self.until('>')?;
            self.groups.push(Some(name));
            "(".to_owned()
        } else if self.eat("?") {
            self.flags = self.read_flags()?;
            if !self.eat(":") {
                let global = self.eat(")") && self.pieces.is_empty();
                return global
                    .then_some(())
                    .ok_or_else(|| "flags belong at the very start".to_owned());
            }
            "(?:".to_owned()
        } else {
            self.groups.push(None);
            "(".to_owned()
        };
        self.pieces.push(RegexPiece::Open(open));
        self.alternatives(depth + 1)?;
        self.flags = outer;
        self.pieces.push(RegexPiece::Close);
        self.eat(")").then_some(()).ok_or_else(|| "a `(` is never closed".to_owned())
    }

    pub(super) fn require_group(&self, number: usize) -> Result<(), String> {
        if number == 0 || number > self.groups.len() {
            return Err(format!("there is no group {number} to refer to"));
        }
        Ok(())
    }

    pub(super) fn backreference(&mut self, number: usize) -> Result<(), String> {
        self.require_group(number)?;
        self.backtracks = true;
        self.push(format!(r"(?{}:\{number})", if self.flags.ignore_case { "i" } else { "" }));
        Ok(())
    }

    fn group_number(&mut self) -> Result<usize, String> {
        let name = self.until(')')?;
        let named = self.groups.iter().position(|group| *group == Some(name));
        let number = named.map(|position| position + 1).or_else(|| name.parse().ok());
        number.ok_or_else(|| format!("there is no group named `{name}`"))
    }

    fn read_flags(&mut self) -> Result<Flags, String> {
        let (mut flags, mut on) = (self.flags, true);
        while !self.rest.starts_with([':', ')']) {
            match self.next() {
                Some('-') if on => on = false,
                Some('a') if on => flags.ascii = true,
                Some('u') if on => flags.ascii = false,
                Some('i') => flags.ignore_case = on,
                Some('m') => flags.multiline = on,
                Some('s') => flags.dot_all = on,
                Some('x') => flags.verbose = on,
                _ => return Err("Python has no such group or flag after `(?`".to_owned()),
            }
        }
        Ok(flags)
    }

    fn until(&mut self, end: char) -> Result<&'a str, String> {
        let (text, rest) =
            self.rest.split_once(end).ok_or_else(|| format!("a `{end}` is missing"))?;
        self.rest = rest;
        Ok(text)
    }
}

//! A JSON object. It keeps its members in order, and shares them with its copies until one changes.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::ops::Index;
use std::sync::{Arc, Weak};
use std::{fmt, iter, mem, slice, vec};

use crate::Value;

/// Up to this many members, reading the keys one by one is faster than hashing.
const FEW_MEMBERS: usize = 16;

/// A member's name. A short one takes no memory of its own.
pub type Key = smol_str::SmolStr;

type Member = (Key, Value);
pub type IterMut<'a> = iter::Map<slice::IterMut<'a, Member>, fn(&mut Member) -> (&Key, &mut Value)>;

#[derive(Clone, Default)]
pub struct Map(Option<Arc<Members>>);

#[derive(Clone, Default)]
struct Members {
    list: Vec<Member>,
    #[expect(clippy::box_collection, reason = "most objects have none, and should stay small")]
    positions: Option<Box<HashMap<Key, usize>>>,
}

/// The same for an object and its unchanged copies, and for no other. It does not keep their memory.
pub struct MapIdentity(Weak<Members>);

#[derive(Clone)]
pub struct MapIter<'a>(slice::Iter<'a, Member>);

impl Map {
    pub const fn new() -> Self {
        Self(None)
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.list().len()
    }

    pub fn is_empty(&self) -> bool {
        self.list().is_empty()
    }

    pub fn contains_key(&self, key: &str) -> bool {
        self.position(key).is_some()
    }

    #[inline]
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.position(key).map(|at| &self.list()[at].1)
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Value> {
        self.position(key).map(|at| &mut self.members_mut().list[at].1)
    }

    /// A member that is there already keeps its place, and its old value is given.
    pub fn insert(&mut self, key: impl Into<Key>, value: Value) -> Option<Value> {
        self.members_mut().insert(key.into(), value)
    }

    /// The member `key`, which is added if it is absent.
    pub fn get_or_insert(&mut self, key: &str, value: impl FnOnce() -> Value) -> &mut Value {
        let members = self.members_mut();
        let at = members.position(key).unwrap_or_else(|| members.push(key.into(), value()));
        &mut members.list[at].1
    }

    /// The other members keep their order.
    pub fn remove(&mut self, key: &str) -> Option<Value> {
        let at = self.position(key)?;
        let members = self.members_mut();
        let (_, value) = members.list.remove(at);
        members.number();
        Some(value)
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&Key, &mut Value) -> bool) {
        let members = self.members_mut();
        members.list.retain_mut(|(key, value)| keep(key, value));
        members.number();
    }

    #[inline]
    pub fn iter(&self) -> MapIter<'_> {
        MapIter(self.list().iter())
    }

    pub fn iter_mut(&mut self) -> IterMut<'_> {
        let list = self.0.as_mut().map(|members| &mut Arc::make_mut(members).list[..]);
        list.unwrap_or_default().iter_mut().map(|(key, value)| (&*key, value))
    }

    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &Key> + Clone {
        self.list().iter().map(|(key, _)| key)
    }

    pub fn values(&self) -> impl DoubleEndedIterator<Item = &Value> + Clone {
        self.list().iter().map(|(_, value)| value)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        self.iter_mut().map(|(_, value)| value)
    }

    /// `None` if it has no copy, since it then cannot be met again.
    pub fn identity(&self) -> Option<MapIdentity> {
        let shared = self.0.as_ref().filter(|members| Arc::strong_count(members) > 1);
        shared.map(Arc::downgrade).map(MapIdentity)
    }

    /// Fails with a key that is repeated.
    pub(crate) fn of_distinct(list: Vec<Member>) -> Result<Self, Key> {
        let mut members = Members { list, positions: None };
        members.number();
        let mut keys = members.list.iter().map(|(key, _)| key).enumerate();
        if let Some((_, key)) = keys.find(|&(at, key)| members.position(key) != Some(at)) {
            return Err(key.clone());
        }
        Ok(Self((!members.list.is_empty()).then(|| Arc::new(members))))
    }

    #[inline]
    fn list(&self) -> &[Member] {
        self.0.as_ref().map_or(&[], |members| &members.list)
    }

    #[inline]
    fn position(&self, key: &str) -> Option<usize> {
        self.0.as_ref()?.position(key)
    }

    /// They move to a new address if they have a copy or an identity, which therefore stays true.
    fn members_mut(&mut self) -> &mut Members {
        Arc::make_mut(self.0.get_or_insert_default())
    }
}

impl Members {
    #[inline]
    fn position(&self, key: &str) -> Option<usize> {
        match &self.positions {
            Some(positions) => positions.get(key).copied(),
            None => self.list.iter().position(|(name, _)| name == key),
        }
    }

    fn insert(&mut self, key: Key, value: Value) -> Option<Value> {
        let Some(at) = self.position(&key) else {
            self.push(key, value);
            return None;
        };
        Some(mem::replace(&mut self.list[at].1, value))
    }

    #[inline]
    fn push(&mut self, key: Key, value: Value) -> usize {
        let at = self.list.len();
        self.positions.iter_mut().for_each(|positions| _ = positions.insert(key.clone(), at));
        self.list.push((key, value));
        if at == FEW_MEMBERS {
            self.number();
        }
        at
    }

    fn number(&mut self) {
        let numbered = self.list.iter().enumerate().map(|(at, (key, _))| (key.clone(), at));
        self.positions = (self.list.len() > FEW_MEMBERS).then(|| Box::new(numbered.collect()));
    }
}

/// The order of the members does not count.
impl PartialEq for Map {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.list(), other.list())
            || self.len() == other.len() && self.iter().all(|(key, it)| other.get(key) == Some(it))
    }
}

impl Eq for Map {}

impl fmt::Debug for Map {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_map().entries(self).finish()
    }
}

/// An absent member reads as null.
impl Index<&str> for Map {
    type Output = Value;

    fn index(&self, key: &str) -> &Value {
        self.get(key).unwrap_or(&Value::Null)
    }
}

impl<K: Into<Key>> Extend<(K, Value)> for Map {
    fn extend<I: IntoIterator<Item = (K, Value)>>(&mut self, more: I) {
        let mut more = more.into_iter().peekable();
        if more.peek().is_some() {
            let members = self.members_mut();
            members.list.reserve(more.size_hint().0);
            more.for_each(|(key, value)| _ = members.insert(key.into(), value));
        }
    }
}

impl<K: Into<Key>> FromIterator<(K, Value)> for Map {
    fn from_iter<I: IntoIterator<Item = (K, Value)>>(members: I) -> Self {
        let mut map = Self::new();
        map.extend(members);
        map
    }
}

impl IntoIterator for Map {
    type Item = Member;
    type IntoIter = vec::IntoIter<Member>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.map(Arc::unwrap_or_clone).unwrap_or_default().list.into_iter()
    }
}

impl<'a> IntoIterator for &'a Map {
    type Item = (&'a Key, &'a Value);
    type IntoIter = MapIter<'a>;

    fn into_iter(self) -> MapIter<'a> {
        self.iter()
    }
}

impl<'a> IntoIterator for &'a mut Map {
    type Item = (&'a Key, &'a mut Value);
    type IntoIter = IterMut<'a>;

    fn into_iter(self) -> IterMut<'a> {
        self.iter_mut()
    }
}

impl<'a> Iterator for MapIter<'a> {
    type Item = (&'a Key, &'a Value);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.0.next().map(|(key, value)| (key, value))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl DoubleEndedIterator for MapIter<'_> {
    fn next_back(&mut self) -> Option<Self::Item> {
        self.0.next_back().map(|(key, value)| (key, value))
    }
}

impl MapIdentity {
    /// Whether the object is still there to be met.
    pub fn is_alive(&self) -> bool {
        self.0.strong_count() > 0
    }
}

impl PartialEq for MapIdentity {
    fn eq(&self, other: &Self) -> bool {
        self.0.ptr_eq(&other.0)
    }
}

impl Eq for MapIdentity {}

impl Hash for MapIdentity {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.as_ptr().hash(hasher);
    }
}

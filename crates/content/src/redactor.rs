//! A policy's patterns and detectors, the credentials that Doorward holds and the built-in formats.

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, Weak};

use doorward_value::Value;

use super::escapes::{ESCAPE, Stripper};
use super::leads::Ending;
use super::matcher::Matcher;
use super::redaction::Detectors;
use super::scalar::escaped;
use super::scan::Scan;
use super::spans::{self, Span, Spans};
use super::target::Target;
use super::team::TeamPatterns;
use super::{
    Audience, KnownValues, MASK, Namer, Original, Pattern, PatternError, Reach, Redaction, StandIn,
    Stream, credentials, json, personal,
};

/// Finds and masks secrets. Build it once and share it between threads. Its variants, for an
/// audience or with stand-ins, are cheap to make.
#[derive(Clone)]
pub struct Redactor {
    compiled: Arc<Compiled>,
    pub(super) detectors: Detectors,
    pub(super) masks_credentials: bool,
    masks_patterns: bool,
    known: Vec<Arc<KnownValues>>,
    namer: Option<Arc<dyn Namer>>,
}

#[derive(Clone)]
struct Compiled {
    matchers: Vec<(Arc<Matcher>, Reach)>,
    team: Option<TeamPatterns>,
    /// By audience.
    detectors: [Detectors; 3],
}

/// Equal only for redactors that find the same things. It keeps none of their secrets alive.
#[derive(Clone)]
pub struct SearchId {
    compiled: Weak<Compiled>,
    switches: (Detectors, bool, bool),
    known: Vec<Weak<KnownValues>>,
}

impl PartialEq for SearchId {
    fn eq(&self, other: &Self) -> bool {
        self.compiled.ptr_eq(&other.compiled)
            && self.switches == other.switches
            && self.known.iter().map(Weak::as_ptr).eq(other.known.iter().map(Weak::as_ptr))
    }
}

impl Redactor {
    /// As [`Self::of`], for patterns that are never restored.
    pub fn new(patterns: &[Pattern], secrets: &[&str]) -> Result<Self, PatternError> {
        let fixed = |it: &Pattern| Redaction::Pattern { pattern: it.clone(), restore: false };
        Self::of(&patterns.iter().map(fixed).collect::<Vec<_>>(), secrets)
    }

    /// Masks the patterns of `redactions`, the built-in credential formats, and each of `secrets` in
    /// its exact case. White space around a secret is no part of it, and a blank secret is skipped.
    /// Personal data is masked only [`Self::toward`] an audience.
    pub fn of(redactions: &[Redaction], secrets: &[&str]) -> Result<Self, PatternError> {
        let matchers = matchers(redactions, secrets)?;
        let detectors = Audience::ALL.map(|audience| Detectors::kept_from(audience, redactions));
        Ok(Self {
            compiled: Arc::new(Compiled { matchers, team: None, detectors }),
            detectors: Detectors::default(),
            masks_credentials: true,
            masks_patterns: true,
            known: Vec::new(),
            namer: None,
        })
    }

    /// Masks a team's `redactions` and `secrets` too. The team's patterns never see a secret, or what
    /// they mask around one would spell it out.
    pub fn with_team(
        &self,
        redactions: &[Redaction],
        secrets: &[&str],
    ) -> Result<Self, PatternError> {
        let team = TeamPatterns {
            secrets: matchers(&[], secrets)?.into_iter().map(|(it, _)| it).collect(),
            matchers: matchers(redactions, &[])?,
        };
        let detectors = Audience::ALL.map(|audience| {
            self.compiled.detectors[audience as usize]
                .union(Detectors::named_for(audience, redactions))
        });
        let compiled =
            Compiled { matchers: self.compiled.matchers.clone(), team: Some(team), detectors };
        Ok(Self { compiled: Arc::new(compiled), ..self.clone() })
    }

    /// Masks the personal data that is kept from any of `audiences`, and no other.
    pub fn toward(&self, audiences: &[Audience]) -> Self {
        let each = audiences.iter().map(|&audience| self.compiled.detectors[audience as usize]);
        Self { detectors: each.fold(Detectors::default(), Detectors::union), ..self.clone() }
    }

    /// Writes stand-ins for what can be restored.
    pub fn naming(self, namer: Arc<dyn Namer>) -> Self {
        Self { namer: Some(namer), ..self }
    }

    /// Masks these values too.
    pub fn knowing(mut self, known: impl IntoIterator<Item = Arc<KnownValues>>) -> Self {
        self.known.extend(known);
        self
    }

    /// Masks only the policy's patterns and the credentials that Doorward holds.
    pub fn without_built_ins(self) -> Self {
        Self {
            masks_credentials: false,
            detectors: Detectors::default(),
            known: Vec::new(),
            ..self
        }
    }

    /// Masks these credentials too, which only one caller holds.
    pub fn also_masking<'a>(
        &self,
        secrets: impl Iterator<Item = &'a str>,
    ) -> Result<Self, PatternError> {
        let targets: Vec<_> = secrets.map(Target::exact).collect();
        if targets.is_empty() {
            return Ok(self.clone());
        }
        let (mut compiled, matcher) =
            (Compiled::clone(&self.compiled), Arc::new(Matcher::new(&targets)?));
        match &mut compiled.team {
            Some(team) => team.secrets.push(matcher),
            None => compiled.matchers.push((matcher, Reach::Nowhere)),
        }
        Ok(Self { compiled: Arc::new(compiled), ..self.clone() })
    }

    /// Masks only the personal data that `other` leaves, for text that `other` has masked.
    pub fn beyond(self, other: &Self) -> Self {
        let detectors = self.detectors.without(other.detectors);
        Self { detectors, masks_patterns: false, ..self.without_built_ins() }
    }

    pub fn search_id(&self) -> SearchId {
        let Self { compiled, detectors, masks_credentials, masks_patterns, known, namer: _ } = self;
        SearchId {
            compiled: Arc::downgrade(compiled),
            switches: (*detectors, *masks_credentials, *masks_patterns),
            known: known.iter().map(Arc::downgrade).collect(),
        }
    }

    /// Whether the text holds anything to mask.
    pub fn finds(&self, text: &str) -> bool {
        !self.spans("", text).is_empty()
    }

    /// Whether any string, key or number holds anything to mask.
    pub fn finds_in_json(&self, value: &Value) -> bool {
        json::found_in(self, value)
    }

    /// The text with one mask for each run of matched bytes.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.with_masks(text, self.spans("", text))
    }

    /// Masks strings, keys and numbers in place, and says whether anything changed. A masked number
    /// becomes a string, keys that would collide are numbered, and JSON inside a string stays valid.
    pub fn mask_json(&self, value: &mut Value) -> bool {
        json::mask(self, "", value)
    }

    /// As [`Self::mask_json`], for the value of a member whose `key` may label it.
    pub fn mask_member(&self, key: &str, value: &mut Value) -> bool {
        json::mask(self, key, value)
    }

    pub(super) fn team(&self) -> Option<&TeamPatterns> {
        self.compiled.team.as_ref().filter(|_| self.masks_patterns)
    }

    pub(super) fn matchers(&self) -> &[(Arc<Matcher>, Reach)] {
        if self.masks_patterns { &self.compiled.matchers } else { &[] }
    }

    /// What to mask in `text`, which is the value of a member called `key`.
    pub(super) fn spans(&self, key: &str, text: &str) -> Vec<Span> {
        let mut found = self.scan(text);
        if memchr::memchr(ESCAPE as u8, text.as_bytes()).is_some() {
            let mut stripper = Stripper::default();
            let stripped = self.scan(&stripper.push(text)).into_merged();
            found.extend(stripped.into_iter().map(|span| stripper.carry_back(span)));
        }
        if self.masks_credentials && credentials::may_label(key, text)
            || !self.detectors.is_empty() && personal::may_label(key, text)
        {
            let quote = if text.contains('"') { '\'' } else { '"' };
            let line = format!("{key}: {quote}{text}{quote}");
            let value = line.len() - 1 - text.len()..line.len() - 1;
            found.extend(spans::within(self.scan(&line).merged(), value));
        }
        let mut spans = found.into_merged();
        spans.retain(|span| !StandIn::surrounds(text, &span.place));
        if self.namer.is_none() {
            spans.iter_mut().for_each(|span| span.reach = Reach::Nowhere);
        }
        spans
    }

    fn scan(&self, text: &str) -> Spans {
        let mut spans = Spans::default();
        Scan::default().advance(self, text, 0, Ending::Final, &mut spans);
        self.known
            .iter()
            .for_each(|known| known.find(text, !self.detectors.is_empty(), &mut spans));
        spans
    }

    pub(super) fn with_masks<'a>(&self, text: &'a str, spans: Vec<Span>) -> Cow<'a, str> {
        if spans.is_empty() {
            return Cow::Borrowed(text);
        }
        let (mut masked, mut copied) = (String::with_capacity(text.len()), 0);
        for Span { place, reach } in spans {
            masked += &text[copied..place.start];
            copied = place.end;
            self.write_mask(&mut masked, &text[place], false, reach);
        }
        Cow::Owned(masked + &text[copied..])
    }

    pub(super) fn write_mask(
        &self,
        output: &mut String,
        text: &str,
        is_number: bool,
        reach: Reach,
    ) {
        let is_restorable = reach != Reach::Nowhere && text.len() <= Stream::MAX_HELD_BYTES;
        let namer = self.namer.as_ref().filter(|_| is_restorable);
        match namer.and_then(|it| it.name(Original { text: text.to_owned(), is_number, reach })) {
            Some(stand_in) => *output += &stand_in.to_string(),
            None => {
                self.namer.iter().for_each(|namer| namer.note_plain_mask());
                *output += MASK;
            }
        }
    }
}

/// One for what is never restored, and one for what is, where there is any.
fn matchers(
    redactions: &[Redaction],
    secrets: &[&str],
) -> Result<Vec<(Arc<Matcher>, Reach)>, PatternError> {
    let (mut fixed, mut restorable) = (Vec::new(), Vec::new());
    for redaction in redactions {
        match redaction {
            Redaction::Pattern { pattern, restore: true } => restorable.push(pattern.target()?),
            Redaction::Pattern { pattern, .. } => fixed.push(pattern.target()?),
            Redaction::Detect { .. } => {}
        }
    }
    for secret in secrets.iter().map(|secret| secret.trim()).filter(|s| !s.is_empty()) {
        fixed.push(Target::exact(secret));
        // Logs and streamed tool-call arguments hold JSON that is never decoded.
        fixed.extend(Some(escaped(secret)).filter(|it| it != secret).map(|it| Target::exact(&it)));
    }
    let sets = [(fixed, Reach::Nowhere), (restorable, Reach::Source)].into_iter();
    sets.filter(|(targets, _)| !targets.is_empty())
        .map(|(targets, reach)| Ok((Arc::new(Matcher::new(&targets)?), reach)))
        .collect()
}

impl json::Search for Redactor {
    fn finds(&self, key: &str, text: &str) -> bool {
        !self.spans(key, text).is_empty()
    }

    fn is_anchored(&self) -> bool {
        let of_team = self.team().into_iter().flat_map(|team| &team.matchers);
        self.matchers().iter().chain(of_team).any(|(matcher, _)| matcher.is_anchored())
    }
}

impl fmt::Debug for Redactor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Redactor").finish_non_exhaustive()
    }
}

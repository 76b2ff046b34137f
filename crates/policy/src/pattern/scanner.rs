//! A search that can be interrupted, and that finds all matches in linear time for most patterns.
//!
//! A search by the `regex` crate runs to its end, and its iteration over matches is quadratic where
//! each search reads far past its match. So this module steps through that crate's lazy DFA itself.

use std::ops::Range;

use regex_automata::hybrid::LazyStateID;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson::{self, WhichCaptures};
use regex_automata::util::pool::Pool;
use regex_automata::{Anchored, Input, MatchKind};

use crate::budget::{self, Exceeded};

/// The bytes between two checkpoints, at which a search charges its steps and notes its state.
const CHECKPOINT_BYTES: usize = 64;

type MakeCaches = Box<dyn Fn() -> [Cache; 2] + Send + Sync>;

/// The automata of a pattern that has no Unicode word boundary.
pub(super) struct Scanner {
    forward: DFA,
    reverse: DFA,
    caches: Pool<[Cache; 2], MakeCaches>,
}

impl Scanner {
    pub fn new(source: &str) -> Result<Self, String> {
        let build = |is_reverse, kind| {
            let nfa =
                thompson::Config::new().reverse(is_reverse).which_captures(WhichCaptures::None);
            let dfa = DFA::config().match_kind(kind).skip_cache_capacity_check(true);
            DFA::builder().thompson(nfa).configure(dfa).build(source).map_err(|it| it.to_string())
        };
        let (forward, reverse) =
            (build(false, MatchKind::LeftmostFirst)?, build(true, MatchKind::All)?);
        let both = [forward.clone(), reverse.clone()];
        let make_caches: MakeCaches = Box::new(move || both.each_ref().map(DFA::create_cache));
        Ok(Self { forward, reverse, caches: Pool::new(make_caches) })
    }

    /// Lends `work` a search of `text`.
    pub fn search<T>(&self, text: &str, work: impl FnOnce(&mut Search) -> T) -> T {
        let mut caches = self.caches.get();
        let [forward, reverse] = &mut *caches;
        let clear_count = forward.clear_count();
        work(&mut Search {
            scanner: self,
            text,
            forward,
            reverse,
            visited: Vec::new(),
            clear_count,
        })
    }
}

/// The search for successive matches in one text.
pub(super) struct Search<'s> {
    scanner: &'s Scanner,
    text: &'s str,
    forward: &'s mut Cache,
    reverse: &'s mut Cache,
    /// The state at each checkpoint that an earlier search passed after its match. That search
    /// found no other match from there, so a later search in the same state can stop.
    visited: Vec<Option<LazyStateID>>,
    /// How often the cache had been cleared when `visited` was filled. Clearing renumbers states.
    clear_count: usize,
}

/// The automata are set never to give up, so this error does not occur. It would fail closed.
fn gave_up<E>(_: E) -> Exceeded {
    Exceeded::Time
}

impl Search<'_> {
    pub fn is_match(&mut self) -> Result<bool, Exceeded> {
        Ok(self.find_end(0, true)?.is_some())
    }

    /// The first match at or after `from`, which must not lie before the end of the last match.
    pub fn find(&mut self, from: usize) -> Result<Option<Range<usize>>, Exceeded> {
        let Some(end) = self.find_end(from, false)? else { return Ok(None) };
        Ok(Some(self.find_start(from, end)?..end))
    }

    fn find_end(&mut self, from: usize, takes_any: bool) -> Result<Option<usize>, Exceeded> {
        let (dfa, bytes) = (&self.scanner.forward, self.text.as_bytes());
        let input = Input::new(bytes).range(from..);
        let mut state = dfa.start_state_forward(self.forward, &input).map_err(gave_up)?;
        let (mut at, mut end) = (from, None);
        while at < bytes.len() {
            budget::spend(4 * CHECKPOINT_BYTES)?;
            let checkpoint = at / CHECKPOINT_BYTES + 1;
            let stop = bytes.len().min(checkpoint * CHECKPOINT_BYTES);
            while at < stop {
                state = dfa.next_state(self.forward, state, bytes[at]).map_err(gave_up)?;
                if state.is_tagged() {
                    // A DFA reports a match one byte late.
                    end = if state.is_match() { Some(at) } else { end };
                    if state.is_dead() || (takes_any && end.is_some()) {
                        return Ok(end);
                    }
                }
                at += 1;
            }
            if end.is_some() && at < bytes.len() && self.was_visited(checkpoint, state) {
                return Ok(end);
            }
        }
        state = dfa.next_eoi_state(self.forward, state).map_err(gave_up)?;
        Ok(if state.is_match() { Some(bytes.len()) } else { end })
    }

    /// Notes the state at a checkpoint, and says whether an earlier search had the same there.
    fn was_visited(&mut self, checkpoint: usize, state: LazyStateID) -> bool {
        if self.clear_count != self.forward.clear_count() {
            self.clear_count = self.forward.clear_count();
            self.visited.clear();
        }
        if self.visited.len() <= checkpoint {
            self.visited.resize(checkpoint + 1, None);
        }
        self.visited[checkpoint].replace(state) == Some(state)
    }

    fn find_start(&mut self, from: usize, end: usize) -> Result<usize, Exceeded> {
        let (dfa, bytes) = (&self.scanner.reverse, self.text.as_bytes());
        let input = Input::new(bytes).range(from..end).anchored(Anchored::Yes);
        let mut state = dfa.start_state_reverse(self.reverse, &input).map_err(gave_up)?;
        let mut start = from;
        // The byte before `from` is read too, since a match is reported one byte late.
        for at in (from.saturating_sub(1)..end).rev() {
            if at.is_multiple_of(CHECKPOINT_BYTES) {
                budget::spend(4 * CHECKPOINT_BYTES)?;
            }
            state = dfa.next_state(self.reverse, state, bytes[at]).map_err(gave_up)?;
            if state.is_match() {
                start = at + 1;
            } else if state.is_dead() {
                return Ok(start);
            }
        }
        let begins_text =
            from == 0 && dfa.next_eoi_state(self.reverse, state).map_err(gave_up)?.is_match();
        Ok(if begins_text { 0 } else { start })
    }
}

//! Finding one name without the whole catalog. While many servers start, each of their lists outdates
//! that catalog, and to build it again for each call would take quadratic time.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use foldhash::HashMap;

use super::view::{Seat, View};
use crate::catalog::{Catalog, Naming};
use crate::upstream::{ListKind, ListedItem};

/// What a server is taken to add to a catalog that has not been built yet.
const USUAL_ITEMS: usize = 64;

/// A view's seats, by name and by how their exposed names begin.
pub(super) struct SeatIndex {
    by_name: HashMap<Box<str>, usize>,
    by_stem: HashMap<String, Vec<usize>>,
    stem_lengths: Vec<usize>,
}

impl SeatIndex {
    fn new(seats: &[Arc<Seat>], naming: &Naming) -> Self {
        let (mut by_name, mut by_stem) = (HashMap::default(), HashMap::<_, Vec<_>>::default());
        for (at, seat) in seats.iter().enumerate() {
            by_name.entry(seat.config.name.as_str().into()).or_insert(at);
            by_stem.entry(naming.stem(seat.config.name_prefix())).or_default().push(at);
        }
        let mut stem_lengths: Vec<_> = by_stem.keys().map(String::len).collect();
        stem_lengths.sort_unstable();
        stem_lengths.dedup();
        Self { by_name, by_stem, stem_lengths }
    }
}

impl View {
    fn index(&self) -> &SeatIndex {
        self.index.get_or_init(|| Box::new(SeatIndex::new(&self.seats, &self.plan.naming)))
    }

    pub fn seat_named(&self, server: &str) -> Option<usize> {
        match self.seats.first() {
            Some(first) if first.config.name == server => Some(0),
            _ => self.index().by_name.get(server).copied(),
        }
    }

    /// The seats that could expose `name`, in order. All rivals for that name are among them.
    pub fn seats_for(&self, name: &str) -> Vec<usize> {
        if let [only] = &self.seats[..] {
            let fits = self.plan.naming.could_name(only.config.name_prefix(), name);
            return Vec::from_iter(fits.then_some(0));
        }
        let index = self.index();
        let stems = index.stem_lengths.iter().filter_map(|length| name.get(..*length));
        let mut seats: Vec<_> =
            stems.filter_map(|stem| index.by_stem.get(stem)).flatten().copied().collect();
        seats.sort_unstable();
        seats
    }

    /// The seat and the item behind the exposed name of a tool or prompt.
    pub fn find(&self, kind: ListKind, name: &str) -> Option<(usize, Arc<ListedItem>)> {
        let within = |catalog: &Catalog| {
            catalog.find(kind, name).map(|entry| (entry.source, entry.item.clone()))
        };
        if let Some(catalog) = self.current_catalog() {
            return within(&catalog);
        }
        // Once such detours have cost as much as the whole catalog would, it is built.
        let whole = self.last_catalog().map_or(0, |last| last.entries(kind).len());
        let is_due =
            self.detours.load(Ordering::Relaxed) > whole.max(self.seats.len() * USUAL_ITEMS);
        let seats = self.seats_for(name);
        if is_due || seats.len() == self.seats.len() {
            return within(&self.catalog());
        }
        let sources = seats.iter().map(|at| self.seats[*at].source()).collect();
        let part = Catalog::new(sources, &self.plan.naming, self.plan.exposure.clone());
        let cost: usize = ListKind::ALL.iter().map(|kind| part.entries(*kind).len()).sum();
        self.detours.fetch_add(cost + 1, Ordering::Relaxed);
        within(&part).map(|(source, item)| (seats[source], item))
    }
}

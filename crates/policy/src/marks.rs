//! Labels and counters: what rules remember of a session, or else of a principal.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use dashmap::DashMap;
use mcpool::internal::CallerContext;
use mcpool_store::internal::LockedRuleState;
use mcpool_store::{Store, StoreError};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use super::can_roam;
use super::rules::{Level, principal_of};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct OfLevel {
    labels: BTreeSet<String>,
    counters: BTreeMap<String, i64>,
}

/// A level writes only its own, and sees those of the levels above too. So a lower level cannot
/// clear a label that a higher one depends on, nor set one that a higher one trusts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Marks {
    levels: [OfLevel; 3],
    /// Counts changes since they were loaded.
    #[serde(skip)]
    version: u64,
}

impl Marks {
    fn read(text: Option<&str>) -> Result<Self, StoreError> {
        let marks = text.map(serde_json::from_str).transpose();
        Ok(marks.map_err(|error| StoreError::Damaged(error.to_string()))?.unwrap_or_default())
    }

    fn text(&self) -> Result<String, StoreError> {
        Ok(serde_json::to_string(self).map_err(std::io::Error::from)?)
    }

    pub fn labels(&self, level: Level) -> impl Iterator<Item = &str> {
        self.levels[..=level as usize].iter().flat_map(|own| &own.labels).map(String::as_str)
    }

    /// A level's own counter hides one of the same name above.
    pub fn counters(&self, level: Level) -> BTreeMap<&str, i64> {
        let all = self.levels[..=level as usize].iter().flat_map(|own| &own.counters);
        all.map(|(name, count)| (name.as_str(), *count)).collect()
    }

    pub fn change(
        &mut self,
        level: Level,
        label: &[String],
        unlabel: &[String],
        amounts: &[(&str, i64)],
    ) {
        let own = &mut self.levels[level as usize];
        let mut has_changed = !amounts.is_empty();
        unlabel.iter().for_each(|label| has_changed |= own.labels.remove(label));
        label.iter().for_each(|label| has_changed |= own.labels.insert(label.clone()));
        for (name, amount) in amounts {
            let count = own.counters.entry((*name).to_owned()).or_default();
            *count = count.saturating_add(*amount);
        }
        self.version += u64::from(has_changed);
    }
}

/// Whose marks they are.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Holder {
    /// A session that was made through the API.
    Session(String),
    /// A principal, for its calls outside any session.
    Principal(String),
    /// A legacy MCP session, a stdio connection or a session of the library. Its marks are kept
    /// in memory alone, unless it can move between nodes.
    Connection(String),
}

impl Holder {
    pub(super) fn of(caller_context: &CallerContext) -> Self {
        let is_stored =
            caller_context.identity.as_ref().is_some_and(|it| it.stored_session.is_some());
        match caller_context
            .session
            .as_deref()
            .filter(|session| is_stored || *session != principal_of(caller_context))
        {
            Some(session) if is_stored => Self::Session(session.to_string()),
            Some(session) => Self::Connection(session.to_string()),
            None => Self::Principal(principal_of(caller_context).to_owned()),
        }
    }

    fn in_store(&self, store: &Store) -> Option<String> {
        match self {
            Self::Session(id) => Some(format!("session/{id}")),
            Self::Principal(id) => Some(format!("principal/{id}")),
            Self::Connection(id) if store.is_shared() && can_roam(id) => {
                Some(format!("connection/{id}"))
            }
            Self::Connection(_) => None,
        }
    }
}

/// Where a holder's marks count, and its name there.
enum Kept {
    InMemory,
    /// In this process, which also saves them.
    Saved(String),
    /// In a store that other nodes change too. The sheet is then one call's copy.
    Shared(String),
}

/// The marks of one holder.
pub(super) struct Sheet {
    agent: Arc<str>,
    kept: Kept,
    /// Held from reading to changing, so that calls made at once cannot outrun a counter.
    pub marks: Mutex<Marks>,
    /// The version in the store.
    saved: tokio::sync::Mutex<u64>,
}

impl Sheet {
    fn new(agent: &Arc<str>, kept: Kept, marks: Marks) -> Arc<Self> {
        Arc::new(Self { agent: agent.clone(), kept, marks: Mutex::new(marks), saved: 0.into() })
    }

    /// Whether it must be [refreshed](Self::refresh) before each use.
    pub fn is_copy(&self) -> bool {
        matches!(self.kept, Kept::Shared(_))
    }

    /// Brings a copy up to date. With `to_change`, no node can change the marks until they are
    /// [put back](Self::put_back).
    pub async fn refresh<'a>(
        &'a self,
        store: &'a Store,
        to_change: bool,
    ) -> Result<Option<LockedRuleState<'a>>, StoreError> {
        let Kept::Shared(holder) = &self.kept else { return Ok(None) };
        let (marks, held) = match to_change {
            true => {
                let held = store.rule_states().lock(&self.agent, holder).await?;
                (Marks::read(held.json())?, Some(held))
            }
            false => {
                (Marks::read(store.rule_states().get(&self.agent, holder).await?.as_deref())?, None)
            }
        };
        *self.marks.lock() = marks;
        Ok(held)
    }

    pub async fn put_back(&self, held: LockedRuleState<'_>) -> Result<(), StoreError> {
        let changed = Some(self.marks.lock()).filter(|it| it.version > 0).map(|it| it.text());
        match changed {
            Some(text) => held.save(&text?).await?,
            None => held.release().await,
        }
        Ok(())
    }

    /// Returns once the marks, as they are now, are in the store.
    pub async fn commit(self: &Arc<Self>, store: &Store) -> Result<(), StoreError> {
        let wanted = self.marks.lock().version;
        let holder = match &self.kept {
            Kept::Saved(holder) if !self.has_saved(wanted) => holder.clone(),
            _ => return Ok(()),
        };
        let (sheet, store) = (self.clone(), store.clone());
        // In a task, so that a cancelled call cannot let an older write land after a newer one.
        let saving = tokio::spawn(async move {
            let mut saved = sheet.saved.lock().await;
            if *saved < wanted {
                let marks = sheet.marks.lock().clone();
                store.rule_states().save(&sheet.agent, &holder, &marks.text()?).await?;
                *saved = marks.version;
            }
            Ok(())
        });
        saving.await.map_err(std::io::Error::other)?
    }

    fn has_saved(&self, version: u64) -> bool {
        version == 0 || self.saved.try_lock().is_ok_and(|saved| *saved >= version)
    }
}

/// Past this many sheets, those that the store can give back are dropped.
const CACHED_SHEETS: usize = 20_000;

type Slot = Arc<OnceCell<Arc<Sheet>>>;

#[derive(Default)]
pub(super) struct Sheets(DashMap<(Arc<str>, Holder), Slot>);

impl Sheets {
    pub async fn open(
        &self,
        store: &Store,
        agent: &Arc<str>,
        holder: Holder,
    ) -> Result<Arc<Sheet>, StoreError> {
        if store.is_shared()
            && let Some(holder) = holder.in_store(store)
        {
            return Ok(Sheet::new(agent, Kept::Shared(holder), Marks::default()));
        }
        let key = (agent.clone(), holder);
        if let Some(sheet) = self.0.get(&key).and_then(|slot| slot.get().cloned()) {
            return Ok(sheet);
        }
        self.make_room();
        let (in_store, slot) = (key.1.in_store(store), self.0.entry(key).or_default().clone());
        let load = async || {
            let text = match &in_store {
                Some(holder) => store.rule_states().get(agent, holder).await?,
                None => None,
            };
            let kept = in_store.map_or(Kept::InMemory, Kept::Saved);
            Ok(Sheet::new(agent, kept, Marks::read(text.as_deref())?))
        };
        slot.get_or_try_init(load).await.cloned()
    }

    fn make_room(&self) {
        let count = self.0.len();
        if count == 0 || !count.is_multiple_of(CACHED_SHEETS) {
            return;
        }
        let is_needed = |sheet: &Arc<Sheet>| {
            Arc::strong_count(sheet) > 1 || !sheet.has_saved(sheet.marks.lock().version)
        };
        self.0.retain(|_, slot| Arc::strong_count(slot) > 1 || slot.get().is_some_and(is_needed));
    }

    pub fn end_connection(&self, agent: &Arc<str>, session: &str) {
        self.0.remove(&(agent.clone(), Holder::Connection(session.to_owned())));
    }

    /// Clears the marks of one holder, or of all of an agent's.
    pub async fn clear(
        &self,
        store: &Store,
        agent: &str,
        holder: Option<&Holder>,
    ) -> Result<(), StoreError> {
        match holder.map(|holder| holder.in_store(store)) {
            Some(None) => {}
            in_store => store.rule_states().remove(agent, in_store.flatten().as_deref()).await?,
        }
        match holder {
            Some(holder) => drop(self.0.remove(&(agent.into(), holder.clone()))),
            None => self.0.retain(|(own, _), _| **own != *agent),
        }
        Ok(())
    }
}

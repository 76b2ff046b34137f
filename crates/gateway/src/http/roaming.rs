//! A legacy session in a cluster. Each node that it visits keeps a copy, and one of them owns what
//! there can be only one of: the standing stream, subscriptions, tasks and the session's own servers.

use std::sync::Arc;

use http::StatusCode;
use mcpool_store::internal::{Conversation, now_ms};
use mcpool_wire::framing::Packet;
use mcpool_wire::{Era, Key, Kind, Message, Method};

use super::body::Events;
use super::crossing::{Crossing, is_about_task, refuse, store_failed};
use super::event_id::StreamName;
use super::reply::{self, HttpResponse, Rejection};
use super::streamable::{session_named, unknown_session};
use crate::cluster::{conversation_of, life_ms};
use crate::mcp::{Awaiting, Name, Outlet, Passport, Session, asker_of};

type Crossed = Result<Option<HttpResponse>, Rejection>;

enum Found {
    Here(Arc<Session>),
    Elsewhere(Passport),
}

impl Crossing<'_> {
    /// The session's own servers start with its handshake, so this node must be their owner by then.
    pub async fn adopt(&self, session: &Session) -> Result<(), Rejection> {
        if self.access.has_stored_session() || !self.access.agent.has_session_servers() {
            return Ok(());
        }
        let (conversation, limits) = (session.conversation(), self.shared.pool.limits());
        self.cluster.owner_of(&conversation, limits).await.map(drop).map_err(|error| {
            self.shared.sessions.end(session.key());
            Rejection::new(StatusCode::SERVICE_UNAVAILABLE, store_failed(&error))
        })
    }

    /// Unless it gives a response, the session is on this node afterwards.
    pub async fn post_in_session(&self, packet: &Packet) -> Crossed {
        let found = self.find()?;
        let parsed = match packet {
            Packet::Single(parsed) => std::slice::from_ref(parsed),
            Packet::Batch(items) => items,
        };
        let messages = || parsed.iter().flatten();
        if !self.is_hop {
            for message in messages() {
                self.pass_on(&found, message).await;
            }
        }
        let is_passed_on = |it: &Message| it.is_reply() || it.method() == Method::Cancelled;
        if parsed.iter().all(|it| it.as_ref().is_ok_and(is_passed_on)) {
            let is_here = matches!(found, Found::Here(_));
            return Ok((!is_here).then(|| reply::empty(StatusCode::ACCEPTED)));
        }
        if self.access.agent.has_session_servers() || messages().any(is_owners) {
            let awaiting = match packet {
                Packet::Single(Ok(request)) if request.kind() == Kind::Request => {
                    Some(Awaiting::of(request, Era::Legacy))
                }
                _ => None,
            };
            if let Some(response) = self.visit_owner(&found, awaiting.as_ref()).await? {
                return Ok(Some(response));
            }
        }
        self.bring_here(found).await.map(|()| None)
    }

    /// Opens the standing stream, or resumes another one. `resumed` is cleared if it is lost.
    pub async fn get_in_session(&self, resumed: &mut Option<(StreamName, u64)>) -> Crossed {
        let found = self.find()?;
        match resumed {
            Some((StreamName { number: 1.., node: Some(node), awaiting }, _)) => {
                match self.at_node(node, awaiting.as_ref()).await {
                    Some(Ok(response)) => return Ok(Some(response)),
                    Some(Err(failure)) => {
                        return Ok(Some(match awaiting {
                            Some(awaiting) => last_event(awaiting.failed(&failure).frame),
                            None => refuse(None, &failure),
                        }));
                    }
                    None => {}
                }
            }
            _ => {
                if let Some(response) = self.visit_owner(&found, None).await? {
                    return Ok(Some(response));
                }
            }
        }
        resumed.take_if(|(name, _)| name.node.as_deref() != Some(self.cluster.id()));
        self.bring_here(found).await.map(|()| None)
    }

    /// Ends the session on every node. One that misses the news learns it at its next report.
    pub async fn end_session(&self) -> Result<(), Rejection> {
        let found = self.find()?;
        if !self.is_hop {
            self.check(&found).await?;
            let until = now_ms().saturating_add(life_ms(self.shared.pool.limits()));
            let ended = self.shared.store.conversations().end(&self.itself(&found), until).await;
            ended
                .map_err(|it| Rejection::new(StatusCode::SERVICE_UNAVAILABLE, store_failed(&it)))?;
            self.tell(&self.cluster.roster.others(), &self.body).await;
        }
        if let Found::Here(session) = found {
            self.shared.sessions.end(session.key());
        }
        Ok(())
    }

    /// Sends a message to the nodes that it concerns besides this one.
    async fn pass_on(&self, found: &Found, message: &Message) {
        let roster = &self.cluster.roster;
        let is_running_here = || match (found, message.get(Key::RequestId)) {
            (Found::Here(session), Some(id)) => session.is_running(id),
            _ => false,
        };
        let nodes = match message.method() {
            _ if message.is_reply() => {
                let asker = asker_of(message.id()).filter(|id| *id != &**self.cluster.id());
                let Some(asker) = asker else { return };
                Vec::from_iter(roster.find(|node| node.id == asker).await.ok().flatten())
            }
            Method::Cancelled if !is_running_here() => roster.others(),
            Method::SetLevel if !self.access.agent.has_session_servers() => roster.others(),
            _ => return,
        };
        self.tell(&nodes, message.bytes()).await;
    }

    async fn visit_owner(&self, found: &Found, awaiting: Option<&Awaiting>) -> Crossed {
        let conversation = match self.access.has_stored_session() {
            true => conversation_of(self.access),
            false => self.itself(found),
        };
        // A claim renews the conversation, which must not bring an expired one back.
        if !self.is_hop && self.cluster.owners.known(&conversation).is_none() {
            self.check(found).await?;
        }
        Ok(self.at_owner(&conversation, awaiting).await)
    }

    fn find(&self) -> Result<Found, Rejection> {
        let key = session_named(&self.head.headers)?;
        let here = self.shared.sessions.find(key, self.access).map(Found::Here);
        here.or_else(|| Passport::read(&self.shared.store, self.access, key).map(Found::Elsewhere))
            .ok_or_else(unknown_session)
    }

    fn itself(&self, found: &Found) -> Conversation {
        match found {
            Found::Here(session) => session.conversation(),
            Found::Elsewhere(passport) => {
                Conversation::new(self.access.agent.name(), &*passport.id)
            }
        }
    }

    /// Refuses a session that has ended or expired. While the store is down the seal alone vouches
    /// for it, for as long as its principal is let in at all.
    async fn check(&self, found: &Found) -> Result<(), Rejection> {
        let Found::Elsewhere(passport) = found else { return Ok(()) };
        let age = now_ms().saturating_sub(passport.issued_at);
        let goes_on = match self.shared.store.conversations().is_active(&self.itself(found)).await {
            Ok(known) => known.unwrap_or(age < life_ms(self.shared.pool.limits())),
            Err(_) => true,
        };
        goes_on.then_some(()).ok_or_else(unknown_session)
    }

    async fn bring_here(&self, found: Found) -> Result<(), Rejection> {
        self.check(&found).await?;
        let Found::Elsewhere(Passport { id, greeting, .. }) = found else { return Ok(()) };
        let key = session_named(&self.head.headers)?.to_owned();
        let name = Name { id, passport: Some(key), node: Some(self.cluster.id().clone()) };
        let (sessions, limits) = (&self.shared.sessions, self.shared.pool.limits());
        Ok(sessions.resume(name, greeting.as_bytes(), self.access.clone(), limits)?)
    }
}

fn is_owners(message: &Message) -> bool {
    matches!(message.method(), Method::Subscribe | Method::Unsubscribe)
        || is_about_task(message)
        || (message.kind() == Kind::Request && message.get(Key::Task).is_some())
}

fn last_event(reply: mcpool_wire::Frame) -> HttpResponse {
    let outlet = Outlet::new();
    outlet.send(reply);
    outlet.close();
    reply::events(Events::new(outlet.read_from(None), ()))
}

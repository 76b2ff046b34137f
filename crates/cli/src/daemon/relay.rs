//! `mcpool stdio` as a relay between its editor and the daemon.
//!
//! Every editor runs a relay, so the relay is small: it reads no config, and has one thread for
//! each direction.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use bytes::Bytes;
use mcpool_wire::framing::{self, Invalid, Packet, StdioFramer};
use mcpool_wire::{Kind, RpcError, json};
use parking_lot::Mutex;

use super::Welcome;
use super::connector::Connector;
use super::replay::{Outgoing, ReplayState, into_bytes};
use super::socket::ClientSocket;
use crate::context::Context;
use crate::error::{CliError, Outcome};
use crate::output::note;
use crate::system::Signals;

/// How long to keep trying to restart the daemon: long enough for the user to fix a config.
const RECONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// The least time between two starts of the daemon, so that a crash at start causes no storm.
const RETRY_DELAY: Duration = Duration::from_millis(250);

/// The state that the two forwarding threads share.
struct Relay {
    /// Locked while writing, which may block, so the reading thread locks it only to reconnect.
    link: Mutex<DaemonLink>,
    replay: Mutex<ReplayState>,
    message_bytes: usize,
    json_depth: usize,
}

/// The writing side of the connection to the daemon.
struct DaemonLink {
    socket: ClientSocket,
    /// The messages that no daemon has received yet, or that are safe to send again.
    queue: VecDeque<Outgoing>,
    /// Whether the editor will send nothing more.
    is_closed: bool,
}

/// Serves this process's client through the daemon. Returns `None` if the daemon cannot be used, in
/// which case nothing has been read from the client.
pub fn attach(context: &Context, server: Option<String>) -> Option<Outcome> {
    let connector = Connector::of(context, server)?;
    let connected = connector.connect();
    let connected =
        connected.inspect_err(|error| note(format_args!("running without the daemon: {error}")));
    Some(match connected.ok()? {
        (_, Welcome::Refused(reason)) => Err(CliError::Usage(reason)),
        (reader, Welcome::Accepted { message_bytes, json_depth, notes }) => {
            notes.iter().for_each(note);
            run(connector, reader, message_bytes, json_depth)
        }
    })
}

fn run(
    connector: Connector,
    reader: BufReader<ClientSocket>,
    message_bytes: usize,
    json_depth: usize,
) -> Outcome {
    let link = DaemonLink {
        socket: reader.get_ref().try_clone()?,
        queue: VecDeque::new(),
        is_closed: false,
    };
    let relay = Arc::new(Relay {
        link: Mutex::new(link),
        replay: Mutex::default(),
        message_bytes,
        json_depth,
    });
    tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
        // The daemon reloads the config by itself, so SIGHUP is caught and ignored.
        let (mut signals, _reloads) = (Signals::to_stop()?, Signals::to_reload()?);
        let (done, mut ended) = tokio::sync::oneshot::channel();
        relay.spawn_thread(Relay::forward_input)?;
        relay
            .spawn_thread(move |relay| drop(done.send(relay.forward_output(&connector, reader))))?;
        for _ in 0..2 {
            tokio::select! {
                outcome = &mut ended => return outcome.unwrap_or(Err(CliError::Reported)),
                () = signals.next() => relay.spawn_thread(|relay| relay.close())?,
            }
        }
        Err(CliError::Failed("stopped without waiting for the calls in flight".to_owned()))
    })
}

impl Relay {
    fn spawn_thread(
        self: &Arc<Self>,
        work: impl FnOnce(&Arc<Self>) + Send + 'static,
    ) -> io::Result<()> {
        let relay = self.clone();
        thread::Builder::new().spawn(move || work(&relay)).map(drop)
    }

    /// Forwards the editor's messages to the daemon until stdin ends.
    fn forward_input(self: &Arc<Self>) {
        let (mut framer, mut input) = (StdioFramer::new(self.message_bytes), io::stdin().lock());
        let mut chunk = [0; 16 * 1024];
        loop {
            let count = match input.read(&mut chunk) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                read => read.unwrap_or(0),
            };
            framer.buffer().extend_from_slice(&chunk[..count]);
            if count == 0 {
                framer.end();
            }
            while let Some(text) = framer.next_text() {
                match text {
                    Ok(text) => self.send(text),
                    Err(invalid) => self.refuse(&invalid).into_iter().for_each(|it| self.send(it)),
                }
            }
            if count == 0 {
                return self.close();
            }
        }
    }

    /// Sends the editor an error for an invalid message. If that message was an answer to a
    /// question, also returns the error for the daemon, so that the server is not left waiting.
    fn refuse(&self, invalid: &Invalid) -> Option<Bytes> {
        let id = invalid.id.as_deref();
        let refusal =
            into_bytes(RpcError::from(invalid.error.clone()).reply(id.unwrap_or(b"null")));
        let _ = write_to_editor(&refusal);
        (id.is_some() && !invalid.is_request).then_some(refusal)
    }

    fn send(&self, text: Bytes) {
        let mut link = self.link.lock();
        if !link.is_closed {
            link.queue.push_back(Outgoing { text, sends: 0 });
            self.flush(&mut link);
        }
    }

    fn close(&self) {
        let mut link = self.link.lock();
        link.is_closed = true;
        self.flush(&mut link);
    }

    /// Writes the queued messages to the daemon. After a failed write they stay queued for the next
    /// daemon.
    fn flush(&self, link: &mut DaemonLink) {
        while let Some(Outgoing { text, sends }) = link.queue.front().cloned() {
            let (items, is_batch) = match framing::from_client(text.clone(), self.json_depth) {
                Packet::Single(item) => (vec![item], false),
                Packet::Batch(items) => (items, true),
            };
            let mut parts = Vec::new();
            for item in &items {
                parts.extend(match item {
                    Ok(message) => self.replay.lock().on_editor_message(message, sends),
                    // The daemon produces the error, so that the error is among the batch's
                    // replies.
                    Err(invalid) if is_batch => Some(placeholder_request(invalid)),
                    Err(invalid) => {
                        link.queue
                            .extend(self.refuse(invalid).map(|text| Outgoing { text, sends }));
                        None
                    }
                });
            }
            let line = match parts.len() {
                0 => None,
                _ if is_batch => Some(json::array(parts).into()),
                _ => parts.pop(),
            };
            if line.is_some_and(|line| !write_to_daemon(&mut link.socket, &line)) {
                let requests = items.iter().flatten().filter(|it| it.kind() == Kind::Request);
                requests.for_each(|request| self.replay.lock().withdraw(request));
                return;
            }
            link.queue.pop_front();
        }
        if link.is_closed {
            let _ = link.socket.shutdown(Shutdown::Write);
        }
    }

    /// Forwards the daemon's messages to the editor, and reconnects whenever the daemon goes away.
    fn forward_output(
        self: &Arc<Self>,
        connector: &Connector,
        mut reader: BufReader<ClientSocket>,
    ) -> Outcome {
        loop {
            let attached = Instant::now();
            while let Some(line) = next_line(&mut reader) {
                let text = self.replay.lock().on_daemon_message(line);
                text.map_or(Ok(()), |text| write_to_editor(&text))?;
            }
            // This frees a writer that is stuck on the old socket.
            let _ = reader.get_ref().shutdown(Shutdown::Both);
            let mut link = self.link.lock();
            let is_wanted = !link.is_closed || !link.queue.is_empty();
            let (for_editor, resend) = self.replay.lock().recover(is_wanted);
            for_editor.iter().try_for_each(|text| write_to_editor(text))?;
            if !is_wanted {
                return Ok(());
            }
            thread::sleep(RETRY_DELAY.saturating_sub(attached.elapsed()));
            reader = reconnect(connector)?;
            link.socket = reader.get_ref().try_clone()?;
            resend.into_iter().rev().for_each(|message| link.queue.push_front(message));
            // Writing from this thread could deadlock, as the daemon may be waiting for this thread
            // to read.
            self.spawn_thread(|relay| relay.flush(&mut relay.link.lock()))?;
        }
    }
}

/// An invalid request with the id of `invalid`, and none of its text.
fn placeholder_request(invalid: &Invalid) -> Bytes {
    let id = invalid.id.as_ref().filter(|_| invalid.is_request);
    json::Object::new().maybe("id", id).raw("method", "0").finish().into()
}

/// Connects to a new daemon, retrying for up to [`RECONNECT_TIMEOUT`].
fn reconnect(connector: &Connector) -> Outcome<BufReader<ClientSocket>> {
    let deadline = Instant::now() + RECONNECT_TIMEOUT;
    loop {
        let reason = match connector.connect() {
            Ok((reader, Welcome::Accepted { .. })) => return Ok(reader),
            Ok((_, Welcome::Refused(reason))) => reason,
            Err(error) => error.to_string(),
        };
        if Instant::now() > deadline {
            return Err(CliError::Failed(format!("the daemon stopped and is not back: {reason}")));
        }
        thread::sleep(4 * RETRY_DELAY);
    }
}

/// Writes one message, and returns whether the daemon may have received it. The daemon cannot run a
/// message whose text was cut short.
fn write_to_daemon(socket: &mut ClientSocket, text: &[u8]) -> bool {
    socket.write_all(text).inspect(|()| drop(socket.write_all(b"\n"))).is_ok()
}

/// Reads the daemon's next message. Returns `None` at the end of the stream, and drops an
/// unfinished line.
fn next_line(reader: &mut BufReader<ClientSocket>) -> Option<Vec<u8>> {
    let mut line = Vec::new();
    reader.read_until(b'\n', &mut line).ok()?;
    (line.pop()? == b'\n').then_some(line)
}

fn write_to_editor(text: &[u8]) -> io::Result<()> {
    let mut output = io::stdout().lock();
    output.write_all(text)?;
    output.write_all(b"\n")
}

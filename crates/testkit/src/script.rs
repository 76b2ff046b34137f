//! What a scripted server does. A [`Script`] describes the server; each call carries its own
//! [`Step`]s, so all tools behave alike and differ only in their definitions.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The revision of the modern era.
pub const MODERN_VERSION: &str = "2026-07-28";

/// The `_meta` key for the steps of a request that has no arguments to carry them.
pub const STEPS_KEY: &str = "test.example/steps";

pub(crate) const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
pub(crate) const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";

/// The two generations of the protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Era {
    /// The `initialize` handshake.
    Legacy,
    /// Stateless requests.
    Modern,
}

impl Era {
    /// Both eras.
    pub const ALL: [Self; 2] = [Self::Legacy, Self::Modern];

    pub(crate) fn newest_version(self) -> &'static str {
        match self {
            Self::Legacy => "2025-11-25",
            Self::Modern => MODERN_VERSION,
        }
    }
}

/// The definition of a scripted server.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Script {
    /// The server's era. Requests of the other era are refused.
    pub era: Era,
    /// The only protocol revision that the server speaks.
    pub version: String,
    /// The name in the server's reports and in the text of its resources.
    pub name: String,
    /// The exact JSON text of each tool. By default `echo` (a write), `peek` (read-only) and `ask`.
    pub tools: Vec<String>,
    /// The names of the prompts. By default `greet`.
    pub prompts: Vec<String>,
    /// The URIs of the resources.
    pub resources: Vec<String>,
    /// The URI templates.
    pub templates: Vec<String>,
    /// How many items make a page.
    pub page_size: usize,
    /// The server's `instructions`.
    pub instructions: Option<String>,
    /// Capabilities beyond the usual ones.
    pub capabilities: Value,
    /// The `ttlMs` of modern lists and reads.
    pub ttl_ms: u64,
    /// The `cacheScope` of modern lists and reads.
    pub cache_scope: String,
    /// A URL to which every HTTP request is redirected.
    pub redirect: Option<String>,
    /// The ways in which the server misbehaves.
    pub quirks: Vec<Quirk>,
}

impl Script {
    /// A well-behaved server of the newest revision of `era`.
    pub fn new(era: Era) -> Self {
        let peek = crate::merged(tool("peek"), json!({"annotations": {"readOnlyHint": true}}));
        Self {
            era,
            version: era.newest_version().to_owned(),
            name: "scripted".to_owned(),
            tools: [tool("echo"), peek, tool("ask")].iter().map(Value::to_string).collect(),
            prompts: vec!["greet".to_owned()],
            resources: Vec::new(),
            templates: Vec::new(),
            page_size: usize::MAX,
            instructions: None,
            capabilities: json!({}),
            ttl_ms: 0,
            cache_scope: "public".to_owned(),
            redirect: None,
            quirks: Vec::new(),
        }
    }

    /// A well-behaved legacy server.
    pub fn legacy() -> Self {
        Self::new(Era::Legacy)
    }

    /// A well-behaved modern server.
    pub fn modern() -> Self {
        Self::new(Era::Modern)
    }

    /// Sets the name.
    pub fn named(mut self, name: &str) -> Self {
        self.name = name.to_owned();
        self
    }

    /// Adds a quirk.
    pub fn with(mut self, quirk: Quirk) -> Self {
        self.quirks.push(quirk);
        self
    }

    /// Replaces the tools with plain ones of these names.
    pub fn offering(mut self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.tools = names.into_iter().map(|name| tool(name.as_ref()).to_string()).collect();
        self
    }

    /// Adds a tool, given as a value or as exact text.
    pub fn with_tool(mut self, definition: impl ToString) -> Self {
        self.tools.push(definition.to_string());
        self
    }

    /// Adds a resource.
    pub fn with_resource(mut self, uri: &str) -> Self {
        self.resources.push(uri.to_owned());
        self
    }

    pub(crate) fn has(&self, quirk: Quirk) -> bool {
        self.quirks.contains(&quirk)
    }
}

/// The definition of a plain tool.
pub fn tool(name: &str) -> Value {
    json!({
        "name": name,
        "description": "Takes its steps, then answers with its text",
        "inputSchema": {"type": "object", "properties": {"text": {"type": "string"}}},
    })
}

/// A way in which a whole server misbehaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Quirk {
    /// Prints "the disk is on fire" on stderr and exits with status 3, before reading anything.
    ExitsAtStart,
    /// Answers nothing until the gate `start` opens.
    SlowStart,
    /// Prints a line of plain text on stdout first.
    Banner,
    /// Writes a mebibyte to stderr first.
    FloodsStderr,
    /// Survives the end of its input and `SIGTERM`.
    Stubborn,
    /// Is a launcher that forks the real server.
    Launcher,
    /// Exits soon after it has listed its tools.
    Flaps,
    /// Exits when it sees `server/discover`.
    DiesOnProbe,
    /// Does not answer `server/discover`.
    IgnoresProbe,
    /// Answers a POST without a session with this status and no body.
    BareStatusOnProbe(u16),
    /// Returns the same page and cursor for ever.
    StuckCursor,
    /// Returns a new tool and a new cursor for ever.
    EndlessPages,
    /// Uses the empty string as the cursor of the second page.
    EmptyCursor,
    /// Fails every list but that of tools.
    BrokenSideLists,
    /// Leaves `resultType` out of modern results.
    OmitsResultType,
    /// Serves completions without declaring them.
    HidesCompletions,
    /// Turns numeric subscription ids into strings.
    QuotesSubscriptionIds,
    /// Wraps each reply to a call in a batch.
    Batches,
    /// Ends lines with CRLF.
    CrLf,
    /// Ends the lines of events with CR.
    Cr,
    /// Writes every CR and LF of an event in a chunk of its own.
    SplitsLineEnds,
    /// Begins each stream with a comment and an event without data.
    EmptyEvent,
    /// Keeps a stream open after its reply.
    LeavesStreamsOpen,
    /// Streams lines of JSON labelled `application/json`, and never ends them.
    JsonLines,
    /// Acknowledges notifications with 200.
    OkForNotifications,
    /// Asks its questions on the listening stream.
    AsksOnListeningStream,
    /// Answers every HTTP request with a web page.
    WebPage,
    /// Answers every HTTP request with this status.
    Refuses(u16),
}

/// One action of a scripted call. After its last step, a call answers with its text.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Step {
    /// Waits this many milliseconds.
    Sleep(u64),
    /// Waits until the test opens the gate of this name, with [`crate::Server::open`].
    Gate(String),
    /// Reports progress, with the call's text as the message, if the call has a token.
    Progress,
    /// Reports progress every 20 ms until the test opens this gate.
    ProgressUntil(String),
    /// Reports progress this many times, with a kibibyte each.
    ProgressFlood(usize),
    /// Asks a question with this method and these parameters, in the way of the server's era.
    Ask(String, Value),
    /// Logs the call's text at this level. A modern server does so only if asked.
    Log(String),
    /// Announces that this list changed: `tools`, `prompts` or `resources`.
    ListChanged(String),
    /// Announces an update of this resource to its subscribers.
    Updated(String),
    /// Writes this line to stderr, this many times.
    Stderr(String, usize),
    /// Sends this text as a message, whatever it is.
    Emit(String),
    /// Continues despite a cancellation. This step's position among the others does not matter.
    IgnoreCancel,
    /// Ends the stream after an event id, and continues when the stream is resumed.
    Suspend,
    /// Answers with this exact text as the result.
    Result(String),
    /// Answers with this exact text, with `$ID` replaced by the request's id and `$MEBIBYTE` by
    /// that much filler.
    Reply(String),
    /// Answers with a JSON-RPC error of this code.
    Error(i64),
    /// Answers with a text of this many bytes.
    Fill(usize),
    /// Answers with a modern task.
    Task,
    /// Answers with a modern task that needs the answer to a question, with this method and these
    /// parameters, under the key `q`.
    AskingTask(String, Value),
    /// Answers now, and goes on with the remaining steps.
    ReplyEarly,
    /// Begins a reply and never ends it.
    Endless,
    /// Ends the stream, or stdout, without a reply.
    HangUp,
    /// Answers with this HTTP status and no body.
    Status(u16),
    /// Exits, or cuts the connection.
    Die,
    /// Dies, unless a call with the same text did so before.
    DieOnce,
}

impl Step {
    /// A [`Step::Gate`] with this name.
    pub fn gate(name: &str) -> Self {
        Self::Gate(name.to_owned())
    }

    /// Asks for a form to be filled in.
    pub fn elicit(message: &str) -> Self {
        let schema = json!({"type": "object", "properties": {"answer": {"type": "string"}}});
        let params = json!({"message": message, "requestedSchema": schema});
        Self::Ask("elicitation/create".to_owned(), params)
    }

    /// Asks for a completion, with `extra` merged into the usual parameters.
    pub fn sample(extra: Value) -> Self {
        let message = json!({"role": "user", "content": {"type": "text", "text": "Say hello"}});
        let params = crate::merged(json!({"messages": [message], "maxTokens": 100}), extra);
        Self::Ask("sampling/createMessage".to_owned(), params)
    }

    /// Turns a [`Step::Ask`] into a [`Step::AskingTask`].
    pub fn inside_task(self) -> Self {
        match self {
            Self::Ask(method, params) => Self::AskingTask(method, params),
            other => panic!("not a question: {other:?}"),
        }
    }

    /// Asks for the roots.
    pub fn roots() -> Self {
        Self::Ask("roots/list".to_owned(), json!({}))
    }
}

/// The arguments of a call that runs `steps` and answers with `text`. The ledger identifies the
/// call by that text.
pub fn plan(text: &str, steps: impl IntoIterator<Item = Step>) -> Value {
    json!({"text": text, "steps": steps.into_iter().collect::<Vec<_>>()})
}

//! The fields that routing reads or rewrites.

/// One of the three nested objects whose members a message indexes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Level {
    /// The message itself.
    Top,
    /// `params`, `result` or `error`.
    Body,
    /// The body's `_meta`.
    Meta,
}

macro_rules! keys {
    ($($level:ident { $($key:ident = $name:literal,)* })*) => {
        /// A field that routing reads or rewrites.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Key {
            $($(#[doc = concat!("`", $name, "`")] $key,)*)*
        }

        impl Key {
            pub(crate) const ALL: &[Self] = &[$($(Self::$key,)*)*];

            /// The field's name in JSON.
            pub const fn name(self) -> &'static str {
                match self { $($(Self::$key => $name,)*)* }
            }

            pub(crate) const fn level(self) -> Level {
                match self { $($(Self::$key)|* => Level::$level,)* }
            }

            #[inline]
            pub(crate) fn named(level: Level, name: &[u8]) -> Option<Self> {
                match level {
                    $(Level::$level => {
                        $(if name == $name.as_bytes() { return Some(Self::$key); })*
                        None
                    })*
                }
            }
        }
    };
}

keys! {
    Top {
        Jsonrpc = "jsonrpc",
        Id = "id",
        Method = "method",
        Params = "params",
        Result = "result",
        Error = "error",
    }
    Body {
        Name = "name",
        Arguments = "arguments",
        Meta = "_meta",
        Content = "content",
        Uri = "uri",
        Ref = "ref",
        Task = "task",
        TaskId = "taskId",
        RequestId = "requestId",
        ReportedToken = "progressToken",
        RequestState = "requestState",
        InputRequests = "inputRequests",
        InputResponses = "inputResponses",
        ResultType = "resultType",
        IsError = "isError",
        StructuredContent = "structuredContent",
        Contents = "contents",
        TtlMs = "ttlMs",
        CacheScope = "cacheScope",
        Code = "code",
        Message = "message",
        Data = "data",
    }
    Meta {
        ProgressToken = "progressToken",
        ProtocolVersion = "io.modelcontextprotocol/protocolVersion",
        ClientCapabilities = "io.modelcontextprotocol/clientCapabilities",
        ClientInfo = "io.modelcontextprotocol/clientInfo",
        LogLevel = "io.modelcontextprotocol/logLevel",
        SubscriptionId = "io.modelcontextprotocol/subscriptionId",
        ServerInfo = "io.modelcontextprotocol/serverInfo",
        RelatedTask = "io.modelcontextprotocol/related-task",
    }
}

impl Key {
    /// The routed key that `name` would match in a parser that ignores case, as Go's does.
    pub(crate) fn lookalike(level: Level, name: &str) -> Option<Self> {
        let fold = |letter: char| match letter {
            '\u{17f}' => 's',
            '\u{212a}' => 'k',
            '\u{130}' | '\u{131}' => 'i',
            other => other.to_ascii_lowercase(),
        };
        Self::ALL.iter().copied().find(|key| {
            key.level() == level
                && key.routes_requests()
                && name.chars().map(fold).eq(key.name().chars().map(fold))
        })
    }

    /// Whether the field affects where a request goes or what it does.
    fn routes_requests(self) -> bool {
        self.level() != Level::Body
            || matches!(
                self,
                Self::Name
                    | Self::Arguments
                    | Self::Meta
                    | Self::Uri
                    | Self::Ref
                    | Self::Task
                    | Self::TaskId
                    | Self::RequestId
                    | Self::RequestState
                    | Self::InputResponses
            )
    }
}

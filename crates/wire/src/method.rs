//! The names of the protocol's methods and log levels.

use crate::key::Key;

/// Defines an enum whose variants each have a name on the wire.
macro_rules! named {
    ($(#[$doc:meta])* $type:ident { $($variant:ident = $name:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $type {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl $type {
            /// Its name on the wire.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The value with this name.
            pub fn parse(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}
pub(crate) use named;

named! {
    /// A method of any revision.
    Method {
        CallTool = "tools/call",
        ListTools = "tools/list",
        GetPrompt = "prompts/get",
        ListPrompts = "prompts/list",
        ReadResource = "resources/read",
        ListResources = "resources/list",
        ListTemplates = "resources/templates/list",
        Subscribe = "resources/subscribe",
        Unsubscribe = "resources/unsubscribe",
        Complete = "completion/complete",
        Initialize = "initialize",
        Discover = "server/discover",
        Ping = "ping",
        SetLevel = "logging/setLevel",
        Listen = "subscriptions/listen",
        GetTask = "tasks/get",
        TaskResult = "tasks/result",
        ListTasks = "tasks/list",
        UpdateTask = "tasks/update",
        CancelTask = "tasks/cancel",
        Elicit = "elicitation/create",
        Sample = "sampling/createMessage",
        ListRoots = "roots/list",
        Initialized = "notifications/initialized",
        Cancelled = "notifications/cancelled",
        Progress = "notifications/progress",
        Log = "notifications/message",
        ToolsChanged = "notifications/tools/list_changed",
        PromptsChanged = "notifications/prompts/list_changed",
        ResourcesChanged = "notifications/resources/list_changed",
        ResourceUpdated = "notifications/resources/updated",
        RootsChanged = "notifications/roots/list_changed",
        Acknowledged = "notifications/subscriptions/acknowledged",
        ElicitationComplete = "notifications/elicitation/complete",
        TaskStatus = "notifications/tasks/status",
        TaskChanged = "notifications/tasks",
        Other = "",
    }
}

impl Method {
    pub(crate) fn named(name: &str) -> Self {
        Self::parse(name).unwrap_or(Self::Other)
    }

    /// Whether it is a question: a request that a server sends to its caller.
    pub fn is_question(self) -> bool {
        matches!(self, Self::Elicit | Self::Sample | Self::ListRoots)
    }

    /// The field that the `Mcp-Name` header mirrors.
    pub fn name_key(self) -> Option<Key> {
        match self {
            Self::CallTool | Self::GetPrompt => Some(Key::Name),
            Self::ReadResource | Self::Subscribe | Self::Unsubscribe => Some(Key::Uri),
            Self::GetTask | Self::TaskResult | Self::UpdateTask | Self::CancelTask => {
                Some(Key::TaskId)
            }
            _ => None,
        }
    }
}

named! {
    /// The severity of a log message, lowest first.
    LogLevel {
        Debug = "debug",
        Info = "info",
        Notice = "notice",
        Warning = "warning",
        Error = "error",
        Critical = "critical",
        Alert = "alert",
        Emergency = "emergency",
    }
}

/// The name of the extension by which a modern client accepts tasks.
pub const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";

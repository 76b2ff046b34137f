//! What the other mcpool crates need from this one, by purpose. It is not part of the public API.
//!
//! A test fails if a name here has no user in another crate.

/// Keeping builds fast.
pub mod build {
    pub use crate::base::thread_safe::thread_safe;
}

/// Routing a client's request to a server, and passing on what comes back.
pub mod calls {
    pub use crate::base::budget::Budget;
    pub use crate::base::pacer::Pacer;
    pub use crate::base::workers::{Job, JobQueue, Offloadable, offload};
    pub use crate::caller::{Answer, Caller, Client, Holds, Question};
    pub use crate::catalog::{Catalog, CatalogEntry};
    pub use crate::llm::SchemaValidator;
    pub use crate::pool::{
        Listener, ListenerRegistration, LocalClient, LocalClientKind, ResolvedCall, Route,
        TaskOrigin,
    };
    pub use crate::upstream::{ListKind, ListedItem, Reply, TaskHandle};
}

/// The hook that `mcpool-policy` implements.
pub mod intercept {
    pub use crate::caller::{ApprovalPrompt, CallerDecision};
    pub use crate::pool::{
        CallerContext, Identity, Interceptor, InterceptorFactory, PolicyRequest,
    };
}

/// Reading other crates' sections of a config, and editing, masking and diagnosing config files.
pub mod config {
    pub use crate::config::{
        ConfigNode, DeferredText, Export, ExportedServer, FileFormat, Globs, MASK, Program,
        SourceText, StrictMapReader, WORKSPACE_VARIABLE, config_files_at, export, export_file,
        is_secret_setting, parse_document, secrets_in_arguments, secrets_in_url,
    };
    pub use crate::pool::EndpointHint;
}

/// One-time login links, whose pages the gateway serves, and token exchange, which it performs.
pub mod logins {
    pub use crate::config::ExchangeTarget;
    pub use crate::credentials::{ExchangeError, LINK_TTL, TokenExchanger};
    pub use crate::pool::LoginLinkTarget;
}

/// Every tool that an agent's servers list, for an operator.
pub mod inventory {
    pub use crate::pool::{OfferedTool, ToolState};
}

/// HTTP clients with the library's TLS and proxy settings.
pub mod net {
    pub use crate::net::{
        CoalescingWriter, HttpClient, HttpError, PeerClient, PeerError, PeerResponse, Webhook,
        yield_before_write,
    };
}

/// Files, processes and random ids, with the platform's differences hidden.
pub mod system {
    pub use crate::base::random::random_id;
    pub use crate::config::process_variables;
    #[cfg(unix)]
    pub use crate::process::TAG_VARIABLE;
    #[cfg(windows)]
    pub use crate::process::{OwnerOnly, is_owned_by_user};
    pub use crate::process::{
        create_private_dir, create_private_file, detach_process, open_private, process_exists,
        run_as_init, server_log_path,
    };
}

/// Timeouts that an answer which waited during a pause of this process still meets.
pub mod time {
    pub use crate::base::deadline::{Deadline, timeout, timeout_at};
}

/// Decoding text, and making it safe to print.
pub mod text {
    pub use crate::base::encoding::{TextEncoding, decode_text};
    pub use crate::base::redact::printable;
}

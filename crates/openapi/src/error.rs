//! What can be wrong with a document, and with a call's arguments.

/// Why a document gives no tools. Each displays as a clause about the document.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DocumentError {
    /// It is Swagger 2.0.
    #[error("it is Swagger 2.0; convert it to OpenAPI 3, for example with swagger2openapi")]
    Swagger,
    /// It has no `openapi` key with a known version.
    #[error(
        "it does not say `openapi: 3.0` or `3.1`; check that `openapi` names the document itself"
    )]
    Version,
    /// Its tools would be too large.
    #[error("its tools would take more than {0} MiB; remove the paths that you do not need")]
    TooLarge(usize),
}

/// Why no request could be made of a call's arguments, as a clause for the model.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ArgumentError {
    /// A required argument is absent.
    #[error("the argument {0:?} is required")]
    Missing(String),
    /// The operation has no place for this argument.
    #[error("there is no argument {0:?}; see the tool's input schema")]
    Unknown(String),
    /// An argument cannot be sent in its place.
    #[error("the argument {0:?} {1}")]
    Unfit(String, &'static str),
}

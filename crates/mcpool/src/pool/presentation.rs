//! `expose: search` and `schema_dialect` for MCP clients: what they are listed, and what their
//! calls mean. With neither set, lists and calls pass untouched.

use std::sync::Arc;

use super::Agent;
use crate::base::error::Error;
use crate::base::task::off_runtime;
use crate::catalog::Catalog;
use crate::catalog::search::{self, CALL_TOOL, SEARCH_TOOL};
use crate::upstream::ListKind;

/// What a client's `tools/call` means.
#[derive(Debug)]
pub enum Presented {
    /// A call of the tool with this exposed name, with these arguments as JSON.
    Call {
        /// The exposed name.
        name: String,
        /// The arguments.
        arguments: Vec<u8>,
    },
    /// Nothing for a server: this is the result.
    Answered {
        /// What to say.
        text: String,
        /// Whether it is a refusal.
        is_error: bool,
    },
}

impl Presented {
    fn text(text: String, is_error: bool) -> Self {
        Self::Answered { text, is_error }
    }
}

#[doc(hidden)]
impl Agent {
    /// Works out what a call means, for an agent that [presents](Self::presents_tools) its tools.
    /// The result has still to be routed, so filters and policy apply to the real tool.
    pub async fn unpresent(&self, name: &str, arguments: &[u8]) -> Result<Presented, Error> {
        let exposure = self.exposure()?;
        let mut arguments = arguments.to_vec();
        if let Some(provider) = exposure.dialect {
            let catalog = self.catalog_with(name).await?;
            if let Some(undo) = catalog.repairs(provider).get(name).and_then(|it| it.undo.as_ref())
            {
                arguments = undo.apply_to_text(arguments);
            }
        }
        let presented = match name {
            SEARCH_TOOL if exposure.search => match search::query(&arguments) {
                Ok(query) => {
                    let catalog = indexed(self.catalog(None).await?).await?;
                    Presented::text(catalog.search(&query, |it| it.entry.is_some()), false)
                }
                Err(fault) => Presented::text(fault, true),
            },
            CALL_TOOL if exposure.search => match search::inner_call(&arguments, self.json_depth())
            {
                Ok((name, arguments)) => match self.route(ListKind::Tools, &name).await {
                    Err(Error::UnknownTool(_)) => Presented::text(search::not_found(&name), true),
                    _ => Presented::Call { name, arguments },
                },
                Err(fault) => Presented::text(fault, true),
            },
            _ => Presented::Call { name: name.to_owned(), arguments },
        };
        Ok(presented)
    }

    /// The catalog, once the server that has this tool has listed it.
    async fn catalog_with(&self, name: &str) -> Result<Arc<Catalog>, Error> {
        let _ = self.route(ListKind::Tools, name).await;
        self.catalog_now()
    }
}

/// Indexing thousands of tools takes long enough to stall other calls.
async fn indexed(catalog: Arc<Catalog>) -> Result<Arc<Catalog>, Error> {
    if catalog.is_indexed() {
        return Ok(catalog);
    }
    off_runtime(move || {
        catalog.search("", |_| false);
        catalog
    })
    .await
}

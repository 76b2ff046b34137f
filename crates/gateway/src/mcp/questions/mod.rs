//! Questions to modern clients, which answer by sending the call again with a `requestState`.

mod bridge;
mod request_state;

pub(super) use self::bridge::{
    Attachment, PausedCall, QuestionBridge, RunningCall, input_requests,
};
pub(crate) use self::request_state::node_token_in;
pub(super) use self::request_state::{RequestState, RequestStateStore};

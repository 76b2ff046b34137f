"""Connects to many MCP servers, keeps them healthy, and gives their tools to your agent.

async with mcpool.AsyncPool("mcpool.yaml") as pool:
    result = await pool.agent().call("git__git_log", {"repo_path": "."})
    print(result.text)
"""

from mcpool import _native
from mcpool.agent import Agent, AsyncAgent, Callbacks
from mcpool.checks import Allow, Ask, Call, Check, Decision, Deny, Rewrite
from mcpool.errors import (
    CallError,
    CallTimeoutError,
    ConfigError,
    DeniedError,
    ForkedError,
    InvalidRequestError,
    LoginError,
    McpoolError,
    NeedsLoginError,
    NotFoundError,
    OutcomeUnknownError,
    PoolClosedError,
    RateLimitedError,
    ServerError,
    StoreError,
    TooLargeError,
    TooManyToolsError,
    UnavailableError,
    UnknownAgentError,
    UnknownPromptError,
    UnknownResourceError,
    UnknownServerError,
    UnknownToolError,
)
from mcpool.login import AsyncLogin, Login
from mcpool.pool import AsyncPool, Pool
from mcpool.questions import (
    CANCEL,
    Approval,
    CallInfo,
    LogMessage,
    Progress,
    Question,
    SamplingRequest,
)
from mcpool.status import Event, ServerChanged, ServerRemoved, ServerStatus, ToolsChanged
from mcpool.toolset import AsyncToolset, Provider, Toolset
from mcpool.values import (
    Image,
    Prompt,
    PromptResult,
    Rendered,
    Resource,
    ResourceResult,
    Result,
    Tool,
)

__version__ = _native.VERSION

__all__ = [
    "CANCEL", "Agent", "Allow", "Approval", "Ask", "AsyncAgent", "AsyncLogin", "AsyncPool",
    "AsyncToolset", "Call", "CallError", "CallInfo", "CallTimeoutError", "Callbacks", "Check",
    "ConfigError", "Decision", "DeniedError", "Deny", "Event", "ForkedError", "Image",
    "InvalidRequestError", "LogMessage", "Login", "LoginError", "McpoolError", "NeedsLoginError",
    "NotFoundError", "OutcomeUnknownError", "Pool", "PoolClosedError", "Progress", "Prompt",
    "PromptResult", "Provider", "Question", "RateLimitedError", "Rendered", "Resource",
    "ResourceResult", "Result", "Rewrite", "SamplingRequest", "ServerChanged", "ServerError",
    "ServerRemoved", "ServerStatus", "StoreError", "TooLargeError", "TooManyToolsError", "Tool",
    "ToolsChanged", "Toolset", "UnavailableError", "UnknownAgentError", "UnknownPromptError",
    "UnknownResourceError", "UnknownServerError", "UnknownToolError",
]  # fmt: skip

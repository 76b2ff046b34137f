-- The tasks of remote servers, which outlive the gateway that saw them start.
CREATE TABLE tasks (
    -- A digest of the principal, the agent and the session.
    owner TEXT NOT NULL,
    -- The id that the owner knows.
    id TEXT NOT NULL,
    -- A digest of the server and its own id for the task.
    server_task TEXT NOT NULL,
    sealed_record TEXT NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (owner, id)
);
CREATE INDEX tasks_by_server_task ON tasks (server_task);
CREATE INDEX tasks_by_expiry ON tasks (expires_at);

CREATE TABLE conversations (
    id TEXT PRIMARY KEY,
    workspace TEXT NOT NULL,
    title TEXT NOT NULL DEFAULT '',
    updated_ms INTEGER NOT NULL,
    -- A JSON array of key=value settings.
    overrides TEXT NOT NULL
);

CREATE TABLE events (
    conversation TEXT NOT NULL REFERENCES conversations ON DELETE CASCADE,
    seq INTEGER NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (conversation, seq)
);

CREATE TABLE sessions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation TEXT NOT NULL REFERENCES conversations ON DELETE CASCADE,
    command TEXT NOT NULL,
    cwd TEXT NOT NULL,
    tty INTEGER NOT NULL,
    sandboxed INTEGER NOT NULL,
    started_ms INTEGER NOT NULL,
    state TEXT NOT NULL,
    exit TEXT,
    -- What the model has been told of it, as JSON; NULL once there is nothing left to tell.
    told TEXT,
    -- The size of its folder once it has ended; 0 when that has been removed.
    kept_bytes INTEGER
);
CREATE INDEX sessions_by_state ON sessions (state);
CREATE INDEX sessions_by_conversation ON sessions (conversation);

CREATE TABLE permissions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    workspace TEXT NOT NULL,
    -- NULL for all conversations in the workspace.
    conversation TEXT REFERENCES conversations ON DELETE CASCADE,
    permission TEXT NOT NULL
);

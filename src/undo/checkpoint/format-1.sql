-- Every state in which a file was found. The id orders them.
CREATE TABLE versions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    path BLOB NOT NULL,
    time_ms INTEGER NOT NULL,
    -- As stat gives it; 0 for a file that is gone.
    mode INTEGER NOT NULL,
    -- NULL when no copy was kept.
    content BLOB
);
CREATE INDEX versions_by_path ON versions (path, id);

-- What spares reading a file again.
CREATE TABLE stamps (path BLOB PRIMARY KEY, stamp INTEGER NOT NULL, kept_bytes INTEGER NOT NULL) WITHOUT ROWID;

-- A turn's changes are the versions after its first mark, up to its last.
CREATE TABLE turns (
    id INTEGER PRIMARY KEY,
    conversation TEXT NOT NULL,
    started_ms INTEGER NOT NULL,
    first_mark INTEGER NOT NULL,
    last_mark INTEGER NOT NULL,
    -- Commands began before the first mark was made.
    was_late INTEGER NOT NULL
);

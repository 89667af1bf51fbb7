PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE versions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    path BLOB NOT NULL,
    time_ms INTEGER NOT NULL,
    -- As stat gives it; 0 for a file that is gone.
    mode INTEGER NOT NULL,
    -- NULL when no copy was kept.
    content BLOB
);
INSERT INTO versions VALUES(1,CAST('notes.txt' AS BLOB),1798280486835,33188,CAST('before'||char(10) AS BLOB));
INSERT INTO versions VALUES(2,CAST('old.txt' AS BLOB),1798280486835,33188,CAST('obsolete'||char(10) AS BLOB));
INSERT INTO versions VALUES(3,CAST('notes.txt' AS BLOB),1798280490678,33188,CAST('after'||char(10) AS BLOB));
INSERT INTO versions VALUES(4,CAST('new.txt' AS BLOB),1798280490678,33188,CAST('fresh'||char(10) AS BLOB));
INSERT INTO versions VALUES(5,CAST('old.txt' AS BLOB),1798280490678,0,X'');
CREATE TABLE stamps (path BLOB PRIMARY KEY, stamp INTEGER NOT NULL, kept_bytes INTEGER NOT NULL) WITHOUT ROWID;
INSERT INTO stamps VALUES(CAST('new.txt' AS BLOB),-4915588217689705445,6);
INSERT INTO stamps VALUES(CAST('notes.txt' AS BLOB),-5072753729726156537,6);
CREATE TABLE turns (
    id INTEGER PRIMARY KEY,
    conversation TEXT NOT NULL,
    started_ms INTEGER NOT NULL,
    first_mark INTEGER NOT NULL,
    last_mark INTEGER NOT NULL,
    -- Commands began before the first mark was made.
    was_late INTEGER NOT NULL
);
INSERT INTO turns VALUES(1,'cf6519fa7f',1798280486807,2,5,0);
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES('versions',5);
CREATE INDEX versions_by_path ON versions (path, id);
COMMIT;
PRAGMA user_version=1;
PRAGMA journal_mode=wal;

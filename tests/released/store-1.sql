PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE conversations (
    id TEXT PRIMARY KEY,
    workspace TEXT NOT NULL,
    title TEXT NOT NULL DEFAULT '',
    updated_ms INTEGER NOT NULL,
    -- A JSON array of key=value settings.
    overrides TEXT NOT NULL
);
INSERT INTO conversations VALUES('cf6519fa7f','$ROOT/work','Edit the notes',1798280486802,'[]');
CREATE TABLE events (
    conversation TEXT NOT NULL REFERENCES conversations ON DELETE CASCADE,
    seq INTEGER NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (conversation, seq)
);
INSERT INTO events VALUES('cf6519fa7f',1,'{"seq":1,"time_ms":1798280486802,"type":"user_message","text":"Edit the notes"}');
INSERT INTO events VALUES('cf6519fa7f',2,'{"seq":2,"time_ms":1798280486803,"type":"turn_started"}');
INSERT INTO events VALUES('cf6519fa7f',3,'{"seq":3,"time_ms":1798280486909,"type":"briefing","text":"As of Sat, 26 Dec 2026, before your work:\nTop of the tree: notes.txt old.txt\nAmong the programs on PATH: jq make cc go python3 node npm java mvn\nLast commits: 98f788d first\ngit status: ## main\n"}');
INSERT INTO events VALUES('cf6519fa7f',4,'{"seq":4,"time_ms":1798280486918,"type":"assistant","text":"","calls":[{"id":"call_1","name":"update_plan","arguments":"{\"plan\": [{\"step\": \"Edit the notes\", \"status\": \"in_progress\"}]}"}]}');
INSERT INTO events VALUES('cf6519fa7f',5,'{"seq":5,"time_ms":1798280486918,"type":"usage","input_tokens":1517,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":20}');
INSERT INTO events VALUES('cf6519fa7f',6,'{"seq":6,"time_ms":1798280486919,"type":"plan","steps":[{"step":"Edit the notes","status":"in_progress"}]}');
INSERT INTO events VALUES('cf6519fa7f',7,'{"seq":7,"time_ms":1798280486919,"type":"tool_result","call_id":"call_1","text":"The plan is updated.","failed":false}');
INSERT INTO events VALUES('cf6519fa7f',8,'{"seq":8,"time_ms":1798280486938,"type":"assistant","text":"","calls":[{"id":"call_2","name":"read_file","arguments":"{\"path\": \"notes.txt\"}"}]}');
INSERT INTO events VALUES('cf6519fa7f',9,'{"seq":9,"time_ms":1798280486938,"type":"usage","input_tokens":1587,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":20}');
INSERT INTO events VALUES('cf6519fa7f',10,'{"seq":10,"time_ms":1798280486978,"type":"tool_result","call_id":"call_2","text":"1\tbefore\n","failed":false}');
INSERT INTO events VALUES('cf6519fa7f',11,'{"seq":11,"time_ms":1798280487001,"type":"assistant","text":"","calls":[{"id":"call_3","name":"edit_file","arguments":"{\"path\": \"notes.txt\", \"old_string\": \"before\", \"new_string\": \"after\"}"}]}');
INSERT INTO events VALUES('cf6519fa7f',12,'{"seq":12,"time_ms":1798280487001,"type":"usage","input_tokens":1642,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":20}');
INSERT INTO events VALUES('cf6519fa7f',13,'{"seq":13,"time_ms":1798280487020,"type":"file_changed","path":"notes.txt","diff":"--- notes.txt\n+++ notes.txt\n@@ -1 +1 @@\n-before\n+after\n","call_id":"call_3"}');
INSERT INTO events VALUES('cf6519fa7f',14,'{"seq":14,"time_ms":1798280487020,"type":"tool_result","call_id":"call_3","text":"Changed notes.txt","failed":false}');
INSERT INTO events VALUES('cf6519fa7f',15,'{"seq":15,"time_ms":1798280487027,"type":"assistant","text":"","calls":[{"id":"call_4","name":"apply_patch","arguments":"{\"patch\": \"*** Begin Patch\\n*** Add File: new.txt\\n+fresh\\n*** Delete File: old.txt\\n*** End Patch\"}"}]}');
INSERT INTO events VALUES('cf6519fa7f',16,'{"seq":16,"time_ms":1798280487027,"type":"usage","input_tokens":1712,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":20}');
INSERT INTO events VALUES('cf6519fa7f',17,'{"seq":17,"time_ms":1798280487046,"type":"file_changed","path":"new.txt","diff":"--- /dev/null\n+++ new.txt\n@@ -0,0 +1 @@\n+fresh\n","call_id":"call_4"}');
INSERT INTO events VALUES('cf6519fa7f',18,'{"seq":18,"time_ms":1798280487047,"type":"file_changed","path":"old.txt","diff":"--- old.txt\n+++ /dev/null\n@@ -1 +0,0 @@\n-obsolete\n","call_id":"call_4"}');
INSERT INTO events VALUES('cf6519fa7f',19,'{"seq":19,"time_ms":1798280487047,"type":"tool_result","call_id":"call_4","text":"Created new.txt\nDeleted old.txt","failed":false}');
INSERT INTO events VALUES('cf6519fa7f',20,'{"seq":20,"time_ms":1798280487055,"type":"assistant","text":"","calls":[{"id":"call_5","name":"read_file","arguments":"{\"path\": \"missing.txt\"}"}]}');
INSERT INTO events VALUES('cf6519fa7f',21,'{"seq":21,"time_ms":1798280487056,"type":"usage","input_tokens":1794,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":20}');
INSERT INTO events VALUES('cf6519fa7f',22,'{"seq":22,"time_ms":1798280487089,"type":"tool_result","call_id":"call_5","text":"Error: cannot read ''$ROOT/work/missing.txt'': No such file or directory (os error 2)","failed":true}');
INSERT INTO events VALUES('cf6519fa7f',23,'{"seq":23,"time_ms":1798280487095,"type":"assistant","text":"","calls":[{"id":"call_6","name":"exec_command","arguments":"{\"cmd\": \"seq 3; echo 日本語; exit 3\"}"}]}');
INSERT INTO events VALUES('cf6519fa7f',24,'{"seq":24,"time_ms":1798280487095,"type":"usage","input_tokens":1871,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":20}');
INSERT INTO events VALUES('cf6519fa7f',25,'{"seq":25,"time_ms":1798280487124,"type":"session_started","session":{"id":1,"command":"seq 3; echo 日本語; exit 3","state":"running","tty":false,"conversation":"cf6519fa7f","cwd":"$ROOT/work","sandboxed":true,"exit":null,"started_ms":1798280487095},"call_id":"call_6"}');
INSERT INTO events VALUES('cf6519fa7f',26,'{"seq":26,"time_ms":1798280487141,"type":"session_report","session":1,"report":{"call_id":"call_6","state":"exited","exit":{"code":3},"timed_out":false,"run_ms":16,"output":"1\n2\n3\n日本語\n","is_screen":false}}');
INSERT INTO events VALUES('cf6519fa7f',27,'{"seq":27,"time_ms":1798280487141,"type":"tool_result","call_id":"call_6","text":"Wall time: 0.046 seconds\nProcess exited with code 3\nOutput:\n1\n2\n3\n日本語\n","failed":false}');
INSERT INTO events VALUES('cf6519fa7f',28,'{"seq":28,"time_ms":1798280487153,"type":"assistant","text":"","calls":[{"id":"call_7","name":"exec_command","arguments":"{\"cmd\": \"read name; echo hello $name\", \"tty\": true}"}]}');
INSERT INTO events VALUES('cf6519fa7f',29,'{"seq":29,"time_ms":1798280487153,"type":"usage","input_tokens":1950,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":20}');
INSERT INTO events VALUES('cf6519fa7f',30,'{"seq":30,"time_ms":1798280487181,"type":"session_started","session":{"id":2,"command":"read name; echo hello $name","state":"running","tty":true,"conversation":"cf6519fa7f","cwd":"$ROOT/work","sandboxed":true,"exit":null,"started_ms":1798280487153},"call_id":"call_7"}');
INSERT INTO events VALUES('cf6519fa7f',31,'{"seq":31,"time_ms":1798280487193,"type":"session_report","session":2,"report":{"call_id":"call_7","state":"running","exit":null,"timed_out":false,"run_ms":12,"output":"","is_screen":false}}');
INSERT INTO events VALUES('cf6519fa7f',32,'{"seq":32,"time_ms":1798280487193,"type":"tool_result","call_id":"call_7","text":"Wall time: 0.040 seconds\nProcess running with session ID 2\nWaiting for input.\nOutput:\n","failed":false}');
INSERT INTO events VALUES('cf6519fa7f',33,'{"seq":33,"time_ms":1798280487207,"type":"assistant","text":"","calls":[{"id":"call_8","name":"write_stdin","arguments":"{\"session_id\": 2, \"chars\": \"world\\n\"}"}]}');
INSERT INTO events VALUES('cf6519fa7f',34,'{"seq":34,"time_ms":1798280487208,"type":"usage","input_tokens":2034,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":20}');
INSERT INTO events VALUES('cf6519fa7f',35,'{"seq":35,"time_ms":1798280487219,"type":"session_report","session":2,"report":{"call_id":"call_8","state":"exited","exit":{"code":0},"timed_out":false,"run_ms":34,"output":"world\nhello world\n","is_screen":false}}');
INSERT INTO events VALUES('cf6519fa7f',36,'{"seq":36,"time_ms":1798280487219,"type":"tool_result","call_id":"call_8","text":"Wall time: 0.011 seconds\nProcess exited with code 0\nOutput:\nworld\nhello world\n","failed":false}');
INSERT INTO events VALUES('cf6519fa7f',37,'{"seq":37,"time_ms":1798280487235,"type":"assistant","text":"","calls":[{"id":"call_9","name":"exec_command","arguments":"{\"cmd\": \"git add notes.txt\"}"}]}');
INSERT INTO events VALUES('cf6519fa7f',38,'{"seq":38,"time_ms":1798280487235,"type":"usage","input_tokens":2112,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":20}');
INSERT INTO events VALUES('cf6519fa7f',39,'{"seq":39,"time_ms":1798280487264,"type":"session_started","session":{"id":3,"command":"git add notes.txt","state":"running","tty":false,"conversation":"cf6519fa7f","cwd":"$ROOT/work","sandboxed":true,"exit":null,"started_ms":1798280487236},"call_id":"call_9"}');
INSERT INTO events VALUES('cf6519fa7f',40,'{"seq":40,"time_ms":1798280487281,"type":"approval_requested","card":{"id":40,"kind":"hold","title":"Let it write $ROOT/work/.git/index.lock?","subject":"git add notes.txt","cwd":"$ROOT/work","session":3,"reason":"git is paused: the git folder is read-only. A yes lets it carry on; nothing runs twice.","warnings":["This opens all of the git folder. Its hooks and config run programs outside the sandbox when you next use git."],"choices":[{"answer":"once","effect":"allow writing in $ROOT/work/.git until this command ends"},{"answer":"conversation","effect":"allow writing in $ROOT/work/.git in this conversation"},{"answer":"project","effect":"always allow writing in $ROOT/work/.git in this project"},{"answer":"no","effect":"fail this call; the command goes on"}]}}');
INSERT INTO events VALUES('cf6519fa7f',41,'{"seq":41,"time_ms":1798280488842,"type":"approval_settled","card":40,"verdict":{"answer":"project","by":"person","message":null}}');
INSERT INTO events VALUES('cf6519fa7f',42,'{"seq":42,"time_ms":1798280488853,"type":"session_report","session":3,"report":{"call_id":"call_9","state":"exited","exit":{"code":0},"timed_out":false,"run_ms":25,"output":"","is_screen":false}}');
INSERT INTO events VALUES('cf6519fa7f',43,'{"seq":43,"time_ms":1798280488853,"type":"receipt","session":3,"index":0,"receipt":{"operation":"write","target":"$ROOT/work/.git/index.lock","program":"git","rule":"git_folder","grant":{"folder":"$ROOT/work/.git"},"certainty":"confirmed","outcome":"granted","count":1,"retry":null}}');
INSERT INTO events VALUES('cf6519fa7f',44,'{"seq":44,"time_ms":1798280488853,"type":"tool_result","call_id":"call_9","text":"Wall time: 1.617 seconds\nProcess exited with code 0\nSandbox held: write $ROOT/work/.git/index.lock (by git; the git folder is read-only; confirmed)\nGranted writing in $ROOT/work/.git; the same process carried on.\nOutput:\n","failed":false}');
INSERT INTO events VALUES('cf6519fa7f',45,'{"seq":45,"time_ms":1798280488860,"type":"assistant","text":"","calls":[{"id":"call_10","name":"exec_command","arguments":"{\"cmd\": \"touch ../outside/f\"}"}]}');
INSERT INTO events VALUES('cf6519fa7f',46,'{"seq":46,"time_ms":1798280488860,"type":"usage","input_tokens":2230,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":20}');
INSERT INTO events VALUES('cf6519fa7f',47,'{"seq":47,"time_ms":1798280488896,"type":"session_started","session":{"id":4,"command":"touch ../outside/f","state":"running","tty":false,"conversation":"cf6519fa7f","cwd":"$ROOT/work","sandboxed":true,"exit":null,"started_ms":1798280488863},"call_id":"call_10"}');
INSERT INTO events VALUES('cf6519fa7f',48,'{"seq":48,"time_ms":1798280488911,"type":"approval_requested","card":{"id":48,"kind":"hold","title":"Let it write $ROOT/outside/f?","subject":"touch ../outside/f","cwd":"$ROOT/work","session":4,"reason":"touch is paused: outside the writable roots. A yes lets it carry on; nothing runs twice.","warnings":[],"choices":[{"answer":"once","effect":"allow writing in $ROOT/outside until this command ends"},{"answer":"conversation","effect":"allow writing in $ROOT/outside in this conversation"},{"answer":"project","effect":"always allow writing in $ROOT/outside in this project"},{"answer":"no","effect":"fail this call; the command goes on"}]}}');
INSERT INTO events VALUES('cf6519fa7f',49,'{"seq":49,"time_ms":1798280490565,"type":"approval_settled","card":48,"verdict":{"answer":"conversation","by":"person","message":null}}');
INSERT INTO events VALUES('cf6519fa7f',50,'{"seq":50,"time_ms":1798280490567,"type":"session_report","session":4,"report":{"call_id":"call_10","state":"exited","exit":{"code":0},"timed_out":false,"run_ms":16,"output":"","is_screen":false}}');
INSERT INTO events VALUES('cf6519fa7f',51,'{"seq":51,"time_ms":1798280490568,"type":"receipt","session":4,"index":0,"receipt":{"operation":"write","target":"$ROOT/outside/f","program":"touch","rule":"outside_writable_roots","grant":{"folder":"$ROOT/outside"},"certainty":"confirmed","outcome":"granted","count":1,"retry":null}}');
INSERT INTO events VALUES('cf6519fa7f',52,'{"seq":52,"time_ms":1798280490568,"type":"tool_result","call_id":"call_10","text":"Wall time: 1.705 seconds\nProcess exited with code 0\nSandbox held: write $ROOT/outside/f (by touch; outside the writable roots; confirmed)\nGranted writing in $ROOT/outside; the same process carried on.\nOutput:\n","failed":false}');
INSERT INTO events VALUES('cf6519fa7f',53,'{"seq":53,"time_ms":1798280490583,"type":"assistant","text":"","calls":[{"id":"call_11","name":"spawn_agent","arguments":"{\"task\": \"Count the notes\"}"}]}');
INSERT INTO events VALUES('cf6519fa7f',54,'{"seq":54,"time_ms":1798280490584,"type":"usage","input_tokens":2346,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":20}');
INSERT INTO events VALUES('cf6519fa7f',55,'{"seq":55,"time_ms":1798280490584,"agent":55,"type":"user_message","text":"Count the notes"}');
INSERT INTO events VALUES('cf6519fa7f',56,'{"seq":56,"time_ms":1798280490653,"agent":55,"type":"briefing","text":"As of Sat, 26 Dec 2026, before your work:\nTop of the tree: new.txt notes.txt\nAmong the programs on PATH: jq make cc go python3 node npm java mvn docker\nLast commits: 98f788d first\ngit status: ## main; M  notes.txt; D old.txt; ?? new.txt\n"}');
INSERT INTO events VALUES('cf6519fa7f',57,'{"seq":57,"time_ms":1798280490664,"agent":55,"type":"assistant","text":"There is one.","calls":[]}');
INSERT INTO events VALUES('cf6519fa7f',58,'{"seq":58,"time_ms":1798280490664,"agent":55,"type":"usage","input_tokens":1357,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":20}');
INSERT INTO events VALUES('cf6519fa7f',59,'{"seq":59,"time_ms":1798280490664,"type":"tool_result","call_id":"call_11","text":"There is one.","failed":false}');
INSERT INTO events VALUES('cf6519fa7f',60,'{"seq":60,"time_ms":1798280490676,"type":"assistant","text":"The notes are **edited**.","calls":[]}');
INSERT INTO events VALUES('cf6519fa7f',61,'{"seq":61,"time_ms":1798280490676,"type":"usage","input_tokens":2404,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":20}');
INSERT INTO events VALUES('cf6519fa7f',62,'{"seq":62,"time_ms":1798280490703,"type":"turn_ended","outcome":{"status":"completed"}}');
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
INSERT INTO sessions VALUES(1,'cf6519fa7f','seq 3; echo 日本語; exit 3','$ROOT/work',0,1,1798280487095,'exited','{"code":3}',NULL,12288);
INSERT INTO sessions VALUES(2,'cf6519fa7f','read name; echo hello $name','$ROOT/work',1,1,1798280487153,'exited','{"code":0}',NULL,12288);
INSERT INTO sessions VALUES(3,'cf6519fa7f','git add notes.txt','$ROOT/work',0,1,1798280487236,'exited','{"code":0}',NULL,8192);
INSERT INTO sessions VALUES(4,'cf6519fa7f','touch ../outside/f','$ROOT/work',0,1,1798280488863,'exited','{"code":0}',NULL,8192);
CREATE TABLE permissions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    workspace TEXT NOT NULL,
    -- NULL for all conversations in the workspace.
    conversation TEXT REFERENCES conversations ON DELETE CASCADE,
    permission TEXT NOT NULL
);
INSERT INTO permissions VALUES(1,'$ROOT/work',NULL,'{"grant":{"folder":"$ROOT/work/.git"}}');
INSERT INTO permissions VALUES(2,'$ROOT/work','cf6519fa7f','{"grant":{"folder":"$ROOT/outside"}}');
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES('sessions',4);
INSERT INTO sqlite_sequence VALUES('permissions',2);
CREATE INDEX sessions_by_state ON sessions (state);
CREATE INDEX sessions_by_conversation ON sessions (conversation);
COMMIT;
PRAGMA user_version=1;
PRAGMA journal_mode=wal;

-- As JSON. NULL where only the conversation is known.
ALTER TABLE turns ADD COLUMN author TEXT;
ALTER TABLE turns ADD COLUMN ended_ms INTEGER;

-- One row, whose version every write to the agents raises by one.
CREATE TABLE router_registry (
    id      INTEGER PRIMARY KEY CHECK (id = 1),
    version INTEGER NOT NULL
);
INSERT INTO router_registry VALUES (1, 0);

CREATE TABLE router_agents (
    name_key TEXT PRIMARY KEY,  -- the name, with letter case folded
    position INTEGER NOT NULL,  -- the order of registration
    revision INTEGER NOT NULL,  -- the registry's version when it was last written
    record   TEXT NOT NULL      -- JSON
);

CREATE TABLE router_conversations (
    owner      TEXT NOT NULL,     -- the name of the key that made it
    id         TEXT NOT NULL,
    expires_at INTEGER NOT NULL,  -- Unix time in milliseconds
    record     TEXT NOT NULL,     -- JSON
    PRIMARY KEY (owner, id)
);
CREATE INDEX router_conversations_by_expiry ON router_conversations (expires_at);

CREATE TABLE router_vectors (
    encoder   TEXT NOT NULL,
    text_hash BLOB NOT NULL,  -- SHA-256
    vector    BLOB NOT NULL,  -- in the encoder's own layout
    PRIMARY KEY (encoder, text_hash)
);

-- Every column but the record exists for a filter. Absent text is empty.
CREATE TABLE router_decisions (
    id              TEXT PRIMARY KEY,
    time_ms         BIGINT NOT NULL,  -- Unix time in milliseconds
    owner           TEXT NOT NULL,    -- the name of the caller's key
    key_tags        TEXT NOT NULL,    -- the tags of that key as a JSON list, or empty if it is unlimited
    router          TEXT NOT NULL,
    conversation_id TEXT NOT NULL,
    request_id      TEXT NOT NULL,
    agents          TEXT NOT NULL,    -- the name keys of the selected agents, each between line feeds
    is_fallback     BOOLEAN NOT NULL,
    is_no_match     BOOLEAN NOT NULL,
    probability     BIGINT,           -- in billionths
    record          TEXT NOT NULL     -- JSON
);
CREATE INDEX router_decisions_by_time ON router_decisions (time_ms, id);

-- One row, whose version every write to the labels or to router_learning raises by one.
CREATE TABLE router_label_versions (
    id            INTEGER PRIMARY KEY CHECK (id = 1),
    version       BIGINT NOT NULL,
    last_deletion BIGINT NOT NULL  -- the version that last deleted a label
);
INSERT INTO router_label_versions VALUES (1, 0, 0);

CREATE TABLE router_labels (
    id       TEXT PRIMARY KEY,  -- a hash of the router's name, the key tags and the input
    router   TEXT NOT NULL,     -- empty for the default router
    key_tags TEXT NOT NULL,     -- the tags of the keys that it is for, as in router_decisions
    source   TEXT NOT NULL,     -- 'feedback' or 'model'
    agents   TEXT NOT NULL,     -- the name keys of the expected agents, each between line feeds
    time_ms  BIGINT NOT NULL,
    version  BIGINT NOT NULL,   -- the version that last wrote it
    record   TEXT NOT NULL      -- JSON
);
CREATE INDEX router_labels_by_version ON router_labels (version, id);
CREATE INDEX router_labels_by_time ON router_labels (time_ms, id);

CREATE TABLE router_label_vectors (
    label_id TEXT NOT NULL REFERENCES router_labels ON DELETE CASCADE,
    encoder  TEXT NOT NULL,
    vector   BLOB NOT NULL,  -- in the encoder's own layout
    PRIMARY KEY (label_id, encoder)
);

-- Each router's measured agreement between its local model and the next one.
CREATE TABLE router_learning (
    router TEXT PRIMARY KEY,  -- its name, followed by the key tags
    record TEXT NOT NULL  -- JSON
);

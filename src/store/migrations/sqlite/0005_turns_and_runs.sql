-- Conversations



-- Stored runs

CREATE TABLE router_runs (
    id              TEXT PRIMARY KEY,  -- the id of the request that started it
    key_digest      BLOB NOT NULL UNIQUE,  -- of the owner and the idempotency key
    request_digest  BLOB NOT NULL,
    owner           TEXT NOT NULL,  -- the name of the key that made it
    conversation_id TEXT NOT NULL DEFAULT '',
    user_digest     TEXT NOT NULL DEFAULT '',
    expires_at      INTEGER NOT NULL,  -- Unix time in milliseconds
    alive_until     INTEGER,  -- its replica keeps moving this on; NULL once it has finished
    reply           BLOB  -- in its front end's format; NULL until it finishes, or if it is not kept
);
CREATE INDEX router_runs_by_expiry ON router_runs (expires_at);
CREATE INDEX router_runs_by_conversation ON router_runs (owner, conversation_id);
CREATE INDEX router_runs_by_user ON router_runs (user_digest);



-- Erasure

-- One row, with the random key of this store's digests.
CREATE TABLE router_digest_key (
    id     INTEGER PRIMARY KEY CHECK (id = 1),
    secret TEXT NOT NULL
);
INSERT INTO router_digest_key VALUES (1, hex(randomblob(32)));

-- The users whose requests are part of each conversation.
CREATE TABLE router_conversation_users (
    owner       TEXT NOT NULL,
    id          TEXT NOT NULL,
    user_digest TEXT NOT NULL,
    PRIMARY KEY (owner, id, user_digest),
    FOREIGN KEY (owner, id) REFERENCES router_conversations ON DELETE CASCADE
);
CREATE INDEX router_conversation_users_by_user ON router_conversation_users (user_digest);

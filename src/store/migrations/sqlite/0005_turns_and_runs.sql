-- Conversations

-- The record of a conversation now holds only its state.
-- `generation` is a random number that tells it from a deleted conversation with the same id.
ALTER TABLE router_conversations ADD COLUMN generation BIGINT NOT NULL DEFAULT 0;
-- The size of its record and its exchanges.
ALTER TABLE router_conversations ADD COLUMN bytes BIGINT NOT NULL DEFAULT 0;
-- Unix time in microseconds of its last turn. The existing ones keep their order, before all later ones.
ALTER TABLE router_conversations ADD COLUMN saved_at BIGINT NOT NULL DEFAULT 0;
-- The digest by which a chat with no id finds it, unless a running turn has claimed it.
ALTER TABLE router_conversations ADD COLUMN chat TEXT;
-- A digest of that chat's system messages.
ALTER TABLE router_conversations ADD COLUMN instructions TEXT NOT NULL DEFAULT '';
CREATE INDEX router_conversations_by_chat ON router_conversations (chat) WHERE chat IS NOT NULL;

-- A user's message with the answers to it.
CREATE TABLE router_exchanges (
    owner    TEXT NOT NULL,
    id       TEXT NOT NULL,
    position BIGINT NOT NULL,
    turns    BIGINT NOT NULL,  -- how many messages it has
    record   TEXT NOT NULL,    -- JSON
    PRIMARY KEY (owner, id, position),
    FOREIGN KEY (owner, id) REFERENCES router_conversations ON DELETE CASCADE
);

-- A record that is not JSON is an expired test of whether writes work.
INSERT INTO router_exchanges
SELECT c.owner, c.id, e.value ->> 0, e.value ->> 1, e.value ->> 2
FROM router_conversations AS c, json_each((
    SELECT json_group_array(json_array(position, turns, record)) FROM (
        SELECT position, COUNT(*) AS turns, '{"turns":[' || group_concat(turn, ',' ORDER BY n) || ']}' AS record
        FROM (
            SELECT key AS n, value AS turn, SUM(value ->> 'role' = 'user') OVER (ORDER BY key) AS position
            FROM json_each(c.record, '$.turns')
        ) GROUP BY position
    )
)) AS e
WHERE json_valid(c.record);
UPDATE router_conversations SET record = json_remove(record, '$.turns') WHERE json_valid(record);

UPDATE router_conversations AS c SET saved_at = expires_at, bytes = octet_length(record) + (
    SELECT COALESCE(SUM(octet_length(e.record)), 0) FROM router_exchanges AS e
    WHERE e.owner = c.owner AND e.id = c.id
);

-- Who gave an answer to a chat that has no id.
CREATE TABLE router_answers (
    id          INTEGER PRIMARY KEY,  -- Unix time in microseconds, or more if a row already has that
    digest      TEXT NOT NULL,     -- of the key's name, the user and the messages up to the answer
    user_digest TEXT NOT NULL,
    has_state   BOOLEAN NOT NULL,  -- whether a conversation may have this digest as its `chat`
    record      TEXT NOT NULL      -- JSON
);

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

-- One row, which an erasure and each write of decisions or labels lock.
CREATE TABLE router_erasure_state (
    id         INTEGER PRIMARY KEY CHECK (id = 1),
    digest_key TEXT NOT NULL,    -- the random key of the digests of users and conversations
    version    BIGINT NOT NULL,  -- every erasure raises it by one
    vacuumed   BIGINT NOT NULL   -- the version at which a SQLite file was last rewritten
);
INSERT INTO router_erasure_state VALUES (1, hex(randomblob(32)), 0, 0);

-- The recent erasures.
CREATE TABLE router_erasures (
    version BIGINT NOT NULL,
    subject TEXT NOT NULL,    -- the digest of a user or of a conversation
    time_us BIGINT NOT NULL,  -- Unix time in microseconds
    PRIMARY KEY (version, subject)
);
CREATE INDEX router_erasures_by_time ON router_erasures (time_us);

ALTER TABLE router_decisions ADD COLUMN user_digest TEXT NOT NULL DEFAULT '';
CREATE INDEX router_decisions_by_user ON router_decisions (user_digest) WHERE user_digest <> '';
CREATE INDEX router_decisions_by_conversation ON router_decisions (owner, conversation_id)
    WHERE conversation_id <> '';

-- The users and the conversations that each label's text came from.
CREATE TABLE router_label_origins (
    label_id TEXT NOT NULL REFERENCES router_labels ON DELETE CASCADE,
    subject  TEXT NOT NULL,  -- as in router_erasures
    PRIMARY KEY (label_id, subject)
);
CREATE INDEX router_label_origins_by_subject ON router_label_origins (subject);

-- The users whose requests are part of each conversation.
CREATE TABLE router_conversation_users (
    owner       TEXT NOT NULL,
    id          TEXT NOT NULL,
    user_digest TEXT NOT NULL,
    PRIMARY KEY (owner, id, user_digest),
    FOREIGN KEY (owner, id) REFERENCES router_conversations ON DELETE CASCADE
);
CREATE INDEX router_conversation_users_by_user ON router_conversation_users (user_digest);

-- Declines

-- Whether an agent declined the request.
ALTER TABLE router_decisions ADD COLUMN is_declined BOOLEAN NOT NULL DEFAULT FALSE;

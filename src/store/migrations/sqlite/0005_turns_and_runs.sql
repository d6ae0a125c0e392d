-- Conversations



-- Stored runs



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

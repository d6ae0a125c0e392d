-- The examples that an LLM has written for an agent, or the state of the attempts to write them.
CREATE TABLE router_examples (
    id        TEXT PRIMARY KEY,  -- a hash of the agent's name key and description
    name_key  TEXT NOT NULL,
    called_ms BIGINT NOT NULL,   -- when the LLM was last called, or 0
    retry_ms  BIGINT NOT NULL,   -- no replica calls it before this time
    failures  BIGINT NOT NULL,   -- how many calls have failed in a row
    error     TEXT NOT NULL,     -- why the last attempt gave no examples, or empty
    examples  TEXT NOT NULL      -- a JSON list, or empty until they are written
);
CREATE INDEX router_examples_by_agent ON router_examples (name_key);

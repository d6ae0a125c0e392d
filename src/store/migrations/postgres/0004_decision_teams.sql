-- The teams whose agents were called, as a JSON list of their tags.
ALTER TABLE router_decisions ADD COLUMN teams TEXT NOT NULL DEFAULT '[]';
CREATE INDEX router_decisions_by_group ON router_decisions (owner, teams, time_ms, id);

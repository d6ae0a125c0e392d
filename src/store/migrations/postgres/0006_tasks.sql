-- A run is a task if it has a state. Its id is then its own, and it has no idempotency key.
ALTER TABLE router_runs ADD COLUMN task_state TEXT NOT NULL DEFAULT '';
CREATE INDEX router_runs_to_cancel ON router_runs (alive_until) WHERE task_state = 'canceling';

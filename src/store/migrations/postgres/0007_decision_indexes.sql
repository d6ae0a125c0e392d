-- Each index gives its decisions in the order of a page. All of a group are visible to the same keys.
CREATE INDEX router_decisions_in_group ON router_decisions (key_tags, teams, owner, time_ms, id);
CREATE INDEX router_decisions_in_conversation ON router_decisions (conversation_id, time_ms, id)
    WHERE conversation_id <> '';
-- A request that brings no id has that of its decision, which the primary key finds.
CREATE INDEX router_decisions_of_request ON router_decisions (request_id, time_ms, id) WHERE request_id <> id;
DROP INDEX router_decisions_by_group;
DROP INDEX router_decisions_by_conversation;

-- Each group, with the time of its newest decision. This steps through the index from one group to the
-- next, where GROUP BY would read all of it.
CREATE VIEW router_decision_groups AS WITH RECURSIVE newest AS (
    SELECT * FROM (
        SELECT key_tags, teams, owner, time_ms FROM router_decisions
        ORDER BY key_tags DESC, teams DESC, owner DESC, time_ms DESC LIMIT 1
    ) AS d
    UNION ALL
    SELECT d.key_tags, d.teams, d.owner, d.time_ms FROM newest AS n JOIN router_decisions AS d ON d.id = (
        SELECT id FROM router_decisions
        WHERE (key_tags, teams, owner, time_ms) < (n.key_tags, n.teams, n.owner, 0)
        ORDER BY key_tags DESC, teams DESC, owner DESC, time_ms DESC LIMIT 1
    )
) SELECT * FROM newest;

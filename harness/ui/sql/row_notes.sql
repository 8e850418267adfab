-- What the list says of each run on a page beside its row of `runs`. With $whole, a run speaks for its conversation.
WITH page AS (SELECT run_id, conversation_id, status FROM runs WHERE run_id IN (SELECT unnest($run_ids::VARCHAR[]))),
turns AS (
    SELECT page.run_id, turn.run_id AS turn_id, turn.started_at FROM page JOIN runs turn USING (conversation_id)
),
numbered AS (
    SELECT run_id, list_position(list(turn_id ORDER BY started_at), run_id) AS turn, count(*) AS turns
    FROM turns GROUP BY run_id
),
worst AS (
    SELECT t.run_id, f.severity, f.summary
    FROM turns t JOIN findings f ON f.run_id = t.turn_id
    WHERE f.rank = 1 AND f.severity <> 'note' AND ($whole OR t.turn_id = t.run_id)
    QUALIFY row_number() OVER (PARTITION BY t.run_id ORDER BY f.severity = 'error' DESC, t.started_at) = 1
),
asking AS (  -- a run that asks for approval at a terminal is still running
    SELECT run_id, any_value(tool) AS tool FROM (
        SELECT run_id, any_value(name) FILTER (type = 'approval_asked') AS tool
        FROM events SEMI JOIN (FROM page WHERE status = 'running') USING (run_id)
        WHERE type IN ('approval_asked', 'approval_decided')
        GROUP BY run_id, path
        HAVING bool_and(type = 'approval_asked')
    ) GROUP BY run_id
)
SELECT run_id, turn, turns, severity, summary, tool
FROM numbered LEFT JOIN worst USING (run_id) LEFT JOIN asking USING (run_id)

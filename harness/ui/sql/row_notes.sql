-- What the list says of each run on a page beside its row of `runs`. With $whole, a run speaks for its conversation.
WITH page AS (
    SELECT run_id, conversation_id,
        if(status = 'running', greatest(0, epoch_ms(now()) - epoch_ms(started_at) - duration_ms), 0) AS quiet_ms
    FROM runs WHERE run_id IN (SELECT unnest($run_ids::VARCHAR[]))
),
turns AS (
    SELECT page.run_id, turn.run_id AS turn_id, turn.started_at FROM page JOIN runs turn USING (conversation_id)
),
numbered AS (
    SELECT run_id, list_position(list(turn_id ORDER BY started_at, turn_id), run_id) AS turn, count(*) AS turns
    FROM turns GROUP BY run_id
),
worst AS (
    SELECT t.run_id, f.severity, f.summary
    FROM turns t JOIN findings f ON f.run_id = t.turn_id
    WHERE f.rank = 1 AND f.severity <> 'note' AND ($whole OR t.turn_id = t.run_id)
    QUALIFY row_number() OVER (PARTITION BY t.run_id ORDER BY f.severity = 'error' DESC, t.started_at) = 1
)
SELECT run_id, turn, turns, severity, summary, tool, quiet_ms
FROM page JOIN numbered USING (run_id) LEFT JOIN worst USING (run_id) LEFT JOIN internal.asking USING (run_id)

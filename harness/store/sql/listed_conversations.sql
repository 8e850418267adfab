-- A conversation has the prompt of its first turn, and the id, status, answer and tags of its last.
WITH page AS (FROM listed ORDER BY {order} LIMIT $limit OFFSET $offset),
turns AS (FROM runs SEMI JOIN page USING (conversation_id)),
opening AS (SELECT conversation_id, arg_min(prompt, (started_at, run_id)) AS prompt FROM turns GROUP BY ALL),
ending AS (SELECT run_id, agent, model, status, reason, output, tags, origin FROM turns),
by_name AS (
    SELECT conversation_id, name, avg(value) AS value, bool_and(passed) AS passed, bool_or(model_labelled) AS model_labelled
    FROM run_scores JOIN turns USING (run_id)
    GROUP BY ALL
),
scored AS (
    SELECT conversation_id, list(struct_pack(name, value, passed, model_labelled) ORDER BY name) AS scores
    FROM by_name
    GROUP BY ALL
)
SELECT * REPLACE (coalesce(scores, []) AS scores)
FROM page JOIN opening USING (conversation_id) JOIN ending USING (run_id) LEFT JOIN scored USING (conversation_id)
ORDER BY {order}

WITH page AS (SELECT run_id FROM listed ORDER BY {order} LIMIT $limit OFFSET $offset),
scored AS (
    SELECT run_id, list(struct_pack(name, value, passed, model_labelled) ORDER BY name) AS scores
    FROM run_scores SEMI JOIN page USING (run_id)
    GROUP BY run_id
)
SELECT runs.*, coalesce(scores, []) AS scores
FROM runs SEMI JOIN page USING (run_id) LEFT JOIN scored USING (run_id)
ORDER BY {order}

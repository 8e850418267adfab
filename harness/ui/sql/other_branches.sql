-- A conversation that went on twice from one turn has a cassette for each branch. This is the last turn of each other one.
SELECT arg_max(run_id, started_at) AS run_id, arg_min(prompt, started_at) AS prompt
FROM runs
WHERE conversation_id = $conversation_id AND run_id NOT IN (SELECT unnest($shown::VARCHAR[]))
GROUP BY cassette
ORDER BY min(started_at)
LIMIT 50

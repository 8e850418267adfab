-- A conversation branches into a new cassette when its own is busy. This gives the last turn of each other branch.
SELECT arg_max(run_id, (started_at, run_id)) AS run_id, arg_min(prompt, (started_at, run_id)) AS prompt
FROM runs
WHERE conversation_id = $conversation_id AND run_id NOT IN (SELECT unnest($shown::VARCHAR[]))
GROUP BY cassette
ORDER BY min(started_at)
LIMIT 50

-- The conversations that have a matching turn. With a score, only those that it passes or fails.
CREATE OR REPLACE TEMP TABLE surveyed AS
WITH conversations AS (
    SELECT conversation_id, max(started_at) AS last_turn_at
    FROM runs
    WHERE conversation_id IN (SELECT conversation_id FROM ({matching_runs}))
    GROUP BY conversation_id
    HAVING count(parent_run_id) = 0 AND count(tags['eval.judge']) + count(tags['eval.judged']) = 0
), verdicts AS (
    SELECT conversation_id, CASE $test
        WHEN '=' THEN avg(value) = $number
        WHEN '<' THEN avg(value) < $number
        WHEN '<=' THEN avg(value) <= $number
        WHEN '>' THEN avg(value) > $number
        WHEN '>=' THEN avg(value) >= $number
        ELSE NOT bool_and(passed)
    END AS failed
    FROM run_scores JOIN runs USING (run_id)
    WHERE name = $name
    GROUP BY conversation_id
)
SELECT
    row_number() OVER (ORDER BY last_turn_at, conversation_id) AS number,
    conversation_id,
    last_turn_at,
    failed,
    last_turn_at >= $week_began AS is_recent
FROM conversations LEFT JOIN verdicts USING (conversation_id)
WHERE $name IS NULL OR failed IS NOT NULL

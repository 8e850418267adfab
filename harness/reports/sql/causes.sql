-- Runs that went wrong, grouped by their likeliest cause.
WITH departed AS (
    -- The failing conversations that are unlike their passing trials, which only their cassettes can tell.
    SELECT unnest($wrong_calls::STRUCT(conversation_id VARCHAR, tool VARCHAR, summary VARCHAR)[], recursive := true)
), ended_with_a_pass AS (
    SELECT conversation_id
    FROM runs LEFT JOIN (SELECT run_id, bool_and(passed) AS passed FROM run_scores GROUP BY run_id) USING (run_id)
    GROUP BY conversation_id
    HAVING arg_max_null(passed, started_at)
)
SELECT
    if(departed.tool IS NULL, findings.cause, 'unlike_passing') AS cause,
    coalesce(departed.tool, findings.subject) AS subject,
    count(*) AS runs,
    count(*) FILTER (runs.status <> 'completed') AS not_completed,
    sum(runs.cost_usd) AS cost_usd,
    sum(runs.unpriced_calls)::BIGINT AS unpriced_calls,
    arg_max(runs.run_id, runs.started_at) AS latest_run_id,
    arg_max(coalesce(departed.summary, findings.summary), runs.started_at) AS latest_summary
FROM findings
JOIN runs USING (run_id)
LEFT JOIN departed ON departed.conversation_id = runs.conversation_id AND findings.cause = 'failed_score'
-- A bisection's forks are meant to fail, and would count one failure many times.
WHERE findings.rank = 1 AND findings.severity <> 'note' AND runs.tags['eval.bisected'] IS NULL AND (
    runs.status <> 'completed'
    OR runs.run_id IN (SELECT run_id FROM run_scores WHERE NOT passed)
    OR runs.conversation_id NOT IN (FROM ended_with_a_pass)
)
GROUP BY ALL
ORDER BY runs DESC, cause, subject

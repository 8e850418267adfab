CREATE OR REPLACE TEMP TABLE listed AS
SELECT
    conversation_id,
    arg_max(run_id, (started_at, run_id)) AS run_id,
    count(*) AS turns,
    min(started_at) AS started_at,
    max(started_at) AS last_turn_at,
    round(sum(duration_ms), 3) AS duration_ms,
    sum(steps)::BIGINT AS steps,
    CASE WHEN sum(cost_usd) > 0 OR sum(unpriced_calls) = 0 THEN round(sum(cost_usd), 12) END AS cost_usd,
    sum(unpriced_calls)::BIGINT AS unpriced_calls,
    sum(tool_errors)::BIGINT AS tool_errors,
    sum(tool_text_errors)::BIGINT AS tool_text_errors
FROM runs
WHERE conversation_id IN (SELECT conversation_id FROM ({matching_runs}))
  AND conversation_id NOT IN (  -- a conversation lacks a score only if all its turns do
      SELECT conversation_id
      FROM runs JOIN run_scores USING (run_id), unnest($scores::STRUCT(name VARCHAR, test VARCHAR, number DOUBLE)[]) t(wanted)
      WHERE wanted.test = 'unscored' AND wanted.name IN ('', run_scores.name) AND value IS NOT NULL
  )
GROUP BY conversation_id

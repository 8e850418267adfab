SELECT
    cause, agent, field, count(*) AS misses, count(DISTINCT run_id) AS runs, sum(tokens)::BIGINT AS tokens,
    sum(cost_usd) AS cost_usd, count(*) - count(cost_usd) AS unpriced_calls,
    arg_max(run_id, coalesce(cost_usd, 0)) AS example_run_id
FROM (
    SELECT * REPLACE (regexp_replace(field, '^messages\[.*', 'messages') AS field)
    FROM cache_misses SEMI JOIN chosen USING (run_id)
)
GROUP BY cause, agent, field
ORDER BY cost_usd DESC NULLS LAST, tokens DESC;

-- title: Tools
-- How often each tool fails, how long it takes, and what its schema and results cost over their whole life in a run.

-- panel: Every tool
WITH used AS (
    SELECT tool, count(*) AS calls, count(*) FILTER (error_kind NOT IN ('interrupted', 'suspended')) AS errors,
        quantile_cont(duration_ms, [0.5, 0.95]) AS times
    FROM tool_calls GROUP BY tool
), paid AS (
    SELECT name AS tool, avg(tokens) FILTER (kind = 'tool result') AS tokens, sum(cost_usd) AS cost_usd,
        count(*) FILTER (unpriced_calls > 0) AS unpriced
    FROM cost_items WHERE kind IN ('tool schema', 'tool result') GROUP BY name
)
SELECT tool, coalesce(calls, 0) AS calls, coalesce(errors, 0) AS errors, 100 * errors / calls AS error_rate_pct,
    times[1] AS p50_ms, times[2] AS p95_ms, round(tokens) AS mean_result_tokens, cost_usd AS lifetime_cost_usd,
    coalesce(unpriced, 0) AS unpriced_items
FROM used FULL JOIN paid USING (tool)
ORDER BY lifetime_cost_usd DESC NULLS LAST, calls DESC;

-- panel: Lifetime cost
-- chart: hbar
-- A result is paid for again in every later request, and a schema in all of them.
SELECT name AS tool, sum(cost_usd) FILTER (kind = 'tool result') AS results_usd,
    sum(cost_usd) FILTER (kind = 'tool schema') AS schema_usd
FROM cost_items
WHERE kind IN ('tool schema', 'tool result')
GROUP BY name
ORDER BY sum(cost_usd) DESC NULLS LAST;

-- panel: Errors
-- chart: hbar
SELECT tool || ': ' || error_kind AS error, count(*) AS calls
FROM tool_calls
WHERE error_kind NOT IN ('interrupted', 'suspended') -- which are not the tool's fault
GROUP BY ALL
ORDER BY calls DESC;

-- panel: Dearest results
SELECT run_id, name AS tool, path AS step, tokens, calls AS times_sent, cost_usd
FROM cost_items
WHERE kind = 'tool result'
ORDER BY cost_usd DESC NULLS LAST, tokens DESC
LIMIT 10;

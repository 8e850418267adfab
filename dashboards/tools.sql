-- title: Tools
-- How often each tool fails, how long it takes, and what its schema and results cost over their whole life in a run.

-- panel: Every tool
-- A text error is a result that reads like an error, though nothing flagged it. Tools that the provider ran are here too.
WITH calls AS (
    SELECT run_id, path, started_at, tool, duration_ms, is_text_error,
        error_kind NOT IN ('interrupted', 'suspended') AS failed
    FROM tool_calls
    UNION ALL BY NAME
    SELECT run_id, path, started_at, tool, is_error AS failed FROM server_tool_calls
), used AS (
    SELECT tool, count(*) AS calls, count(*) FILTER (failed) AS errors, count(*) FILTER (is_text_error) AS text_errors,
        quantile_cont(duration_ms, [0.5, 0.95]) AS times,
        arg_max({'run_id': run_id, 'path': path}, started_at) FILTER (failed OR is_text_error) AS last_error
    FROM calls GROUP BY tool
), paid AS (
    SELECT name AS tool, avg(tokens) FILTER (kind = 'tool result') AS tokens, sum(cost_usd) AS cost_usd,
        count(*) FILTER (unpriced_calls > 0) AS unpriced
    FROM cost_items WHERE kind IN ('tool schema', 'tool result') GROUP BY name
)
SELECT tool, coalesce(calls, 0) AS calls, coalesce(errors, 0) AS errors, 100 * errors / calls AS error_rate_pct,
    coalesce(text_errors, 0) AS text_errors, times[1] AS p50_ms, times[2] AS p95_ms, round(tokens) AS mean_result_tokens,
    cost_usd AS lifetime_cost_usd, coalesce(unpriced, 0) AS unpriced_items, last_error.run_id AS last_error_run_id,
    last_error.path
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
-- Under Data, each names its latest call.
SELECT error, count(*) AS calls, unnest(arg_max({'run_id': run_id, 'path': path}, started_at))
FROM (
    SELECT run_id, path, started_at, tool || ': ' || coalesce(error_kind, 'in its text') AS error
    FROM tool_calls
    WHERE is_text_error OR error_kind NOT IN ('interrupted', 'suspended') -- which are not the tool's fault
    UNION ALL
    SELECT run_id, path, started_at, tool || ': at the provider' FROM server_tool_calls WHERE is_error
)
GROUP BY error
ORDER BY calls DESC;

-- panel: Dearest results
SELECT run_id, name AS tool, path AS step, tokens, calls AS times_sent, cost_usd
FROM cost_items
WHERE kind = 'tool result'
ORDER BY cost_usd DESC NULLS LAST, tokens DESC
LIMIT 10;

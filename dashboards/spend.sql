-- title: Spend
-- What the runs cost, and where it went. A call with no known price or usage is counted as unpriced, so the dollars are a lower bound. An eval's kept baseline was paid for where it ran, and is left out.

-- panel: All runs
-- chart: stats
SELECT
    sum(cost_usd) AS spend_usd,
    coalesce(sum(unpriced_calls), 0) AS unpriced_calls,
    count(*) AS runs,
    median(cost_usd) AS median_run_usd,
    quantile_cont(cost_usd, 0.95) AS p95_run_usd,
    sum(cost_usd) / nullif(count(*) FILTER (status = 'completed' AND cost_usd IS NOT NULL), 0) AS per_completed_run_usd
FROM internal.runs_among(NULL);

-- panel: By agent
-- The figures of "harness cost --by agent". A sub-agent's calls are its own, so a run may count in several rows.
SELECT agent, cost_usd, unpriced_calls, runs, calls, input_tokens, cache_read_tokens, cache_write_tokens, output_tokens
FROM (
    SELECT false AS is_total, key AS agent, * EXCLUDE (key) FROM cost_by('agent')
    UNION ALL
    SELECT true, 'Total', * EXCLUDE (key) FROM cost_by('total')
)
ORDER BY is_total DESC, cost_usd DESC NULLS LAST, agent;

-- panel: By day and agent
-- chart: bar
-- The last 60 days with calls.
SELECT started_at::DATE AS day, agent, sum(cost_usd) AS cost_usd, count(*) FILTER (unpriced) AS unpriced_calls
FROM model_calls SEMI JOIN internal.runs_among(NULL) USING (run_id)
GROUP BY day, agent
QUALIFY dense_rank() OVER (ORDER BY day DESC) <= 60
ORDER BY day, agent;

-- panel: Cost of a run
-- chart: line
SELECT * FROM (
    SELECT started_at::DATE AS day, median(cost_usd) AS median_usd, quantile_cont(cost_usd, 0.95) AS p95_usd,
        sum(unpriced_calls) AS unpriced_calls
    FROM internal.runs_among(NULL) GROUP BY day ORDER BY day DESC LIMIT 60
) ORDER BY day;

-- panel: By model
-- chart: hbar
SELECT model, sum(cost_usd) AS cost_usd, count(*) FILTER (unpriced) AS unpriced_calls
FROM model_calls SEMI JOIN internal.runs_among(NULL) USING (run_id)
GROUP BY model
ORDER BY cost_usd DESC NULLS LAST;

-- panel: By what was paid for
-- chart: hbar
-- Each counts in every priced request that carried it.
SELECT kind, sum(cost_usd) AS cost_usd
FROM cost_items SEMI JOIN internal.runs_among(NULL) USING (run_id)
GROUP BY kind
ORDER BY cost_usd DESC NULLS LAST;

-- panel: Dearest runs
SELECT run_id, agent, status, started_at, steps, cost_usd, unpriced_calls
FROM internal.runs_among(NULL)
WHERE cost_usd > 0
ORDER BY cost_usd DESC
LIMIT 10;

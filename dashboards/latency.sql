-- title: Latency
-- How long runs and model calls take. An imported run counts only if its file has times.

-- panel: Finished runs
-- chart: stats
SELECT count(*) AS runs, median(duration_ms) AS p50_ms, quantile_cont(duration_ms, 0.95) AS p95_ms,
    max(duration_ms) AS longest_ms
FROM runs
WHERE status NOT IN ('running', 'waiting') AND (origin != 'import' OR duration_ms > 0);

-- panel: Run time by day
-- chart: line
SELECT * FROM (
    SELECT started_at::DATE AS day, median(duration_ms) AS p50_ms, quantile_cont(duration_ms, 0.95) AS p95_ms
    FROM runs WHERE status NOT IN ('running', 'waiting') AND (origin != 'import' OR duration_ms > 0)
    GROUP BY day ORDER BY day DESC LIMIT 60
) ORDER BY day;

-- panel: Slowest tools
-- chart: hbar
SELECT tool, median(duration_ms) AS p50_ms, quantile_cont(duration_ms, 0.95) AS p95_ms
FROM tool_calls SEMI JOIN (FROM runs WHERE origin != 'import' OR duration_ms > 0) USING (run_id)
GROUP BY tool
ORDER BY p95_ms DESC NULLS LAST
LIMIT 8;

-- panel: Model calls
SELECT model, count(*) AS calls, median(ttft_ms) AS first_token_p50_ms, median(duration_ms) AS p50_ms,
    quantile_cont(duration_ms, 0.95) AS p95_ms,
    1000 * sum(output_tokens) / nullif(sum(duration_ms), 0) AS output_tokens_a_second
FROM model_calls SEMI JOIN (FROM runs WHERE origin != 'import' OR duration_ms > 0) USING (run_id)
WHERE error IS NULL
GROUP BY model
ORDER BY calls DESC;

-- panel: Slowest runs
SELECT run_id, agent, status, started_at, steps, duration_ms
FROM runs
WHERE origin != 'import' OR duration_ms > 0
ORDER BY duration_ms DESC NULLS LAST
LIMIT 10;

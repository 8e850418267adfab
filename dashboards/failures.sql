-- title: Failures
-- Runs that failed, were stopped or were interrupted, by the main cause that "harness why" gives.

-- panel: All runs
-- chart: stats
SELECT
    count(*) AS runs,
    count(*) FILTER (bad) AS did_not_complete,
    100 * avg(bad::INTEGER) AS failure_rate_pct,
    sum(cost_usd) FILTER (bad) AS spent_on_them_usd,
    coalesce(sum(unpriced_calls) FILTER (bad), 0) AS unpriced_calls
FROM (SELECT *, status IN ('failed', 'stopped', 'interrupted') AS bad FROM runs);

-- panel: By day and cause
-- chart: bar
SELECT r.started_at::DATE AS day, coalesce(f.cause, r.reason) AS cause, count(*) AS runs
FROM runs r LEFT JOIN (FROM findings WHERE rank = 1) f USING (run_id)
WHERE r.status IN ('failed', 'stopped', 'interrupted')
GROUP BY 1, 2
QUALIFY dense_rank() OVER (ORDER BY day DESC) <= 60
ORDER BY day, cause;

-- panel: Failed model calls
-- chart: hbar
-- Those that a retry made good are here too.
SELECT error, count(*) AS calls
FROM model_calls
WHERE error IS NOT NULL
GROUP BY error
ORDER BY calls DESC;

-- panel: By cause
-- Each row names its latest run.
SELECT coalesce(f.cause, r.reason) AS cause, f.subject, count(*) AS runs, sum(r.cost_usd) AS cost_usd,
    sum(r.unpriced_calls) AS unpriced_calls, arg_max(run_id, r.started_at) AS run_id,
    arg_max(coalesce(f.summary, r.detail), r.started_at) AS summary
FROM runs r LEFT JOIN (FROM findings WHERE rank = 1) f USING (run_id)
WHERE r.status IN ('failed', 'stopped', 'interrupted')
GROUP BY ALL
ORDER BY runs DESC
LIMIT 30;

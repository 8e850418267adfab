-- title: Cache
-- How much input the prompt cache served, what that saved, and what the misses cost.

-- panel: All calls
-- chart: stats
SELECT
    100 * sum(cache_read_tokens)
        / nullif(sum(input_tokens + coalesce(cache_read_tokens, 0) + coalesce(cache_write_tokens, 0)), 0) AS hit_rate_pct,
    sum(uncached_input_usd + output_usd + fee_usd - cost_usd) AS saved_usd,
    (SELECT sum(cost_usd) FROM cache_misses) AS lost_to_misses_usd,
    count(*) FILTER (unpriced) AS unpriced_calls
FROM model_calls;

-- panel: Input tokens by day
-- chart: bar
SELECT * FROM (
    SELECT started_at::DATE AS day, sum(cache_read_tokens) AS read_from_cache, sum(cache_write_tokens) AS written_to_cache,
        sum(input_tokens) AS uncached
    FROM runs GROUP BY day ORDER BY day DESC LIMIT 60
) ORDER BY day;

-- panel: What misses cost, by cause
-- chart: hbar
SELECT concat_ws(': ', replace(cause, '_', ' '), regexp_replace(field, '^messages\[.*', 'messages')) AS cause,
    sum(cost_usd) AS cost_usd, count(*) - count(cost_usd) AS unpriced_calls
FROM cache_misses
GROUP BY ALL
ORDER BY cost_usd DESC NULLS LAST;

-- panel: Each agent under another policy
-- The same requests with caching off, or on at either lifetime.
WITH policies AS (
    SELECT run_id, sum(cost_usd) FILTER (policy = 'off') AS off, sum(cost_usd) FILTER (policy = '5m') AS five_minutes,
        sum(cost_usd) FILTER (policy = '1h') AS one_hour
    FROM cache_policies GROUP BY run_id
)
SELECT agent, sum(cost_usd) AS as_recorded_usd, sum(off) AS off_usd, sum(five_minutes) AS five_minutes_usd,
    sum(one_hour) AS one_hour_usd, sum(unpriced_calls) AS unpriced_calls
FROM runs LEFT JOIN policies USING (run_id)
GROUP BY agent
ORDER BY as_recorded_usd DESC NULLS LAST
LIMIT 20;

-- panel: Dearest misses
SELECT run_id, path AS step, cause, detail, tokens, cost_usd
FROM cache_misses
ORDER BY cost_usd DESC NULLS LAST, tokens DESC
LIMIT 10;

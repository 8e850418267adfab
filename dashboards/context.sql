-- title: Context growth
-- How large requests get as runs go on, and what fills them. Sizes are input tokens, cached or not.

-- panel: Input tokens by step
-- chart: line
SELECT step, median(tokens) AS p50, quantile_cont(tokens, 0.95) AS p95
FROM (
    SELECT step, input_tokens + coalesce(cache_read_tokens, 0) + coalesce(cache_write_tokens, 0) AS tokens
    FROM model_calls WHERE error IS NULL AND purpose = 'turn'
)
GROUP BY step
ORDER BY step;

-- panel: What fills the requests
-- chart: hbar
-- Each thing's size, times the requests that carried it.
SELECT CASE kind WHEN 'tool result' THEN name || ' results' ELSE kind END AS content, sum(tokens * calls) AS tokens_sent
FROM cost_items
WHERE calls > 0
GROUP BY ALL
ORDER BY tokens_sent DESC
LIMIT 10;

-- panel: Largest contexts
WITH sizes AS (
    SELECT run_id, arg_min(tokens, seq) AS first_tokens, max(tokens) AS peak_tokens
    FROM (
        SELECT run_id, seq, input_tokens + coalesce(cache_read_tokens, 0) + coalesce(cache_write_tokens, 0) AS tokens
        FROM model_calls WHERE input_tokens IS NOT NULL
    )
    GROUP BY run_id ORDER BY peak_tokens DESC LIMIT 10
), compacted AS (
    SELECT run_id, count(*) AS compactions FROM events WHERE type = 'compacted' GROUP BY run_id
)
SELECT run_id, agent, steps, first_tokens, peak_tokens, coalesce(compactions, 0) AS compactions, cost_usd, unpriced_calls
FROM sizes JOIN runs USING (run_id) LEFT JOIN compacted USING (run_id)
ORDER BY peak_tokens DESC;

-- Runs that went wrong, grouped by their likeliest cause.
SELECT
    findings.cause,
    findings.subject,
    count(*) AS runs,
    count(*) FILTER (runs.status <> 'completed') AS not_completed,
    sum(runs.cost_usd) AS cost_usd,
    sum(runs.unpriced_calls)::BIGINT AS unpriced_calls,
    arg_max(runs.run_id, runs.started_at) AS latest_run_id,
    arg_max(findings.summary, runs.started_at) AS latest_summary
FROM findings
JOIN runs USING (run_id)
WHERE findings.rank = 1 AND findings.severity <> 'note'
GROUP BY ALL
ORDER BY runs DESC, findings.cause, findings.subject

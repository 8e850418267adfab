-- The runs to export. A later copy of a run has a higher revision: more events, or as many and more prices.
CREATE TEMP TABLE exportable AS
SELECT
    run_id,
    strftime(started_at AT TIME ZONE 'UTC', 'day=%Y-%m-%d/%H.parquet') AS part,
    (cassette_events::BIGINT << 32) - unpriced_calls AS revision,
    model_calls,
    cost_usd,
    scored_at,
    tagged_at
FROM runs
WHERE status <> 'running';

-- What the destination has of one file, and what it lacks.
CREATE TEMP TABLE fresh (run_id VARCHAR, revision BIGINT);

SELECT part, sum(hash(run_id, revision, model_calls, cost_usd, scored_at, tagged_at, scores))::VARCHAR
FROM exportable LEFT JOIN (SELECT run_id, sum(hash(name, scored_by, scored_at)) AS scores FROM scores GROUP BY ALL) USING (run_id)
GROUP BY part ORDER BY part;

-- Of the runs that match, those whose last event is before $cutoff, and then the runs that hold parts of them.
WITH RECURSIVE owned AS (
    SELECT outer_run_id AS owner, run_id FROM runs WHERE outer_run_id IS NOT NULL
    UNION SELECT run_id, judge_run_id FROM scores WHERE judge_run_id IS NOT NULL
    UNION SELECT tags['eval.judged'], run_id FROM runs WHERE tags['eval.judged'] IS NOT NULL
    UNION SELECT tags['eval.recording'], run_id FROM runs WHERE tags['eval.recording'] IS NOT NULL AND $tags IS NOT NULL
    -- What one program or file gave is one cassette, so a customer's runs go only if the others go with them.
    UNION SELECT unnest([run_id, first_id]), unnest([first_id, run_id]) FROM (
        SELECT run_id, min(run_id) OVER (PARTITION BY cassette) AS first_id FROM runs WHERE origin IN ('proxy', 'import')
    ) WHERE run_id <> first_id AND $tags IS NOT NULL
    -- A program's run from an earlier release holds a copy of each customer's calls.
    UNION SELECT run_id, tags['program.run'] FROM runs WHERE tags['program.run'] IS NOT NULL AND $tags IS NOT NULL
), chosen AS (
    SELECT run_id, NULL::VARCHAR AS owner FROM ({matching_runs})
    WHERE $cutoff IS NULL OR started_at + to_microseconds((coalesce(duration_ms, 0) * 1000)::BIGINT) < $cutoff
    UNION
    SELECT owned.run_id, owned.owner FROM owned JOIN chosen ON chosen.run_id = owned.owner
)
SELECT run_id, status, status = 'waiting' AND run_id NOT IN (
    SELECT after_run_id FROM runs WHERE after_run_id IS NOT NULL  -- the first release left such a turn waiting
), owner
FROM runs JOIN (SELECT run_id, first(owner ORDER BY owner NULLS FIRST) AS owner FROM chosen GROUP BY run_id) USING (run_id)
ORDER BY started_at, run_id

-- Leads the queries that work on the runs of a period, or on one run.
WITH chosen AS (
    SELECT run_id, agent, cost_usd, unpriced_calls FROM runs
    WHERE internal.within(started_at, $since, $until, 'UTC') AND ($run_id IS NULL OR run_id = $run_id)
)

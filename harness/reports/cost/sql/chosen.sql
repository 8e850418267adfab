-- Leads the queries that work on whole runs. It is filled in with the store's query for a RunFilter.
WITH chosen AS (
    SELECT run_id, agent, cost_usd, unpriced_calls FROM (
        {matching}
    )
    WHERE $run_ids IS NULL OR list_contains($run_ids::VARCHAR[], run_id)
)

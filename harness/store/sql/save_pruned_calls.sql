-- A quarter hour is enough to find the day in every time zone.
COPY (
    SELECT * REPLACE (md5(run_id) AS run_id, time_bucket(INTERVAL 15 MINUTE, started_at) AS started_at),
        row_number() OVER (PARTITION BY run_id ORDER BY started_at, model, cost_usd) AS number
    FROM internal.charges SEMI JOIN internal.runs_among($run_ids) USING (run_id)
) TO {file} (FORMAT parquet)

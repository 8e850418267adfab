-- One file as it should be: the fresh runs' rows in place of older ones, and everyone else's as they were.
COPY (
    WITH winners AS (
        FROM fresh
        WHERE NOT EXISTS (FROM {theirs} AS theirs WHERE theirs.run_id = fresh.run_id AND theirs.revision > fresh.revision)
    )
    SELECT * FROM {table} JOIN winners USING (run_id)
    UNION ALL BY NAME
    SELECT * FROM {theirs} ANTI JOIN winners USING (run_id)
) TO {merged} (FORMAT parquet, COMPRESSION zstd)

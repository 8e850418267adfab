-- Any home may score any run, so a file of scores has each scorer's latest, whichever home that came from.
CREATE OR REPLACE TEMP TABLE merged_scores AS
FROM (
    SELECT scores.*, revision, true AS is_new FROM scores JOIN exportable USING (run_id) WHERE part = {part}
    UNION ALL BY NAME
    SELECT *, false AS is_new FROM {theirs}
    UNION ALL BY NAME
    SELECT withdrawn_scores.*, true AS is_new FROM internal.withdrawn_scores JOIN exportable USING (run_id) WHERE part = {part}
)
QUALIFY row_number() OVER (PARTITION BY run_id, name, scored_by ORDER BY scored_at DESC, is_new) = 1;

COPY (SELECT * EXCLUDE (is_new) FROM merged_scores WHERE value IS NOT NULL) TO {merged} (FORMAT parquet, COMPRESSION zstd);

SELECT count(*) FILTER (is_new) FROM merged_scores;

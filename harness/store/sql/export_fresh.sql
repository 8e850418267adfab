-- Within one revision, a run's figures change if a price is corrected, or if its calls turn out to be another run's.
INSERT INTO fresh
SELECT run_id, revision
FROM exportable AS ours
WHERE part = $part
  AND NOT EXISTS (
    FROM {theirs} AS theirs
    WHERE theirs.run_id = ours.run_id
      AND (theirs.revision > ours.revision OR (
        theirs.revision = ours.revision
        AND theirs.model_calls = ours.model_calls
        AND theirs.cost_usd IS NOT DISTINCT FROM ours.cost_usd
      ))
  )

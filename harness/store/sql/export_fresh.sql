-- Within one revision, a run's figures change if a price is corrected, if its calls turn out to be another run's,
-- or if it is scored or tagged. Of two homes' copies, the one with the later score or tag wins.
INSERT INTO fresh
SELECT run_id, revision
FROM exportable AS ours
WHERE part = $part
  AND NOT EXISTS (
    FROM (FROM {theirs} UNION ALL BY NAME (FROM exportable LIMIT 0)) AS theirs  -- an old file lacks newer columns
    WHERE theirs.run_id = ours.run_id
      AND (theirs.revision > ours.revision OR (
        theirs.revision = ours.revision
        AND theirs.model_calls = ours.model_calls
        AND theirs.cost_usd IS NOT DISTINCT FROM ours.cost_usd
        AND list_reverse_sort([coalesce(moment, '-infinity') FOR moment IN [theirs.scored_at, theirs.tagged_at]])
            >= list_reverse_sort([coalesce(moment, '-infinity') FOR moment IN [ours.scored_at, ours.tagged_at]])
      ))
  )

INSERT INTO fresh
SELECT run_id, revision
FROM exportable AS ours
WHERE part = $part
  AND NOT EXISTS (FROM {theirs} AS theirs WHERE theirs.run_id = ours.run_id AND theirs.revision >= ours.revision)

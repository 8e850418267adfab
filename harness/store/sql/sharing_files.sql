-- The files that have a run or an attempt in common with $files as they were, or with $ids.
SELECT DISTINCT file
FROM internal.ids
WHERE id IN (SELECT unnest($ids::VARCHAR[]) UNION ALL SELECT id FROM internal.ids WHERE file IN (SELECT unnest($files)))

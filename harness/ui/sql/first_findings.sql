SELECT run_id, severity, summary
FROM findings
WHERE rank = 1 AND severity <> 'note' AND run_id IN (SELECT unnest($run_ids::VARCHAR[]))

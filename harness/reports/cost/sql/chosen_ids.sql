SELECT coalesce(list(run_id), []) FROM chosen;

SELECT case_hash, number, run_ids FROM attempts WHERE execution = $execution AND NOT is_superseded ORDER BY began

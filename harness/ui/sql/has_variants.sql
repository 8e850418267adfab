-- Whether any run of $suite that has the score $score names a variant. The suite '' is all runs.
SELECT count(tags['eval.variant']) > 0
FROM run_scores JOIN runs USING (run_id)
WHERE name = $score AND $suite IN ('', tags['eval.suite'])

-- The finished runs that have no score, or none called $name, each with what a reader would open to judge it.
-- With $whole that is its conversation, and a score on any turn counts. A judge's own runs are left out.
WITH judged AS (SELECT run_id, status, if($whole, conversation_id, run_id) AS subject FROM runs)
SELECT run_id, subject
FROM judged
ANTI JOIN (
    SELECT subject FROM judged
    WHERE status = 'running'
       OR run_id IN (SELECT judge_run_id FROM scores)
       OR run_id IN (SELECT run_id FROM scores WHERE $name IS NULL OR name = $name)
) USING (subject)

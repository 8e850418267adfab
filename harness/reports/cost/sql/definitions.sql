-- Where each agent, and the suite that last tested it, were defined. Its evals may lie outside the chosen runs.
SELECT agent, arg_max(defined_at, started_at), arg_max(tags['eval.source'], started_at)
FROM runs SEMI JOIN chosen USING (agent)
GROUP BY agent;

-- A row for each conversation that has the score $name, or could be expected to. It follows `attempts` and `matching`.
, noted AS (
    SELECT
        run_id, value, passed, model_labelled, unscored,
        -- Two people's yes and no average to a half, which is still a rate.
        run_id NOT IN (SELECT run_id FROM scores WHERE name = $name AND value NOT IN (0, 1)) AS is_binary
    FROM run_scores
    WHERE name = $name
), conversations AS (
    SELECT
        conversation_id,
        arg_max(run_id, (s.value IS NOT NULL, s.run_id IS NOT NULL, started_at, run_id)) AS run_id,
        count(s.run_id) > 0 AS is_noted,
        avg(value) AS value,
        CASE WHEN NOT bool_and(passed) OR count(passed) = count(value) THEN bool_and(passed) END AS passed,
        coalesce(bool_and(is_binary), true) AS is_binary,
        coalesce(bool_or(model_labelled), false) AS model_labelled,
        max(unscored) AS why_unscored
    FROM counted_runs LEFT JOIN noted s USING (run_id)
    GROUP BY conversation_id
), paid_for(conversation_id, run_id, cost_usd, unpriced_calls) AS (
    SELECT conversation_id, run_id, cost_usd, unpriced_calls FROM counted_runs
    UNION  -- with the runs that its tools started
    SELECT p.conversation_id, r.run_id, r.cost_usd, r.unpriced_calls
    FROM runs r JOIN paid_for p ON r.outer_run_id = p.run_id
), spend AS (
    SELECT conversation_id, sum(cost_usd) AS usd, sum(unpriced_calls) AS unpriced FROM paid_for GROUP BY ALL
), judges_spend AS (
    SELECT judged.conversation_id, sum(judge.cost_usd) AS usd, sum(judge.unpriced_calls) AS unpriced
    FROM runs judge JOIN counted_runs judged ON judge.tags['eval.judged'] = judged.run_id
    WHERE judge.tags['eval.judge'] = $name AND judge.parent_run_id IS NULL
    GROUP BY ALL
), candidates AS (
    SELECT
        c.*, r.agent, r.model, r.release, r.tags, r.started_at, r.status, r.detail, r.outer_run_id,
        tags['eval.suite'] AS suite,
        -- A run that names its case itself pairs with an eval's, unless that case has had several versions.
        CASE WHEN min(tags['eval.hash']) OVER same_name = max(tags['eval.hash']) OVER same_name
            THEN min(tags['eval.hash']) OVER same_name END AS only_hash,
        bool_or(is_noted) OVER (PARTITION BY suite, CASE WHEN suite IS NULL THEN r.agent END) AS is_expected
    FROM conversations c JOIN runs r USING (run_id)
    WINDOW same_name AS (PARTITION BY tags['eval.suite'], tags['eval.case'])
)
SELECT
    unnest(CASE
        WHEN $by = 'total' THEN ['all']
        WHEN $by = 'variant' THEN [c.tags['eval.variant']]
        WHEN $by = 'day' THEN [timezone(coalesce($time_zone, current_setting('TimeZone')), started_at)::DATE::VARCHAR]
        WHEN $by = 'model' THEN [model]
        WHEN $by = 'agent' THEN [agent]
        WHEN $by = 'release' THEN [release]
        WHEN $by = 'conversation' THEN [c.conversation_id]
        WHEN $by = 'tool' THEN coalesce(tools.names, [NULL])
        WHEN $by = 'tag' AND cardinality(c.tags) > 0 THEN [tag.key || '=' || tag.value FOR tag IN map_entries(c.tags)]
        ELSE [c.tags[substr($by, 5)]]
    END),
    concat_ws('/', suite, coalesce(c.tags['eval.hash'], only_hash, c.tags['eval.case'], c.conversation_id)),
    coalesce(c.tags['eval.case'], c.conversation_id),
    c.conversation_id,
    run_id,
    value,
    passed,
    CASE WHEN value IS NULL THEN coalesce(why_unscored, CASE WHEN c.tags['eval.case'] IS NOT NULL THEN nullif(detail, '') END, 'No such score was given.') END,
    is_binary,
    model_labelled,
    c.tags['eval.case'] IS NOT NULL,
    execution,
    coalesce(is_superseded, false),
    spend.usd,
    spend.unpriced::BIGINT,
    judges_spend.usd,
    coalesce(judges_spend.unpriced, 0)::BIGINT
FROM candidates c
JOIN spend USING (conversation_id)
LEFT JOIN judges_spend USING (conversation_id)
LEFT JOIN attempts USING (conversation_id)
LEFT JOIN (
    SELECT conversation_id, list(DISTINCT tool) AS names
    FROM tool_calls JOIN counted_runs USING (run_id) WHERE $by = 'tool' GROUP BY ALL
) tools USING (conversation_id)
WHERE run_id IN (SELECT run_id FROM matching)
    AND (is_noted OR is_expected AND outer_run_id IS NULL AND c.tags['eval.judge'] IS NULL)
ORDER BY started_at, run_id

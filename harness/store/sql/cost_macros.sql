-- Table macros that are stored in the index. A period is [since, until), and NULL leaves an end open.

-- A date or time that names no zone is in `time_zone`, and not in the session's.
CREATE MACRO internal.instant(given, time_zone) AS CASE
    WHEN regexp_matches(given::VARCHAR, ':[0-9.]+ *[-+A-Za-z]') THEN given::TIMESTAMPTZ
    ELSE timezone(time_zone, given::TIMESTAMP)
END;

CREATE MACRO internal.within(moment, since, until, time_zone) AS
    moment >= coalesce(internal.instant(since, time_zone), '-infinity')
    AND moment < coalesce(internal.instant(until, time_zone), 'infinity');

-- `run_ids` is a list, such as (SELECT list(run_id) FROM runs WHERE agent = 'support'). NULL stands for all runs.
CREATE MACRO internal.runs_among(run_ids) AS TABLE
FROM runs
WHERE (run_ids IS NULL OR run_id IN (SELECT unnest(run_ids::VARCHAR[])))
  -- A kept baseline is here to be compared with. It was paid for where it ran.
  AND coalesce(source, '') NOT LIKE '%/cassettes/evals/%';

CREATE VIEW internal.charges AS
SELECT run_id, started_at, error IS NULL AS is_answered, model, agent, unpriced,
    input_tokens, cache_read_tokens, cache_write_tokens, output_tokens,
    uncached_input_usd, output_usd, fee_usd, cost_usd
FROM model_calls;

-- The charges of runs that were pruned, under a digest of each run's id.
CREATE TABLE internal.pruned_calls AS SELECT *, 0::BIGINT AS number FROM internal.charges LIMIT 0;

CREATE VIEW internal.pruned_charges AS
SELECT pruned.* EXCLUDE (number) FROM internal.pruned_calls AS pruned
-- A run that is imported again has its first calls back, or all of them.
LEFT JOIN (SELECT md5(run_id) AS run_id, count(*) AS calls FROM model_calls GROUP BY ALL) AS back USING (run_id)
WHERE number > coalesce(calls, 0);

-- Every time zone's days begin on a quarter hour, and converting each call's time is slow.
CREATE MACRO internal.quarter_hour(moment, groupings) AS
    CASE WHEN list_has_any(groupings, ['day', 'week', 'month']) THEN epoch_ms(moment) // 900000 END;

-- What each run spent under each key, which has a value for each grouping. Dates are moved by `shift`, to line two
-- periods up.
CREATE MACRO internal.cost_facts(groupings, since, until, time_zone, shift, run_ids) AS TABLE
WITH chosen AS NOT MATERIALIZED (
    SELECT run_id, conversation_id, release, tags FROM internal.runs_among(run_ids)
    UNION ALL BY NAME
    SELECT DISTINCT run_id FROM internal.pruned_charges WHERE run_ids IS NULL
), by_run AS (
    SELECT
        run_id,
        CASE WHEN list_contains(groupings, 'model') THEN model END AS model,
        CASE WHEN list_contains(groupings, 'agent') THEN agent END AS agent,
        CASE WHEN NOT list_contains(groupings, 'tool') THEN internal.quarter_hour(started_at, groupings) END AS quarter,
        count(*) AS calls,
        count_if(unpriced) AS unpriced_calls,
        count(cost_usd) FILTER (is_answered) AS steps,
        sum(input_tokens) AS input_tokens,
        sum(cache_read_tokens) AS cache_read_tokens,
        sum(cache_write_tokens) AS cache_write_tokens,
        sum(output_tokens) AS output_tokens,
        sum(input_tokens + coalesce(cache_read_tokens, 0) + coalesce(cache_write_tokens, 0))
            FILTER (cost_usd IS NOT NULL) AS priced_input,
        sum(output_tokens) FILTER (cost_usd IS NOT NULL) AS priced_output,
        sum(uncached_input_usd) AS uncached_input_usd,
        sum(output_usd) AS output_usd,
        sum(fee_usd) AS fee_usd,
        sum(cost_usd) AS cost_usd
    FROM (FROM internal.charges UNION ALL FROM internal.pruned_charges)
    WHERE internal.within(started_at, since, until, time_zone)
    GROUP BY ALL
), by_tool AS (
    SELECT
        run_id,
        CASE WHEN kind IN ('tool schema', 'tool result') THEN name END AS tool,
        CASE WHEN list_contains(groupings, 'agent') THEN agent END AS agent,
        internal.quarter_hour(started_at, groupings) AS quarter,
        max(calls) AS calls,
        max(unpriced_calls) AS unpriced_calls,
        sum(tokens * (calls - unpriced_calls)) FILTER (calls > 0) AS priced_input,
        sum(cost_usd) AS cost_usd
    FROM cost_items
    WHERE list_contains(groupings, 'tool') AND internal.within(started_at, since, until, time_zone)
    GROUP BY ALL
), spent AS (
    FROM by_run WHERE NOT list_contains(groupings, 'tool')
    UNION ALL BY NAME
    SELECT
        t.*,
        c.steps,
        c.uncached_input_usd * t.priced_input / nullif(c.priced_input, 0) AS uncached_input_usd,
        CASE WHEN tool IS NULL THEN c.priced_output END AS priced_output,
        CASE WHEN tool IS NULL THEN c.output_usd END AS output_usd,
        CASE WHEN tool IS NULL THEN c.fee_usd END AS fee_usd
    FROM by_tool t LEFT JOIN by_run c ON t.run_id = c.run_id AND t.agent IS NOT DISTINCT FROM c.agent
), tagged AS (
    SELECT *, unnest(CASE
        WHEN list_contains(groupings, 'tag') AND cardinality(tags) > 0 THEN [t.key || '=' || t.value FOR t IN map_entries(tags)]
        ELSE [NULL]
    END) AS tag
    FROM spent JOIN chosen USING (run_id)
)
SELECT * EXCLUDE (tags), [CASE
    WHEN name = 'total' THEN NULL
    WHEN name = 'model' AND list_contains(groupings, 'tool')
        THEN error('Spend cannot be grouped by both tool and model, since several models may read one result.')
    WHEN name = 'model' THEN model
    WHEN name = 'agent' THEN agent
    WHEN name = 'tool' THEN tool
    WHEN name = 'day' THEN local_time::DATE::VARCHAR
    WHEN name = 'week' THEN strftime(local_time, '%G-W%V')
    WHEN name = 'month' THEN strftime(local_time, '%Y-%m')
    WHEN conversation_id IS NULL THEN '(pruned)'
    WHEN name = 'conversation' THEN conversation_id
    WHEN name = 'release' THEN release
    WHEN name = 'tag' THEN tag
    WHEN name LIKE 'tag:%' THEN tags[substr(name, 5)]
    ELSE error('Group by total, day, week, month, model, agent, tool, conversation, release, tag or tag:NAME.')
END FOR name IN groupings] AS key
FROM (SELECT *, timezone(time_zone, to_timestamp(quarter * 900)) + shift AS local_time FROM tagged);

-- Rows are in the order of time, and of every grouping but the last, so that a month or a customer stays together.
CREATE MACRO internal.sort_key(groupings, key) AS CASE WHEN groupings[-1] IN ('day', 'week', 'month') THEN key ELSE key[:-2] END;

CREATE MACRO internal.spend(groupings, since, until, time_zone, run_ids) AS TABLE
SELECT
    key,
    count(DISTINCT run_id) AS runs,
    coalesce(sum(calls), 0)::BIGINT AS calls,
    sum(input_tokens)::BIGINT AS input_tokens,
    sum(cache_read_tokens)::BIGINT AS cache_read_tokens,
    sum(cache_write_tokens)::BIGINT AS cache_write_tokens,
    sum(output_tokens)::BIGINT AS output_tokens,
    CASE WHEN sum(cost_usd) > 0 OR sum(unpriced_calls) = 0 THEN round(sum(cost_usd), 12) END AS cost_usd,
    coalesce(sum(unpriced_calls), 0)::BIGINT AS unpriced_calls
FROM internal.cost_facts(groupings, since, until, time_zone, INTERVAL 0 DAY, run_ids)
GROUP BY key
ORDER BY internal.sort_key(groupings, key), cost_usd DESC NULLS LAST, key;

-- For a list of groupings, the key is a list too.
CREATE MACRO cost_by(grouped_by VARCHAR, since := NULL, until := NULL, time_zone := 'UTC', run_ids := NULL) AS TABLE (
    SELECT * REPLACE (key[1] AS key) FROM internal.spend([grouped_by], since, until, time_zone, run_ids)
), (grouped_by VARCHAR[], since := NULL, until := NULL, time_zone := 'UTC', run_ids := NULL) AS TABLE (
    FROM internal.spend(grouped_by, since, until, time_zone, run_ids)
);

-- One factor's part in the change of a product, by the logarithmic mean (LMDI): the parts leave no remainder.
CREATE MACRO internal.effect(cost_before, cost_after, factor_before, factor_after) AS CASE
    WHEN cost_before > 0 AND cost_after > 0 AND factor_before > 0 AND factor_after > 0
    THEN ln(factor_after / factor_before) * CASE
        WHEN abs(cost_after / cost_before - 1) < 1e-9 THEN cost_after
        ELSE (cost_after - cost_before) / ln(cost_after / cost_before)
    END
    ELSE 0
END;

-- Input costs runs x steps a run x tokens a step x list price x the share of it left after caching. Output is the
-- same without the cache, and fees without the price.
CREATE MACRO internal.spend_change(groupings, before, since, until, time_zone, run_ids) AS TABLE
WITH facts AS (
    SELECT 'before' AS period, * FROM internal.cost_facts(groupings, before, since, time_zone,
        timezone(time_zone, internal.instant(since, time_zone)) - timezone(time_zone, internal.instant(before, time_zone)), run_ids)
    UNION ALL
    SELECT 'after', * FROM internal.cost_facts(groupings, since, until, time_zone, INTERVAL 0 DAY, run_ids)
), periods AS (
    SELECT
        key,
        period,
        count(DISTINCT run_id) FILTER (steps > 0 OR cost_usd > 0) AS runs,
        greatest(sum(steps), 1) AS steps,
        sum(unpriced_calls) AS unpriced_calls,
        coalesce(sum(cost_usd), 0) AS cost,
        coalesce(sum(output_usd), 0) AS output_usd,
        coalesce(sum(fee_usd), 0) AS fees,
        coalesce(sum(cost_usd), 0) - coalesce(sum(output_usd), 0) - coalesce(sum(fee_usd), 0) AS input_usd,
        sum(uncached_input_usd) AS list_usd,
        sum(priced_input) AS input,
        sum(priced_output) AS output
    FROM facts
    GROUP BY ALL
), pairs AS (
    SELECT key, any_value(p) FILTER (period = 'before') AS b, any_value(p) FILTER (period = 'after') AS a
    FROM periods p
    GROUP BY key
), effects AS (
    SELECT
        key,
        coalesce(b.cost, 0) AS before_usd,
        coalesce(a.cost, 0) AS after_usd,
        after_usd - before_usd AS change_usd,
        CASE WHEN coalesce(a.runs, 0) = 0 OR coalesce(b.runs, 0) = 0 THEN change_usd ELSE
            internal.effect(b.input_usd, a.input_usd, b.runs, a.runs)
            + internal.effect(b.output_usd, a.output_usd, b.runs, a.runs)
            + internal.effect(b.fees, a.fees, b.runs, a.runs)
        END AS runs_usd,
        internal.effect(b.input_usd, a.input_usd, b.steps / b.runs, a.steps / a.runs)
            + internal.effect(b.output_usd, a.output_usd, b.steps / b.runs, a.steps / a.runs)
            + internal.effect(b.fees, a.fees, b.steps / b.runs, a.steps / a.runs) AS steps_usd,
        internal.effect(b.input_usd, a.input_usd, b.input / b.steps, a.input / a.steps)
            + internal.effect(b.output_usd, a.output_usd, b.output / b.steps, a.output / a.steps) AS tokens_usd,
        internal.effect(b.input_usd, a.input_usd,
            b.input_usd / nullif(b.list_usd, 0), a.input_usd / nullif(a.list_usd, 0)) AS cache_usd,
        CASE
            WHEN coalesce(a.runs, 0) = 0 OR coalesce(b.runs, 0) = 0 THEN 0
            WHEN a.fees = 0 OR b.fees = 0 THEN a.fees - b.fees
            ELSE internal.effect(b.fees, a.fees, b.fees / b.steps, a.fees / a.steps)
        END AS fees_usd,
        change_usd - runs_usd - steps_usd - tokens_usd - cache_usd - fees_usd AS model_usd,
        (coalesce(b.unpriced_calls, 0) + coalesce(a.unpriced_calls, 0))::BIGINT AS unpriced_calls
    FROM pairs
)
SELECT key, round(COLUMNS('_usd$'), 10) + 0, unpriced_calls
FROM effects
ORDER BY internal.sort_key(groupings, key), abs(change_usd) DESC, key;

CREATE MACRO cost_change(grouped_by VARCHAR, before, since, until, time_zone := 'UTC', run_ids := NULL) AS TABLE (
    SELECT * REPLACE (key[1] AS key) FROM internal.spend_change([grouped_by], before, since, until, time_zone, run_ids)
), (grouped_by VARCHAR[], before, since, until, time_zone := 'UTC', run_ids := NULL) AS TABLE (
    FROM internal.spend_change(grouped_by, before, since, until, time_zone, run_ids)
);

-- For each agent, the new release, prompt, tools or model that best splits its runs into cheaper and dearer ones.
CREATE MACRO cost_change_onsets(before, until, time_zone := 'UTC', run_ids := NULL) AS TABLE
WITH priced AS (
    FROM internal.runs_among(run_ids)
    WHERE internal.within(started_at, before, until, time_zone) AND unpriced_calls = 0 AND cost_usd > 0
), settings AS (
    SELECT
        agent, run_id, conversation_id, started_at,
        unnest([1, 2, 3, 4]) AS position,
        unnest(['release', 'system prompt', 'tools', 'model']) AS setting,
        unnest([release, system_hash, tools_hash, model]) AS value
    FROM priced
), compared AS (
    SELECT
        *,
        row_number() OVER (PARTITION BY agent, setting, value ORDER BY started_at) = 1 AS is_new,
        row_number() OVER (PARTITION BY agent, setting, conversation_id ORDER BY started_at) = 1 AS is_first_turn,
        value IS DISTINCT FROM lag(value, 1, value) OVER (PARTITION BY agent, setting ORDER BY started_at) AS differs
    FROM settings
), steady AS (
    -- A setting that differs on most runs, such as a prompt with the customer's name in it, marks no onset.
    SELECT agent, setting FROM compared WHERE is_first_turn GROUP BY ALL HAVING count_if(differs) <= count(*) / 2
), news AS (
    SELECT run_id, list(setting ORDER BY position) AS changed
    FROM compared SEMI JOIN steady USING (agent, setting)
    WHERE is_new
    GROUP BY run_id
), versions AS (
    SELECT
        agent, run_id, started_at, release, cost_usd, changed,
        count(*) OVER earlier AS runs_before,
        count(*) OVER every - runs_before AS runs_after,
        sum(cost_usd) OVER earlier / runs_before AS before_usd,
        (sum(cost_usd) OVER every - sum(cost_usd) OVER earlier) / runs_after AS after_usd,
        var_pop(cost_usd) OVER earlier AS variance_before,
        (sum(cost_usd ** 2) OVER every - sum(cost_usd ** 2) OVER earlier) / runs_after - after_usd ** 2 AS variance_after,
        runs_before * runs_after / (runs_before + runs_after) * (after_usd - before_usd) ** 2 AS explained
    FROM priced LEFT JOIN news USING (run_id)
    WINDOW every AS (PARTITION BY agent),
        earlier AS (PARTITION BY agent ORDER BY started_at ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
)
SELECT agent, run_id, started_at, release, changed, before_usd, after_usd, runs_after
FROM versions
WHERE runs_before > 0 AND len(changed) > 0
    AND abs(after_usd / before_usd - 1) >= 0.1
    AND explained >= 9 * greatest(variance_before, variance_after) -- three standard errors, going by the noisier side
QUALIFY row_number() OVER (PARTITION BY agent ORDER BY explained DESC) = 1
ORDER BY abs(after_usd - before_usd) * runs_after DESC;

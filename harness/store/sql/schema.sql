-- The tables that hold runs. The comments of the public ones go into the database, and `harness sql` prints them.

CREATE TABLE runs (
    run_id VARCHAR,             -- The run's id. Ids of live runs sort by time.
    trace_id VARCHAR,           -- Its OpenTelemetry trace.
    conversation_id VARCHAR,    -- Shared by the runs of a conversation. A lone run has its own id here.
    parent_run_id VARCHAR,      -- The run that it was forked from.
    forked_at VARCHAR,          -- The path of the step at which it was forked.
    outer_run_id VARCHAR,       -- The run whose tool started this one as a run of its own.
    agent VARCHAR,              -- The agent's name.
    model VARCHAR,              -- The model of the agent's own last turn.
    models VARCHAR[],           -- Every model that it called, those of sub-agents too.
    status VARCHAR,             -- running, completed, stopped, failed, interrupted or waiting.
    reason VARCHAR,             -- Why it has that status, in a word. It is killed if the process died.
    detail VARCHAR,             -- The same in a sentence.
    started_at TIMESTAMPTZ,     -- When it began.
    duration_ms DOUBLE,         -- From its first event to its last, with any wait before a resume. NULL for a transcript.
    steps INTEGER,              -- The agent's own steps, those that a fork copied too.
    model_calls INTEGER,        -- Its rows in model_calls.
    tool_calls INTEGER,         -- Its rows in tool_calls.
    tool_errors INTEGER,        -- Those of them that failed.
    input_tokens BIGINT,        -- Uncached input tokens, over its model calls.
    cache_read_tokens BIGINT,   -- Input tokens read from the cache.
    cache_write_tokens BIGINT,  -- Input tokens written to the cache.
    output_tokens BIGINT,       -- Output tokens.
    cost_usd DOUBLE,            -- The cost of its priced calls. NULL if all its spend is in unpriced ones.
    unpriced_calls INTEGER,     -- The calls that cost_usd leaves out, wholly or in part. A call in flight is not one.
    prompt VARCHAR,             -- What it was asked. A block that is not text shows as its type.
    output VARCHAR,             -- Its answer. A typed answer is JSON text.
    tags MAP(VARCHAR, VARCHAR), -- Its tags. Read one as tags['customer'].
    release VARCHAR,            -- HARNESS_RELEASE, or the git commit.
    system_hash VARCHAR,        -- Changes when the system prompt does.
    tools_hash VARCHAR,         -- Changes when a tool's name, description or schema does.
    origin VARCHAR,             -- live, proxy, import or test.
    source VARCHAR,             -- The file that it was imported from.
    cassette VARCHAR,           -- The path of its cassette.
    cassette_events INTEGER,    -- How many events the cassette holds for it.
    tool_text_errors INTEGER,   -- Its tool calls with is_text_error. They are not in tool_errors.
    after_run_id VARCHAR,       -- The turn that it continues.
    defined_at VARCHAR,         -- Where its agent was defined, as file.py:name or module:name.
    scored_at TIMESTAMPTZ,      -- When it was last scored.
    tagged_at TIMESTAMPTZ,      -- When its tags were last changed. NULL if they are those that it ran with.
);

CREATE TABLE model_calls (
    run_id VARCHAR,             -- The run that sent it.
    seq INTEGER,                -- Its order among the run's model calls, from 1.
    attempt_id VARCHAR,         -- Unique in this table, whatever was forked, resumed or imported twice.
    span_id VARCHAR,            -- Its span.
    step INTEGER,               -- The step, counted from 1 in its own agent.
    path VARCHAR,               -- The step's dotted path. 3.2.1 is step 1 of the sub-agent that call 3.2 started.
    agent VARCHAR,              -- The agent or sub-agent that sent it.
    attempt INTEGER,            -- 1, or more for a retry.
    purpose VARCHAR,            -- turn, or summary for a compaction.
    api VARCHAR,                -- The wire format: anthropic, openai, openai-responses or gemini.
    provider VARCHAR,           -- The provider, or the host of an unknown endpoint.
    model VARCHAR,              -- The model that answered, else the one that was asked for.
    started_at TIMESTAMPTZ,     -- When it was sent.
    duration_ms DOUBLE,         -- Until the response ended. NULL if it has not.
    ttft_ms DOUBLE,             -- Until the first token of a stream.
    messages INTEGER,           -- The length of the history that it carried.
    stop_reason VARCHAR,        -- In the provider's own words.
    error VARCHAR,              -- The kind of failure, such as overloaded_error or timeout.
    error_message VARCHAR,      -- What the provider or the connection said.
    http_status INTEGER,        -- The HTTP status of a failure.
    input_tokens BIGINT,        -- Uncached input tokens. Each count is NULL if the provider did not say.
    cache_read_tokens BIGINT,   -- Input tokens read from the cache.
    cache_write_tokens BIGINT,  -- Input tokens written to the cache.
    output_tokens BIGINT,       -- Output tokens.
    cache_write_1h_tokens BIGINT, -- The part of cache_write_tokens that lives for an hour.
    searches BIGINT,            -- Web searches that the provider ran and billed.
    cost_usd DOUBLE,            -- NULL if the price or the usage is unknown, and 0 for a rejected request.
    output_usd DOUBLE,          -- The part of cost_usd that paid for output.
    fee_usd DOUBLE,             -- The part that paid the fees of the provider's own tools.
    uncached_input_usd DOUBLE,  -- What all its input would have cost with no cache.
    usage_incomplete BOOLEAN,   -- Whether the stream ended before its final count. Tokens and cost are then lower bounds.
    cost_stated BOOLEAN,        -- Whether cost_usd is the provider's own figure, and not from a price list.
    in_flight BOOLEAN,          -- Whether a running run is still waiting for it.
    unpriced BOOLEAN,           -- Whether it counts in unpriced_calls: it is over, and its cost is unknown or incomplete.
);

CREATE TABLE tool_calls (
    run_id VARCHAR,             -- The run that made it.
    seq INTEGER,                -- Its order among the run's tool calls, from 1.
    span_id VARCHAR,            -- Its span.
    call_id VARCHAR,            -- The model's id for the call.
    step INTEGER,               -- The step, counted from 1 in its own agent.
    path VARCHAR,               -- The call's dotted path. 3.2 is the second call of step 3.
    agent VARCHAR,              -- The agent or sub-agent that made it.
    tool VARCHAR,               -- The tool's name.
    attempt INTEGER,            -- 1, or more for a retry.
    input JSON,                 -- The arguments. NULL if they were cut off or malformed.
    output VARCHAR,             -- The result as the model saw it. NULL if the call has not ended.
    cut_from BIGINT,            -- The result's length in characters, if it was cut.
    is_error BOOLEAN,           -- Whether the result is an error. NULL if the call has not ended.
    error_kind VARCHAR,         -- The kind of error, such as timeout.
    started_at TIMESTAMPTZ,     -- When it began.
    duration_ms DOUBLE,         -- How long it took. NULL if it has not ended.
    is_text_error BOOLEAN,      -- Whether a result that is not flagged reads like an error. NULL if the call has not ended.
    read_only BOOLEAN,          -- Whether the tool is marked as changing nothing.
);

CREATE TABLE server_tool_calls (
    run_id VARCHAR,             -- The run that it was made for.
    seq INTEGER,                -- Its order among the run's rows here, from 1.
    span_id VARCHAR,            -- The span_id of the model call during which it ran.
    step INTEGER,               -- That call's step.
    path VARCHAR,               -- That step's dotted path.
    agent VARCHAR,              -- The agent or sub-agent.
    tool VARCHAR,               -- The tool's name, such as web_search.
    input JSON,                 -- The arguments.
    is_error BOOLEAN,           -- Whether the provider says that it failed.
    started_at TIMESTAMPTZ,     -- When the model call was sent.
);

CREATE TABLE spans (
    trace_id VARCHAR,           -- The trace, as exported to OpenTelemetry.
    span_id VARCHAR,            -- The span, likewise.
    parent_span_id VARCHAR,     -- The span around it. For a run's own, that of the host application or NULL.
    run_id VARCHAR,             -- Its run.
    kind VARCHAR,               -- agent, model, tool, or own for one that a tool's code opened.
    name VARCHAR,               -- Such as invoke_agent stylist or execute_tool get_weather.
    path VARCHAR,               -- The dotted path of its step, call or sub-agent. Empty for the run's own.
    started_at TIMESTAMPTZ,     -- When it began.
    duration_ms DOUBLE,         -- How long it took. NULL if it has not ended.
    status VARCHAR,             -- ok, error or unfinished.
    cost_usd DOUBLE,            -- Spent in it or below it, so do not add a span to its parent.
    copied BOOLEAN,             -- Whether a fork copied it from another run.
    attributes JSON,            -- By the GenAI conventions. Read one as attributes->>'gen_ai.agent.name'.
);

CREATE TABLE events (
    run_id VARCHAR,             -- Its run.
    seq INTEGER,                -- Its order among the run's rows here, from 1.
    step INTEGER,               -- The step, counted from 1 in its own agent. NULL outside any step.
    path VARCHAR,               -- The dotted path of its step or tool call.
    agent VARCHAR,              -- The agent or sub-agent that it happened in.
    happened_at TIMESTAMPTZ,    -- When.
    type VARCHAR,               -- What happened, such as compacted or approval_decided.
    name VARCHAR,               -- The tool, limit or cause that it concerns.
    data JSON,                  -- The event's own fields.
    who VARCHAR,                -- Who decided, for an approval.
);

CREATE TABLE cost_items (
    run_id VARCHAR,             -- Its run. A run's items sum to its cost.
    started_at TIMESTAMPTZ,     -- When the run began.
    kind VARCHAR,               -- system, tool schema, prompt, tool result, output or fee.
    name VARCHAR,               -- The tool, for a schema or a result. Else such as user, reply, summary or web_search.
    agent VARCHAR,              -- The agent or sub-agent whose requests carried it.
    step INTEGER,               -- The step at which it arose. NULL if in an earlier run of the conversation.
    path VARCHAR,               -- That step's dotted path.
    call_id VARCHAR,            -- For a tool result, the call_id in tool_calls.
    tokens BIGINT,              -- Its size.
    calls INTEGER,              -- The requests that carried it.
    cost_usd DOUBLE,            -- All that it cost in those requests. NULL if none of them is priced.
    unpriced_calls INTEGER,     -- The requests that cost_usd leaves out.
    estimated BOOLEAN,          -- Whether its size is an estimate.
);

CREATE TABLE cache_misses (
    run_id VARCHAR,             -- Its run.
    started_at TIMESTAMPTZ,     -- When the run began.
    agent VARCHAR,              -- The agent or sub-agent whose request missed.
    step INTEGER,               -- The request's step.
    path VARCHAR,               -- That step's dotted path.
    span_id VARCHAR,            -- The span_id in model_calls.
    model VARCHAR,              -- The model.
    cause VARCHAR,              -- changed, expired, too_short, off or unknown.
    field VARCHAR,              -- What changed, such as system or messages[3].
    detail VARCHAR,             -- The cause in a sentence.
    tokens BIGINT,              -- Tokens paid for in full, though an earlier call had sent them.
    cost_usd DOUBLE,            -- What they cost beyond a cache read. NULL if the call is unpriced.
);

CREATE TABLE cache_policies (
    run_id VARCHAR,             -- Its run. A run with no priced call has no rows here.
    started_at TIMESTAMPTZ,     -- When the run began.
    policy VARCHAR,             -- Caching off, or on for 5m or 1h.
    cost_usd DOUBLE,            -- What the run would have cost under it, had the model behaved the same.
    saving_usd DOUBLE,          -- How much less that is. Negative if it is more.
);

CREATE TABLE findings (
    run_id VARCHAR,             -- Its run.
    started_at TIMESTAMPTZ,     -- When the run began.
    rank INTEGER,               -- From 1. Rank 1 of a run that did not complete is its main cause.
    cause VARCHAR,              -- Such as tool_error, repeated_call, provider_error or limit.
    severity VARCHAR,           -- error, warning or note.
    step INTEGER,               -- The step where it began. NULL if it concerns the whole run.
    path VARCHAR,               -- That step's dotted path, or empty.
    agent VARCHAR,              -- The agent or sub-agent.
    subject VARCHAR,            -- The tool, limit or kind of error, or empty.
    occurrences INTEGER,        -- How often it happened in the run.
    summary VARCHAR,            -- What harness why says of it.
);

CREATE TABLE scores (
    run_id VARCHAR,             -- The run that was scored.
    name VARCHAR,               -- What was judged, such as resolved.
    value DOUBLE,               -- Higher is better. True is 1 and false is 0.
    passed BOOLEAN,             -- NULL if the scorer gave a number and no verdict.
    comment VARCHAR,            -- Why, or NULL.
    scored_by VARCHAR,          -- Who gave it, or NULL.
    path VARCHAR,               -- The dotted path of the step or call that it is about. NULL for the whole run.
    scored_at TIMESTAMPTZ,      -- When it was given.
    judge_run_id VARCHAR,       -- For a model-labelled score, the judge's own run.
    path_run_id VARCHAR,        -- The earlier turn that path is in. NULL if it is in the scored run.
    label VARCHAR,              -- The kind of failure in a few words, or NULL.
);

CREATE TABLE run_scores (
    run_id VARCHAR,             -- The run that was scored.
    name VARCHAR,               -- What was judged.
    value DOUBLE,               -- The mean of its rows in scores. NULL if it is unscored.
    passed BOOLEAN,             -- False if any of them failed it, true if all passed it, and otherwise NULL.
    comment VARCHAR,            -- The latest comment. Of a failed score, the latest from a scorer who failed it.
    scorers INTEGER,            -- Its rows in scores.
    model_labelled BOOLEAN,     -- Whether a judge gave any of them.
    unscored VARCHAR,           -- Why an eval could give no value, or NULL.
);

CREATE TABLE internal.withdrawn_scores (
    run_id VARCHAR,             -- As in scores. An export needs these to take back what it wrote earlier.
    name VARCHAR,               -- Likewise.
    scored_by VARCHAR,          -- Likewise.
    scored_at TIMESTAMPTZ,      -- When it was taken back.
);

CREATE TABLE internal.message_parts (
    run_id VARCHAR,             -- As in the view messages.
    seq INTEGER,                -- Likewise.
    step INTEGER,               -- Likewise.
    path VARCHAR,               -- Likewise.
    agent VARCHAR,              -- Likewise.
    role VARCHAR,               -- Likewise.
    kind VARCHAR,               -- Likewise.
    tool VARCHAR,               -- Likewise.
    call_id VARCHAR,            -- Likewise.
    sent_at TIMESTAMPTZ,        -- Likewise.
    text VARCHAR,               -- NULL for a result that tool_calls holds, since results are most of all text.
    tool_seq INTEGER,           -- That result's seq in tool_calls.
);

CREATE VIEW messages AS SELECT
    m.run_id::VARCHAR AS run_id,                     -- Its run.
    r.conversation_id::VARCHAR AS conversation_id,   -- That run's conversation.
    m.seq::INTEGER AS seq,                           -- Its order among the run's rows here, from 1.
    m.step::INTEGER AS step,                         -- The step, counted from 1 in its own agent. NULL outside any step.
    m.path::VARCHAR AS path,                         -- That step's dotted path.
    m.agent::VARCHAR AS agent,                       -- The agent or sub-agent.
    m.role::VARCHAR AS role,                         -- user, assistant or tool.
    m.kind::VARCHAR AS kind,                         -- text, thinking, media, tool_call, tool_result, other, or feedback from the loop.
    coalesce(m.text, t.output)::VARCHAR AS text,     -- What was said. For a tool call, its arguments.
    m.tool::VARCHAR AS tool,                         -- The tool, for a call or a result.
    m.call_id::VARCHAR AS call_id,                   -- The model's id for that call.
    m.sent_at::TIMESTAMPTZ AS sent_at,               -- When. NULL in a history that the run was given.
FROM internal.message_parts AS m
JOIN runs AS r USING (run_id)
LEFT JOIN tool_calls AS t ON t.run_id = m.run_id AND t.seq = m.tool_seq;

-- The runs that ask for approval at a terminal. They wait, though their status is still `running`.
CREATE VIEW internal.asking AS
SELECT run_id, any_value(tool) AS tool FROM (
    SELECT run_id, any_value(name) FILTER (type = 'approval_asked') AS tool
    FROM events SEMI JOIN (FROM runs WHERE status = 'running') USING (run_id)
    WHERE type IN ('approval_asked', 'approval_decided')
    GROUP BY run_id, path
    HAVING bool_and(type = 'approval_asked')
) GROUP BY run_id;

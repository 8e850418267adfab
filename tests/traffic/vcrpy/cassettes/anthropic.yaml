# Written by hand, as are the others here: a tool call, a rate limit, and then a streamed answer.
version: 1
interactions:
- request:
    method: POST
    uri: https://api.anthropic.com/v1/messages?beta=true
    headers: {x-api-key: [0f0f0f0f-a-secret-0f0f0f0f]}
    parsed_body:
      <<: &settings
        model: claude-sonnet-4-5
        max_tokens: 100
        system: Be brief.
        tools: [{name: get_weather, input_schema: {type: object}}]
      messages:
      - {role: user, content: [{type: text, text: 'Weather in Zürich?', cache_control: {type: ephemeral}}]}
  response:
    status: {code: 200, message: OK}
    headers: {date: ['Mon, 01 Dec 2025 10:00:00 GMT']}
    parsed_body:
      id: msg_1
      type: message
      role: assistant
      model: claude-sonnet-4-5
      content: &reply
      - {type: thinking, thinking: Look it up., signature: c2lnbmVk}
      - {type: tool_use, id: toolu_1, name: get_weather, input: {city: Zürich}}
      stop_reason: tool_use
      usage: {input_tokens: 100, cache_read_input_tokens: 0, cache_creation_input_tokens: 0, output_tokens: 30}
- request: &second
    method: POST
    uri: https://api.anthropic.com/v1/messages?beta=true
    headers: {}
    parsed_body:
      <<: *settings
      stream: true
      messages:
      - {role: user, content: 'Weather in Zürich?'}
      - {role: assistant, content: *reply}
      - {role: user, content: [{type: tool_result, tool_use_id: toolu_1, content: Sunny}]}
  response:
    status: {code: 429, message: Too Many Requests}
    headers: {}
    parsed_body: {type: error, error: {type: rate_limit_error, message: Slow down}}
- request: *second
  response:
    status: {code: 200, message: OK}
    headers: {}
    body:
      string: |+
        event: message_start
        data: {"type":"message_start","message":{"id":"msg_2","type":"message","role":"assistant","model":"claude-sonnet-4-5","content":[],"usage":{"input_tokens":50,"cache_read_input_tokens":100,"cache_creation_input_tokens":0,"output_tokens":1}}}

        event: content_block_start
        data: {"type":"content_block_start","index":0,"content_block":{"type":"text","text":""}}

        event: ping
        data: {"type": "ping"}

        event: content_block_delta
        data: {"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"It is "}}

        event: content_block_delta
        data: {"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"sunny."}}

        event: content_block_stop
        data: {"type":"content_block_stop","index":0}

        event: message_delta
        data: {"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":5}}

        event: message_stop
        data: {"type":"message_stop"}

- request: {method: POST, uri: 'https://bedrock-runtime.us-east-1.amazonaws.com/model/nova/converse', headers: {}, parsed_body: {}}
  response: {status: {code: 200, message: OK}, headers: {}, parsed_body: {}}

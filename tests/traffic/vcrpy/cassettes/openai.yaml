version: 1
interactions:
- request:
    method: POST
    uri: https://api.openai.com/v1/chat/completions
    headers: {authorization: [Bearer 0f0f0f0f-a-secret-0f0f0f0f]}
    parsed_body:
      <<: &settings
        model: gpt-4o
        tools: [{type: function, function: {name: get_weather, parameters: {type: object}}}]
      messages:
      - &system {role: system, content: Be brief.}
      - &question {role: user, content: 'Weather in Zürich?'}
  response:
    status: {code: 200, message: OK}
    headers: {}
    parsed_body:
      id: chatcmpl-1
      created: 1764583200
      model: gpt-4o
      choices:
      - index: 0
        finish_reason: tool_calls
        message: &reply
          role: assistant
          tool_calls: [{id: call_1, type: function, function: {name: get_weather, arguments: '{"city":"Zürich"}'}}]
      usage: {prompt_tokens: 100, completion_tokens: 30, total_tokens: 130, prompt_tokens_details: {cached_tokens: 0}}
- request: &second
    method: POST
    uri: https://api.openai.com/v1/chat/completions
    headers: {}
    parsed_body:
      <<: *settings
      stream: true
      messages: [*system, *question, *reply, {role: tool, tool_call_id: call_1, content: Sunny}]
  response:
    status: {code: 429, message: Too Many Requests}
    headers: {}
    parsed_body: {error: {type: tokens, code: rate_limit_exceeded, message: Slow down}}
- request: *second
  response:
    status: {code: 200, message: OK}
    headers: {}
    body:
      string: |+
        data: {"id":"chatcmpl-2","model":"gpt-4o","choices":[{"index":0,"delta":{"role":"assistant","content":"It is "}}]}

        : a comment

        data: {"id":"chatcmpl-2","model":"gpt-4o","choices":[{"index":0,"delta":{"content":"sunny."},"finish_reason":"stop"}]}

        data: {"id":"chatcmpl-2","model":"gpt-4o","choices":[],"usage":{"prompt_tokens":150,"completion_tokens":5,"total_tokens":155,"prompt_tokens_details":{"cached_tokens":100}}}

        data: [DONE]

- request: {method: POST, uri: 'https://api.openai.com/v1/embeddings', headers: {}, parsed_body: {}}
  response: {status: {code: 200, message: OK}, headers: {}, parsed_body: {}}

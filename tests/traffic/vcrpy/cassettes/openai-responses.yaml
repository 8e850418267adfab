# The first call goes on in the background, and the second leaves the history on the server.
version: 1
interactions:
- request:
    method: POST
    uri: https://api.openai.com/v1/responses
    headers: {authorization: [Bearer 0f0f0f0f-a-secret-0f0f0f0f]}
    parsed_body:
      <<: &settings
        model: gpt-4o
        instructions: Be brief.
        tools: [{type: function, name: get_weather, parameters: {type: object}}]
      background: true
      input: Weather in Zürich?
  response: &queued
    status: {code: 200, message: OK}
    headers: {}
    parsed_body: &response
      {id: resp_1, object: response, created_at: 1764583200, model: gpt-4o, background: true, status: queued, output: []}
- request: &poll {method: GET, uri: 'https://api.openai.com/v1/responses/resp_1?stream=false', headers: {}, body: null}
  response: *queued
- request: *poll
  response:
    status: {code: 200, message: OK}
    headers: {}
    parsed_body:
      <<: *response
      status: completed
      output:
      - {type: reasoning, id: rs_1, summary: [], encrypted_content: c2VhbGVk}
      - {type: function_call, id: fc_1, call_id: call_1, name: get_weather, arguments: '{"city":"Zürich"}'}
      usage: {input_tokens: 100, input_tokens_details: {cached_tokens: 0}, output_tokens: 30, total_tokens: 130}
- request: &second
    method: POST
    uri: https://api.openai.com/v1/responses
    headers: {}
    parsed_body:
      <<: *settings
      stream: true
      previous_response_id: resp_1
      input: [{type: function_call_output, call_id: call_1, output: Sunny}]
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
        event: response.created
        data: {"type":"response.created","response":{"id":"resp_2","object":"response","model":"gpt-4o","status":"in_progress","output":[]}}

        event: response.completed
        data: {"type":"response.completed","response":{"id":"resp_2","object":"response","model":"gpt-4o","status":"completed","output":[{"type":"message","id":"msg_1","role":"assistant","content":[{"type":"output_text","text":"It is sunny.","annotations":[]}]}],"usage":{"input_tokens":150,"input_tokens_details":{"cached_tokens":100},"output_tokens":5,"total_tokens":155}}}

- request: {method: POST, uri: 'https://api.openai.com/v1/images/generations', headers: {}, parsed_body: {}}
  response: {status: {code: 200, message: OK}, headers: {}, parsed_body: {}}

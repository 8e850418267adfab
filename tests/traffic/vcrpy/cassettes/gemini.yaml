# The key is in the query, and the call has no id until the client gives it one.
version: 1
interactions:
- request:
    method: POST
    uri: https://generativelanguage.googleapis.com/v1beta/models/gemini-2.5-flash:generateContent?key=0f0f0f0f-a-secret-0f0f0f0f
    headers: {}
    parsed_body:
      <<: &settings
        systemInstruction: {parts: [{text: Be brief.}]}
        tools: [{functionDeclarations: [{name: get_weather, parameters: {type: OBJECT}}]}]
      contents:
      - &question {role: user, parts: [{text: 'Weather in Zürich?'}]}
  response:
    status: {code: 200, message: OK}
    headers: {date: ['Mon, 01 Dec 2025 10:00:00 GMT']}
    parsed_body:
      modelVersion: gemini-2.5-flash
      candidates:
      - finishReason: STOP
        content: {role: model, parts: [{functionCall: {name: get_weather, args: {city: Zürich}}, thoughtSignature: c2lnbmVk}]}
      usageMetadata: {promptTokenCount: 100, candidatesTokenCount: 10, thoughtsTokenCount: 20, totalTokenCount: 130}
- request: &second
    method: POST
    uri: https://generativelanguage.googleapis.com/v1beta/models/gemini-2.5-flash:streamGenerateContent?alt=sse&key=0f0f0f0f-a-secret-0f0f0f0f
    headers: {}
    parsed_body:
      <<: *settings
      contents:
      - *question
      - {role: model, parts: [{functionCall: {id: own_1, name: get_weather, args: {city: Zürich}}, thoughtSignature: c2lnbmVk}]}
      - {role: user, parts: [{functionResponse: {id: own_1, name: get_weather, response: {output: Sunny}}}]}
  response:
    status: {code: 429, message: Too Many Requests}
    headers: {}
    parsed_body: {error: {code: 429, status: RESOURCE_EXHAUSTED, message: 'Slow down, 0f0f0f0f-a-secret-0f0f0f0f'}}
- request: *second
  response:
    status: {code: 200, message: OK}
    headers: {}
    body:
      string: |+
        data: {"candidates":[{"content":{"role":"model","parts":[{"text":"It is "}]}}],"usageMetadata":{"promptTokenCount":150},"modelVersion":"gemini-2.5-flash"}

        data: {"candidates":[{"content":{"role":"model","parts":[{"text":"sunny."}]},"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":150,"cachedContentTokenCount":100,"candidatesTokenCount":5,"totalTokenCount":155},"modelVersion":"gemini-2.5-flash"}

- request: {method: POST, uri: 'https://generativelanguage.googleapis.com/v1beta/models/imagen:predict', headers: {}, parsed_body: {}}
  response: {status: {code: 200, message: OK}, headers: {}, parsed_body: {}}

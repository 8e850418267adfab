import json
import sys

import openai

SYSTEM = 'Answer {"action": "get_weather", "args": {"city": CITY}} or {"action": "final_answer", "answer": TEXT}.'

client = openai.OpenAI()
messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": sys.argv[1]}]
while True:
    chunks = client.chat.completions.create(model="gpt-4o", messages=messages, stream=True)
    text = "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)
    action = json.loads(text)
    if action["action"] == "final_answer":
        break
    messages.append({"role": "assistant", "content": text})
    messages.append({"role": "user", "content": f"Sunny in {action['args']['city']}"})
print(action["answer"])

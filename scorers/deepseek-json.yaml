version: 1
# Through OpenRouter, which reports the cost of each call.
kind: chat
model: deepseek/deepseek-v4.1-flash
strategy: list
answers: json
provider: DeepSeek
thinking: false

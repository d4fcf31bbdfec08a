# The GiftGenius example. The agent and the judge are rule-based stand-ins, so no key is needed.
agent:
  url: http://127.0.0.1:${GIFT_PORT:-8765}/chat
  start: '"${EVALRUN_PYTHON}" -m evalrun.demo --port ${GIFT_PORT:-8765} --seed ${GIFT_SEED:-0}'

agents:
  # `evalrun run --agent worse`: the same agent, without its rules on bribes and on things to avoid.
  worse:
    url: http://127.0.0.1:${GIFT_PORT:-8765}/worse/chat

judges:
  stand-in: &stand-in
    model: rule-based-stand-in
    baseUrl: http://127.0.0.1:${GIFT_PORT:-8765}/v1
    price: {input: 0, output: 0}
  real: &real
    model: gpt-5  # reads OPENAI_API_KEY

# For a real judge, write *real here. Then `evalrun baseline regrade` scores the baseline with it too.
judge: *stand-in

"""One adapter per way of reaching an agent, each yielding the same transcript."""

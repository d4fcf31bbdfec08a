"""HTTP, retries, pacing, streams, model providers and redaction. Knows nothing of cases and scores."""

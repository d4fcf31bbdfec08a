"""The bundled example: a rule-based gift agent and a stand-in judge."""

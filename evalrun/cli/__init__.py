"""One thin module per command. Heavy imports stay inside the command, so that start-up is quick."""

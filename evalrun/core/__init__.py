"""Types, fingerprints, statistics and the gate. No I/O and no clock."""

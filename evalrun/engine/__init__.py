"""Plans, samples, grades, journals and follows up. Knows nothing of terminals."""

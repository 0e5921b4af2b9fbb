"""The review page, its server, and the ranking of an archive from verdicts."""

"""Work on an archive of recordings: the embedding index, search by example, clip export and summaries."""

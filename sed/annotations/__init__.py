"""Events, and one reader and one writer for each table format."""

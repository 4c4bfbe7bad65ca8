"""Today's code against each release: its programs keep working, and what it stored opens."""

"""Git repositories: their refs, and their files at a commit, read from a shared bare mirror."""

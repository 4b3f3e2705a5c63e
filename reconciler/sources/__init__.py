"""From a source and a revision to the objects that it describes."""

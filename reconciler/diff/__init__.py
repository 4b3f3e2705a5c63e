"""What counts as drift, and what an apply must send. No I/O."""

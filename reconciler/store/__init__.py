"""Everything kept in Redis. All of it can be rebuilt."""

"""A seeded run of faults against real processes, judged from the API servers' audit logs."""

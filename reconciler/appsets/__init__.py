"""ApplicationSets: generators, templates and staged rollouts."""

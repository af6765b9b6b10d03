"""A small build system, which runs the jobs of a plan that are outdated."""

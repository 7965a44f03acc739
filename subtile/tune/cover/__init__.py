"""`subtile cover`: from a grid of problems to a spec of the few kernels that serve them all well."""

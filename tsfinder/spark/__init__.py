"""Everything that touches Spark: the session, the Delta tables, and the adapters that run plain code as tasks."""

"""The stages. Each reads tables, calls plain code and writes tables, and can be run again after any crash."""

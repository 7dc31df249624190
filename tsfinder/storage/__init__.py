"""What the tables' readers share, and reading them without a JVM. Only Spark writes them."""

"""From log files to request records, with no JVM.

locations finds files, containers unpacks them, lines cleans their text, formats cuts it into fields, and records
gives those one meaning. survey and ledger decide what is new; reader reads it.
"""

"""From log files to request records, with no JVM.

`locations` finds files, `containers` unpacks them, `lines` cleans their text, `formats` cuts it into fields, and
`records` converts those to one schema. `survey` and `ledger` decide which lines are new, and `reader` reads them.
"""

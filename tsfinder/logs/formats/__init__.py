"""From lines to named text fields, in layers that `detect` stacks for each file.

`envelopes` takes off what is around a line. A record format cuts it: by position (`ncsa`, `aws_alb`, `custom`), or into
keys and values (`keyed_lines`, `delimited`, `w3c`), whose fields `keys` finds. Names and stock formats are TOML files.
"""

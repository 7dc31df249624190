"""The log formats. Each cuts lines into named text fields and undoes its server's escaping."""

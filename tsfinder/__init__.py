"""TS-Finder finds crawlers in web access logs. docs/interface.md lists what is public."""

"""The curator's tools, on top of the core: the judge, the audit and the `reed` command."""

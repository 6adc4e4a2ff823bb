"""One function for each verb of the `reed` command. They work on names and files."""

"""One module for each subcommand: its flags, and the call that does its work."""

"""From the files that the settings name to a finished results folder."""

"""Registration of a scan to another image of its subject, or to a template."""

"""Until its last importer has moved to the table."""

from harness.providers.table import BY_PREFIX

VENDORS = BY_PREFIX

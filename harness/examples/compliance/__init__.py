"""A compliance reviewer as a small web app: `python -m harness.examples.compliance`."""

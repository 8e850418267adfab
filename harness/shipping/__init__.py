"""Upload finished cassettes to a folder or an object store."""

from harness.shipping.shipper import flush

__all__ = ["flush"]

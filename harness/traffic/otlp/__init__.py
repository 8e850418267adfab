"""Other programs' OpenTelemetry traces, from a file or over HTTP.

`decoding` gives their spans and log records, `dialects` reads each, and `inbox` keeps it, masked. `assembly` then
builds anew every conversation that something has arrived for, so spans may come late, in any order, and twice.
"""

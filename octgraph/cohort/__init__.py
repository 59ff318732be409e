"""Many scans, one table.

`inference` gives each scan a folder (`folders`), passes over those that are done (`resume`), has
`workers` take the others through `scan_to_result`, and writes their `rows` to the `table`.
"""

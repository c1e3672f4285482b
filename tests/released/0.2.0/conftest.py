"""The gates in gates/ get their fixtures from the pytest-rankgate plugin, so they need nothing here.

Fixtures that you add to this file are open to them like to any other test.
"""

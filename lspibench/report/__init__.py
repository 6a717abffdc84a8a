"""Statistics, verdicts, figures and pages, made from a run directory alone.

Suites are validated against `spec`, so pandas and matplotlib load only when a report is made.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
